import gymnasium as gym
import numpy as np
import pytest

import tf_agents_lite as tal
from tests.support import episodes
from tf_agents_lite.data import SHAPING
from tf_agents_lite.envs.simulators.football import AsVector, BallShaping, Repeated
from tf_agents_lite.experiment.planning import gather, make_plan

GAME = "gfootball/academy_empty_goal_close-v1"
RIGHT, SHOT, SPRINT = 5, 12, 13
ROW, COLUMN = 0.88 / 72, 2 / 96


class Run(gym.Env):
    """The ball moves a column a step from 80, with our player on it, and is loose at step 2.
    The fifth step scores."""

    action_space = gym.spaces.Discrete(19)

    def reset(self, **kwargs):
        self.time = 0
        return self.seen()

    def step(self, action):
        self.time += 1
        maps, info = self.seen()
        return maps, float(self.time == 5), self.time == 5, False, info

    def seen(self):
        maps = np.zeros((72, 96, 4), np.uint8)
        maps[36, 80 + self.time, [0, 2, 3]] = maps[30, 90, 1] = 255
        return maps, {"ball_owned_team": -1 if self.time == 2 else 0}


def test_shaping_pays_for_progress_once_we_have_the_ball_again():
    env = BallShaping(Run())
    env.reset()
    paid = [env.step(RIGHT)[-1][SHAPING] for _ in range(3)]
    assert paid == pytest.approx([2 * COLUMN, 0, 4 * COLUMN])


def test_a_held_action_adds_up_what_it_earns_and_stops_at_the_end():
    env = Repeated(BallShaping(Run()), 3)
    env.reset()
    steps = [env.step(RIGHT) for _ in range(2)]
    assert [step[1:3] for step in steps] == [(0, False), (1, True)]
    assert [step[-1][SHAPING] for step in steps] == pytest.approx([6 * COLUMN, 4 * COLUMN])


def test_the_vector_holds_places_speeds_and_the_actions_in_force():
    env = AsVector(Run())
    env.reset()
    *_, (seen, *_) = map(env.step, (RIGHT, SPRINT, SHOT, 0))
    ball, speed = [36 * ROW, 84 * COLUMN], [0, 3 * COLUMN]
    teams = [*[0] * 6, -6 * ROW, 6 * COLUMN, *[0] * 4]
    actions = [*np.eye(8)[RIGHT - 1], 0, 0, 0, 0.8, 1]
    expected = [*ball, *ball, 0, 0, *speed, *speed, *teams, 0, 1, 0, *actions]
    assert seen == pytest.approx(expected) and seen in env.observation_space


def test_the_preset_shows_a_vector_unless_it_is_given_arguments():
    plans = [make_plan(gather({"env_name": GAME, **x})) for x in ({}, {"env_kwargs": {}})]
    assert [x.env_def.spec.observation_space.shape for x in plans] == [(38,), (72, 96, 4)]
    assert [x.settings.env_backend for x in plans] == ["gymnasium", "envpool"]


def test_other_scenarios_are_seen_as_the_run_saw_its_own(train):
    old = train(env_name=GAME, env_kwargs={"vector": True, "frameskip": 2}, debug=True)
    other = "gfootball/academy_empty_goal-v1"
    plan = make_plan(gather({"env_name": other, "init_from": old.directory}))
    played = tal.evaluate(old, env_name=other, num_episodes=1, max_episode_steps=2)
    assert plan.settings.env_kwargs == played["env_kwargs"] == {"vector": True, "frameskip": 2}


def test_shaping_is_learned_from_and_only_goals_are_logged(spy):
    game = {"env_kwargs": {"vector": True, "shaping": True}, "max_episode_steps": 24}
    run, seen = spy(env_name=GAME, steps=48, gamma=0, **game)
    assert {row["return"] for row in episodes(run.directory)} <= {0, 1}
    assert (np.abs(seen.batches[0].target) % 1 > 0.01).any()
