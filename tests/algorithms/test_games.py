"""Taking turns, self-play, and playing against an opponent."""

import json

import keras
import numpy as np
import pettingzoo
import pytest
import tensorflow as tf
from pettingzoo.classic.rps import rps
from pettingzoo.utils import aec_to_parallel

import tf_agents_lite as tal
from tests.algorithms.worlds import Nim, Script, Secrets
from tests.support import (
    Counter,
    Quiz,
    assert_same_run,
    episodes,
    learner_for,
    scalars,
    whole_and_stopped,
)
from tf_agents_lite.algorithms.on_policy.self_play import expected_score, game_points
from tf_agents_lite.algorithms.ppo import PPO
from tf_agents_lite.cli import main
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.envs.requests import Request, answer
from tf_agents_lite.experiment.loading import in_every_seat
from tf_agents_lite.policies.factory import load_actor
from tf_agents_lite.runs.folder import RunFolder

MEMORY = {"memory": "gru", "memory_size": 4, "shared_network": True}
TICTACTOE = "classic/tictactoe-v3"


def counted(batch, name):
    return getattr(batch, name)[batch.weight > 0].numpy().tolist()


@pytest.mark.parametrize("ending", ["terminations", "truncations"])
def test_a_move_is_paid_all_that_arrives_before_the_agent_s_next(spy, ending):
    run, seen = spy(env=lambda: Script(ending), steps=8, gamma=0.5, gae_lambda=1)
    policy = tal.load(run.directory)
    value = {(k, x): policy.value({"ab"[k]: [x]})[k] for k in (0, 1) for x in (2, 4, 5)}
    is_cut = ending == "truncations"
    # The rollout ends with the second game's moves a, a, b. Each agent's last is left out.
    last_of_a, last_of_b = 24 + is_cut * 0.5 * value[0, 4], -16 + is_cut * 0.5 * value[1, 5]
    of_a = [1 + 0.5 * (6 + 0.5 * last_of_a), 6 + 0.5 * last_of_a, last_of_a, 1 + 0.5 * value[0, 2]]
    assert counted(seen.batches[0], "target") == pytest.approx(of_a)
    assert counted(seen.batches[1], "target") == pytest.approx([-12 + 0.5 * last_of_b, last_of_b])
    (game,) = episodes(run.directory)
    assert (game["length"], game["return_a"], game["return_b"]) == (5, 31, -31)


class PaysThroughLast(Script):
    def step(self, action):
        mover = self.agent_selection
        super().step(action)
        if action is not None:
            self._cumulative_rewards[mover] = 0
            self._accumulate_rewards()
            self._clear_rewards()


def test_a_game_that_pays_only_through_last_is_paid_that():
    game = find_env(None, {}, PaysThroughLast).make()
    game.reset(seed=0)
    infos = [game.step({"a": 1, "b": 1})[-1] for _ in Script.MOVERS]
    # Each is paid as it is selected: all since its own last move.
    assert [info["return_a"] for info in infos] == [1, 0, 2 + 4, 0, 8 + 16]
    assert [info["return_b"] for info in infos] == [0, -1 - 2, 0, -4 - 8, -16]


def test_set_attr_reaches_a_game_under_its_wrappers():
    game = find_env(None, {}, lambda: aec_to_parallel(rps.env())).make()
    answer(game, Request("set_attr", "max_cycles", (2,), {}))
    game.reset(seed=0)
    assert [game.step({"player_0": 0, "player_1": 1})[3] for _ in range(2)] == [False, True]


class CoinToss(Secrets):
    def step(self, actions):
        return (2, 2), self.np_random.permutation([1, -1]), True, False, {}


class Doubles(Secrets):
    """Seats 0 and 2 play against 1 and 3. The first team wins."""

    def step(self, actions):
        return (2,) * 4, [1, -1, 1, -1], True, False, {}


def test_a_team_s_win_is_a_win_of_each_of_its_seats(train):
    env = lambda: Doubles(4)  # noqa: E731
    result = tal.evaluate(
        train(env=env, num_steps=1, max_timesteps=2, debug=True),
        env=env,
        num_episodes=8,
        opponent="random",
    )
    assert [seat["wins"] for seat in result["seats"].values()] == [2, 0, 2, 0]
    assert (result["wins"], result["draws"], result["losses"]) == (4, 0, 4)


