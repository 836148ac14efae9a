import dataclasses
import functools

import gymnasium as gym
import numpy as np
import pytest

import tf_agents_lite as tal
from tests.envs.playing import play_defined
from tests.support import episodes
from tf_agents_lite.envs.backends import backend_for
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.envs.host.recording import recorded
from tf_agents_lite.envs.simulators import atari


class TwoLives(gym.Env):
    """Scores 4 and loses a life, then scores 7 and loses the last."""

    observation_space = gym.spaces.Box(0, 255, (4, 84, 84), np.uint8)
    action_space = gym.spaces.Discrete(4)

    def get_action_meanings(self):
        return ["NOOP", "RIGHT", "LEFT", "UP"]

    def reset(self, *, seed=None, options=None):
        self.script = [(4, 2), (0, 1), (7, 1), (0, 0)]
        return np.zeros((4, 84, 84), np.uint8), {"lives": 2}

    def step(self, action):
        reward, lives = self.script.pop(0)
        return np.zeros((4, 84, 84), np.uint8), reward, lives == 0, False, {"lives": lives}


def test_logs_hold_the_score_while_the_learner_sees_clipped_rewards_and_lives(spy, monkeypatch):
    monkeypatch.setattr(atari, "make_atari", lambda *_: atari.PressFire(TwoLives()))
    learning = {"clip_rewards": True, "end_on_life_loss": True}
    run, seen = spy(steps=4, env_name="ALE/Breakout-v5", env_backend="gymnasium", **learning)
    (rollout,) = seen.rollouts
    assert [(row["return"], row["length"]) for row in episodes(run.directory)] == [(11, 4)]
    assert rollout.reward[:, 0].numpy().tolist() == [1, 0, 1, 0]
    assert rollout.done[:, 0].numpy().tolist() == [False, True, False, True]
    assert rollout.inputs["observation"].dtype == np.uint8


@functools.cache  # loading a game takes longer than most of these tests play it
def game(id, **kwargs):
    return find_env(id, kwargs)


def play(env_def, backend, actions, info_keys=()):
    first, steps = play_defined(env_def, actions, info_keys, env_backend=backend, num_processes=1)
    return first["observation"][0], steps


@pytest.mark.parametrize("backend", ["atari", "gymnasium"])
def test_play_goes_on_after_a_lost_life_without_the_policy_pressing_fire(backend):
    first, steps = play(game("BreakoutNoFrameskip-v4"), backend, [0] * 250)
    assert first.shape == (4, 84, 84)
    assert not first[:2].any() and first[-1].any()
    end = next(t for t, step in enumerate(steps) if step.terminated[0])
    assert sum(step.info[atari.LIFE_LOST][0] for step in steps[: end + 1]) == 4
    assert steps[end].final_observation["observation"][0, 0].any()
    assert not steps[end].observation["observation"][0, 0].any()


def test_both_backends_show_the_same_picture_and_unclipped_rewards():
    played = [
        play(game("SpaceInvadersNoFrameskip-v4"), b, [1] * 150) for b in ("atari", "gymnasium")
    ]
    assert np.abs(played[0][0][-1].astype(int) - played[1][0][-1]).mean() < 2
    assert all(max(step.reward[0] for step in steps) >= 5 for _, steps in played)


@pytest.mark.parametrize(("id", "sticky"), [("ALE/Pong-v5", 0.25), ("PongNoFrameskip-v4", 0)])
def test_each_style_of_id_keeps_its_sticky_actions(id, sticky, monkeypatch):
    ale_py, seen = atari.load_ale(), {}
    native = ale_py.AtariVectorEnv
    monkeypatch.setattr(ale_py, "AtariVectorEnv", lambda **k: seen.update(k) or native(**k))
    play(game(id), "atari", [])
    assert (seen["repeat_action_probability"], seen["frameskip"]) == (sticky, 4)
    assert tal.make_atari(id).unwrapped.ale.getFloat("repeat_action_probability") == sticky


def test_a_recurrent_atari_run_resumes_with_new_episodes(train, capfd):
    run = train(
        env_name="ALE/Breakout-v5",
        memory="lstm",
        memory_size=4,
        screen_size=36,
        num_processes=1,
        max_timesteps=4,
        debug=True,
    )
    longer = tal.train(save_dir=run.directory, resume=True, max_timesteps=8)
    assert longer.summary["timesteps"] == 8 and longer.summary["env_backend"] == "atari"
    assert "episodes restart" in capfd.readouterr().err


def test_a_game_and_what_the_policy_sees_of_it_are_recorded(tmp_path):
    from imageio_ffmpeg import count_frames_and_secs
    from PIL import Image

    video, frames = tmp_path / "game.mp4", tmp_path / "seen.gif"
    env_def = find_env("ALE/Breakout-v5", {}, max_episode_steps=14, screen_size=36)
    play(recorded(env_def, 1, video, frames), "gymnasium", [2] * 20)
    assert count_frames_and_secs(str(video)) == (15, pytest.approx(1, abs=0.1))
    assert Image.open(frames).size == (4 * 36, 36)


@pytest.mark.parametrize(("backend", "games"), [("atari", 32), ("gymnasium", 6)])
def test_every_game_is_served_despite_sticky_actions(backend, games):
    """A ball that is served is lost within 40 steps, and a game is cut short soon after."""
    env_def = game("ALE/Breakout-v5", max_num_frames_per_episode=200)
    _, steps = play(env_def, backend, [0] * 50 * games)
    lost = np.cumsum([step.info[atari.LIFE_LOST][0] for step in steps])
    at_ends = lost[[step.truncated[0] for step in steps]]
    assert len(at_ends) >= games and np.diff(at_ends, prepend=0).all()


def test_a_registered_id_keeps_its_arguments_and_time_limit(monkeypatch):
    atari.load_ale()
    pong = gym.spec("ALE/Pong-v5")
    mine = dataclasses.replace(pong, id="Mine-v0", kwargs={**pong.kwargs, "mode": 1})
    monkeypatch.setitem(gym.registry, "Mine-v0", mine)
    assert backend_for(find_env("Mine-v0", {}), "auto") == "gymnasium"
    monkeypatch.setitem(
        gym.registry, "Mine-v0", dataclasses.replace(pong, id="Mine-v0", max_episode_steps=10)
    )
    _, steps = play(find_env("Mine-v0", {}), "auto", [0] * 10)
    assert [bool(step.truncated[0]) for step in steps] == [False] * 9 + [True]


@pytest.mark.parametrize("backend", ["atari", "gymnasium"])
def test_a_frameskip_of_one_is_kept(backend):
    _, steps = play(game("ALE/Pong-v5", frameskip=1), backend, [0, 0], ["frame_number"])
    assert steps[1].info["frame_number"] - steps[0].info["frame_number"] == 1