def test_an_agent_s_memory_holds_its_own_moves_alone(spy):
    run, seen = spy(env=Script, steps=8, updates=2, **MEMORY)
    for ratio, batch in zip(seen.log_ratios, seen.batches, strict=True):
        assert np.abs(ratio * batch.weight).max() < 1e-6
    policy, values, state = tal.load(run.directory), [], None
    for clock in (3, 5):  # with no calls for the other's moves
        values.append(policy.value({"b": [clock]}, state)[1])
        action, state = policy.act({"b": [clock]}, state, action_mask={"b": [0, 1]})
        assert action == {"b": 1}
    assert counted(seen.batches[1], "value") == pytest.approx(values, abs=1e-6)
    assert counted(seen.batches[3], "value") == pytest.approx(values[::-1], abs=1e-6)


@pytest.mark.assesses
def test_self_play_solves_nim_and_is_rated_and_scored_from_each_seat(train, tmp_path, capfd):
    sizes = {"num_processes": 32, "num_steps": 16, "max_timesteps": 512 * 40, "eval_interval": 40}
    rates = {"optimizer": "adam", "learning_rate": 0.03, "critic_learning_rate": None}
    run = train(env=Nim, self_play=True, pool_size=3, **sizes, **rates)
    folder = run.directory
    assert run.summary["warnings"] == [] and abs(run.summary["random_return"]) < 0.5
    policy = tal.load(folder)
    assert [policy.act({"b": stones})[0]["b"] for stones in (7, 5, 4, 2)] == [0, 1, 0, 1]
    logged = scalars(folder)
    assert logged["self_play/rating"][-1][1] > 50 and logged["eval/return"][-1][1] > 0.5
    result = tal.evaluate(folder, env=Nim, num_episodes=39)
    assert (result["opponent"], result["episodes"], result["seats"]["a"]["wins"]) == (
        "random",
        40,
        20,
    )
    assert result["mean_return"] == -result["mean_opponent_return"] > 0.5
    mirror = tal.evaluate(folder, env=Nim, num_episodes=20, opponent=folder)["seats"]
    assert mirror["a"]["wins"] == 10 and mirror["b"]["losses"] >= 4
    alone = tal.evaluate(folder, env=Nim, num_episodes=2, opponent="self")
    assert (alone["mean_return_a"], alone["mean_return_b"]) == (1, -1)


@pytest.mark.assesses
def test_self_play_that_has_not_learned_is_warned_of(train):
    sizes = {"num_processes": 32, "num_steps": 128, "max_timesteps": 8192, "learning_rate": 0}
    ratings = []
    callbacks = [lambda progress: ratings.append(progress.rating)]
    run = train(env=CoinToss, self_play=True, callbacks=callbacks, **sizes)
    assert ratings[-1] == run.summary["last_metrics"]["self_play/rating"] != 0
    (warning,) = run.summary["warnings"]
    assert "no better than random" in warning and "against random play" in warning


def test_a_past_self_acts_with_its_own_weights_and_its_moves_are_not_learned_from():
    settings = PPO(hidden_sizes=(), self_play=True, share_parameters=True, pool_share=1)
    learner = learner_for(find_env(None, {}, Secrets).spec, settings)
    learner.actor.networks[0].policy.bias.assign([-99, 0])
    learner.weights_loaded()
    learner.actor.networks[0].policy.bias.assign([0, -99])
    policy = learner.collect_policy
    noise = tf.constant([[x] * policy.noise_size for x in (0.1, 0.9)])
    _, action, infos = policy.act(policy.initial_state(2), learner.actor.blank_input(2), noise)
    assert [action[f"action_{k}"].numpy().tolist() for k in (0, 1)] == [[0, 1], [1, 0]]
    assert [info["is_learner"].numpy().tolist() for info in infos] == [[True, False], [False, True]]


def test_only_the_learner_s_seats_count(train, monkeypatch):
    from tf_agents_lite.algorithms.a2c.agent import A2CAgent

    shares, loss = [], A2CAgent.loss

    def spied(self, batch, progress):
        shares.append(float(tf.reduce_mean(batch.weight)))
        return loss(self, batch, progress)

    monkeypatch.setattr(A2CAgent, "loss", spied)
    train(env=Secrets, self_play=True, pool_share=1, debug=True)
    assert shares == [0.5, 0.5]


def test_the_pool_is_a_uniform_sample_that_keeps_the_first_self():
    settings = PPO(hidden_sizes=(), self_play=True, share_parameters=True, pool_size=40)
    pool = learner_for(find_env(None, {}, Secrets).spec, settings)._pool

    @tf.function
    def offer(number):
        pool.rating.assign(number)
        pool.games.assign(2)
        pool.points.assign(2 * expected_score(number - pool.opponent_rating))
        pool.next_round(number)

    for number in range(1, 400):
        offer(tf.constant(float(number)))
    first, *others = pool.ratings.numpy().round()
    assert first == 0 and len(set(others)) == 39 and 150 < np.mean(others) < 250


def test_ratings_follow_elo():
    assert float(expected_score(400.0)) == pytest.approx(10 / 11)
    returns, is_ours = tf.constant([[2.0, 1, 0], [1, 1, 5], [0, 1, 2]]), [[True, False, False]] * 3
    assert game_points(returns, is_ours).numpy().tolist() == [1, 0.25, 0]


def test_self_play_with_memory_resumes_exactly_and_exports(train, tmp_path):
    values = {"env_name": TICTACTOE, "self_play": True, "central_critic": True, "agent_ids": True}
    values |= {"memory": "gru", "memory_size": 4, "encoder": "flat", "pool_size": 2}
    values |= {"num_steps": 8, "max_timesteps": 48, "log_interval": 1, "debug": True}
    whole, folder = whole_and_stopped(train, tmp_path / "stopped", **values)
    tal.train(save_dir=folder, resume=True)
    assert_same_run(whole, folder)
    signature = tal.export(folder, output=tmp_path / "p.keras")
    assert "value" not in signature["outputs"] and "global_state" not in signature["inputs"]
    inputs = {k: np.zeros([1, *x["shape"][1:]], x["dtype"]) for k, x in signature["inputs"].items()}
    inputs["to_move"][0, 1] = inputs["observation_player_2_observation"][0, 0, 0, 1] = 1
    inputs["action_mask"][:] = 1
    outputs = keras.saving.load_model(tmp_path / "p.keras")(inputs)
    seen = {"observation": inputs["observation_player_2_observation"][0], "action_mask": [1] * 9}
    _, state = tal.load(folder).act({"player_2": seen})
    assert state["agent1_actor_h"].any() and not state["agent0_actor_h"].any()
    for name, part in state.items():
        np.testing.assert_allclose(outputs[f"next_state_{name}"], part, atol=1e-6)


def test_self_play_survives_a_truncation_and_evaluates_every_seat(train):
    values = {"max_episode_steps": 2, "num_steps": 8, "eval_interval": 1, "eval_episodes": 1}
    run = train(env=Script, self_play=True, debug=True, **values)
    assert scalars(run.directory)["eval/return"] == [(16, 0)]  # 3 in one seat, -3 in the other


def test_a_central_critic_sees_the_agent_that_waits(spy):
    _, seen = spy(env=Script, steps=8, central_critic=True)
    assert seen.batches[0].inputs["global_state"][:2, 0].numpy().tolist() == [[1, 1], [2, 2]]


def test_an_environment_s_own_info_does_not_make_it_a_game():
    class Chatty(Counter):
        def reset(self, **kwargs):
            return super().reset(**kwargs)[0], {"to_move": 1}

    assert not find_env(None, {}, Chatty).spec.takes_turns


def test_a_lone_opponent_may_have_its_own_encoder(train):
    encoder = keras.Sequential([keras.layers.Dense(3)])
    alone = lambda: Quiz(Secrets().observation_space[0], lambda secret: secret)  # noqa: E731
    lone = train(env=alone, encoder=encoder, debug=True)
    seated = in_every_seat(RunFolder(lone).read_policy("final"), find_env(None, {}, Secrets))
    found = tal.Policy(load_actor(seated, None), 0).action_probabilities((1, 1))
    np.testing.assert_allclose(found, [tal.load(lone).action_probabilities(1)] * 2)


def test_every_seat_starts_from_a_lone_agent_s_network(train):
    def alone():
        return Quiz(Secrets().observation_space[0], lambda secret: secret)

    lone = train(env=alone, hidden_sizes=[5], activation="elu", max_timesteps=8, debug=True)
    sizes = {"num_processes": 2, "num_steps": 4, "max_timesteps": 8, "learning_rate": 0}
    sizes |= {"num_epochs": 1, "num_minibatches": 1}
    save_dir = lone.directory.with_name("team")
    team = tal.train(
        env=Secrets, self_play=True, init_from=lone, save_dir=save_dir, debug=True, **sizes
    )
    expected = tal.load(lone).action_probabilities(1)
    np.testing.assert_allclose(tal.load(team).action_probabilities((1, 1)), [expected] * 2)
    assert tal.evaluate(team, env=Secrets, opponent=lone, num_episodes=2)["episodes"] == 2


def first_free(game, observation, action_mask):
    assert np.array_equal(game.observe(game.agent_selection)["action_mask"], action_mask)
    return int(np.argmax(action_mask))


def test_a_function_plays_the_other_seats(train, capfd):
    folder = train(env_name=TICTACTOE, num_steps=8, max_timesteps=16, debug=True).directory
    policy, expected = tal.load(folder), {}
    for seat in policy.agents:
        game = pettingzoo.make("aec", TICTACTOE)
        game.reset()
        while not any(game.terminations.values()):
            seen = game.observe(mover := game.agent_selection)
            own = policy.act({mover: seen}, deterministic=True)[0][mover]
            game.step(own if mover == seat else first_free(game, seen, seen["action_mask"]))
        expected[seat] = game.rewards[seat]
    result = tal.evaluate(folder, opponent=first_free, num_episodes=4, stochastic=False)
    assert {seat: x["mean_return"] for seat, x in result["seats"].items()} == expected
    assert result["opponent"] == "first_free"
    play = ["eval", str(folder), "--num_episodes=2", f"--opponent={__name__}:first_free"]
    assert main.run(play) == 0 and "against tests" in capfd.readouterr().out
    with pytest.raises(tal.RunError, match="The opponent gave 9"):
        tal.evaluate(folder, opponent=lambda observation: 9, num_episodes=2)
    with pytest.raises(tal.RunError, match="action_mask forbids"):
        tal.evaluate(folder, opponent=lambda observation: 0, num_episodes=2)
    with pytest.raises(tal.InputError, match="a path or a function"):
        tal.evaluate(folder, opponent=policy)
    with pytest.raises(tal.InputError, match="each one's action, not 0"):
        tal.evaluate(lambda observation: 0, env_name=TICTACTOE, num_episodes=2)


def test_a_shared_network_s_minibatches_hold_each_move_once_and_leave_out_padding(train):
    learned = []

    class Watching(tal.PPOAgent):
        def learn(self, batch, progress, update):
            parts = list(self.minibatches(batch, 1, 2, update))
            learned.append((counted(batch, "target"), parts))
            return {}

    sizes = {"num_processes": 2, "num_steps": 16, "max_timesteps": 32}
    train(algo=Watching, env=Nim, share_parameters=True, debug=True, **sizes)
    ((moves, parts),) = learned
    assert sorted(x for part in parts for x in counted(part, "target")) == sorted(moves)
    assert [part.weight.shape for part in parts] == [(1, 16)] * 2


def test_the_commands_play_a_game_by_its_function(tmp_path, capfd):
    name = "--env_name=pettingzoo.classic.tictactoe_v3:env"
    sizes = ["--max_timesteps=16", "--num_processes=2", "--num_steps=8", "--debug"]
    assert main.run([name, "--algo=a2c", f"--save_dir={tmp_path}", *sizes]) == 0
    play = ["eval", str(tmp_path), name, "--num_episodes=4", "--opponent=random"]
    assert main.run(play) == 0 and "all seats" in capfd.readouterr().out
    assert main.run([*play, "--json"]) == 0
    result = json.loads(capfd.readouterr().out)
    assert result["wins"] + result["draws"] + result["losses"] == 4
    assert main.run([*play, "--opponent=nowhere"]) == 2
    assert "random, self, a run" in capfd.readouterr().err
    policy, seen = tal.load(tmp_path), {"player_2": {"observation": np.zeros((3, 3, 2))}}
    policy.act(seen)
    assert "any action may come" in capfd.readouterr().err
    with pytest.raises(tal.InputError, match="must be a dict"):
        policy.act(seen, action_mask=np.ones(9))


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"env": Counter, "self_play": True}, "several agents"),
        ({"env_name": "mpe2.simple_adversary_v3:parallel_env", "self_play": True}, "same spaces"),
        ({"env": Secrets, "self_play": True, "share_parameters": False}, "share_parameters"),
        ({"env": Secrets, "pool_size": 3}, "needs self_play"),
        ({"env": Secrets, "self_play": True, "target_return": 1}, "sum over all seats"),
        ({"env": Nim, "algo": "seac", "memory": "gru", "num_steps": 8}, "cannot have memory"),
        ({"env": Nim}, "num_steps of 8"),
        ({"env": Nim, "algo": "reinforce", "max_episode_steps": 9}, "other than reinforce"),
        ({"env_name": "classic/tictactoe-v9"}, TICTACTOE),
    ],
)
def test_refusals(train, values, message):
    with pytest.raises(tal.InputError, match=message):
        train(**values)
