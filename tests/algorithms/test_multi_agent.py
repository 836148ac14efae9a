import json

import gymnasium as gym
import numpy as np
import optree
import pytest
import tensorflow as tf
from gymnasium import spaces
from PIL import Image

import tf_agents_lite as tal
from tests.algorithms.worlds import Secrets, Shifts
from tests.support import (
    Counter,
    assert_same_run,
    episodes,
    learner_for,
    learner_state,
    scalars,
    whole_and_stopped,
)
from tf_agents_lite.algorithms.on_policy.multi_agent import peers_of
from tf_agents_lite.algorithms.seac import SEAC
from tf_agents_lite.algorithms.seac.agent import SEACAgent
from tf_agents_lite.backend.compute import Compute
from tf_agents_lite.cli import main
from tf_agents_lite.data import Batch
from tf_agents_lite.envs.finding import find_env
from tf_agents_lite.envs.multi_agent.env import TupleAgents
from tf_agents_lite.envs.multi_agent.petting_zoo import ParallelAgents
from tf_agents_lite.ops.stacks import stack
from tf_agents_lite.runs.folder import RunFolder

MEMORY = {"memory": "gru", "memory_size": 8, "shared_network": True}


def test_each_agent_has_its_own_rewards_endings_and_bootstraps(spy):
    run, seen = spy(env=Shifts, steps=3, gamma=0.5, normalize_observations=False)
    policy = tal.load(run.directory)
    assert policy.agents == ("cut", 'late,"', "quits")
    cut, late, quits = (batch for batch in seen.batches)
    assert [x.weight[:, 0].numpy().tolist() for x in (cut, late, quits)] == [
        [1, 1, 0],
        [0, 1, 1],
        [1, 0, 0],
    ]
    final = [
        policy.value({agent: {"clock": [clock]}})[i]
        for i, (agent, clock) in enumerate([("cut", 3), ('late,"', 4)])
    ]
    assert min(np.abs(final)) > 0.01
    assert float(quits.target[0, 0]) == pytest.approx(1)
    assert float(cut.target[1, 0]) == pytest.approx(10 + 0.5 * final[0])
    assert float(late.target[2, 0]) == pytest.approx(100 + 0.5 * final[1])
    own = {"return_cut": 20, "return_late__": 200, "return_quits": 1}
    assert episodes(run.directory) == [
        {"step": 3, "return": 221, "length": 3, "episodes": 1, **own}
    ]
    assert scalars(run.directory)["episode/return_cut"] == [(3, 20)]


def test_agents_that_come_and_go_are_normalised_played_recorded_and_exported(train, tmp_path):
    folder = train(env=Shifts, algo="seac", num_steps=6, max_timesteps=12, **MEMORY).directory
    means = RunFolder(folder).latest_checkpoint().arrays
    name = "network/agent{}/preprocessor/moments/observation_clock/0_mean"
    assert [means[name.format(i)].item() for i in range(3)] == pytest.approx([1.5, 2.5, 1])
    assert means["rewards/agent2/normalize/moments/2_count"] == pytest.approx(4)
    policy, env, state = tal.load(folder), Shifts(), None
    observations, _ = env.reset()
    while env.agents:
        actions, state = policy.act(observations, state, deterministic=False)
        assert actions.keys() == observations.keys()
        observations, *_ = env.step({agent: actions[agent] for agent in env.agents})
    for wrong in (
        {"observation": {"Cut": 0}},
        {"observation": observations, "action_mask": {"Cut": [1, 1]}},
    ):
        with pytest.raises(tal.InputError, match="no agent 'Cut'"):
            policy.act(**wrong)
    files = {"record": tmp_path / "a.gif", "trace": tmp_path / "a.npz"}
    result = tal.evaluate(folder, env=lambda: Shifts("rgb_array"), **files)
    assert (result["mean_return"], result["mean_return_cut"]) == (221, 20)
    assert Image.open(files["record"]).n_frames == 4
    assert tal.export(folder, format="litert")["outputs"]["value"]["shape"] == [None, 3]


def test_without_sharing_seac_is_independent_a2c(train):
    values = {"env": Secrets, "optimizer": "adam", "learning_rate": 0.01, "debug": True, **MEMORY}
    values["num_steps"], values["max_timesteps"] = 2, 8
    a2c = learner_state(train(**values, critic_learning_rate=None).directory)
    for weight, is_same in ((0, True), (1, False)):
        seac = learner_state(train(**values, algo="seac", sharing_weight=weight).directory)
        assert ({name: seac[name] for name in a2c} == a2c) is is_same


@pytest.mark.parametrize(
    ("most", "ratios", "share"), [(None, [2, 0.5], 25 / 34), (1, [1, 0.5], 0.9)]
)
def test_the_shared_losses_are_the_paper_s_but_for_truncation(most, ratios, share):
    settings = SEAC(
        max_importance_weight=most,
        hidden_sizes=(),
        normalize_advantages=False,
        sharing_weight=0.5,
        value_loss_coef=0.25,
        num_processes=1,
    )
    learner = learner_for(find_env(None, {}, lambda: Secrets(3)).spec, settings)
    agent = learner._learners[0].agent
    for weight in agent.network.trainable_weights:
        weight.assign(tf.zeros_like(weight))  # each action has the chance 1/2, and V is 0

    def batch(chance, target):
        log_prob, zero, target, one = (
            tf.constant([[x]], tf.float32) for x in (np.log(chance), 0, target, 1)
        )
        inputs, action = {"observation": [[0]]}, {"action": tf.constant([[[1]]])}
        return Batch(
            {k: tf.constant(v) for k, v in inputs.items()},
            {},
            action,
            log_prob,
            zero,
            zero,
            target,
            one,
        )

    batches = stack([batch(0.25, 3), batch(0.5, 0), batch(1, -2)])
    both = agent.with_peers(batch(0.5, 0), peers_of(1, batches, tf.ones(3)))
    with tf.GradientTape() as tape:
        loss, metrics = agent.loss(both, 0.0)
    assert float(metrics["diagnostics/effective_share"]) == pytest.approx(share)
    ratios, targets = np.array(ratios), np.array([3, -2])
    assert float(loss) == pytest.approx(
        0.5 * np.sum(ratios * (np.log(2) * targets + 0.25 * targets**2))
    )
    # No gradient passes through the ratios: d log pi(1) / d logits is (-1/2, 1/2).
    slope = tape.gradient(loss, agent.network.policy.bias.value)
    np.testing.assert_allclose(slope, 0.5 * np.sum(ratios * targets) * np.array([0.5, -0.5]), 1e-5)
    assert peers_of(1, batches, tf.constant([8.0, 2, 1])).target.numpy().tolist() == [[12, -1]]
    unpaid = tf.constant([4, 1e-4, 1])  # as before its first reward
    assert peers_of(1, batches, unpaid).target.numpy().tolist() == [[30, -20]]


def test_a_network_keeps_its_own_memory_of_a_peer_s_observations(train):
    folder = train(
        env=Secrets,
        algo="seac",
        num_steps=1,
        max_timesteps=2,
        learning_rate=0,
        normalize_observations=False,
        debug=True,
        **MEMORY,
    ).directory
    arrays = RunFolder(folder).latest_checkpoint().arrays
    policy, kept = tal.load(folder), arrays["agent/agent0/peer_carry/actor_h"]
    _, state = policy.act(([0, 1], [0, 1]))
    of_peer = np.abs(arrays["collector/policy/agent1_actor_h"][:, None] - state["agent1_actor_h"])
    np.testing.assert_allclose(kept, state["agent0_actor_h"][of_peer.sum(2).argmin(1)], atol=1e-6)


@pytest.mark.parametrize("shared", [False, True])
def test_many_agents_act_in_a_graph_as_they_do_one_by_one(monkeypatch, shared):
    monkeypatch.setattr("tf_agents_lite.policies.multi_agent._MOST_UNROLLED", 2)
    settings = SEAC(hidden_sizes=(4,), num_processes=3, share_parameters=shared, **MEMORY)
    actor = learner_for(find_env(None, {}, lambda: Secrets(5)).spec, settings).actor
    rng, blank = np.random.default_rng(0), actor.blank_input(3)
    seen = {name: tf.constant(rng.integers(3, size=3), tf.int32) for name in blank.observation}
    noise = tf.constant(rng.random((3, actor.noise_size)), tf.float32)
    given = (actor.initial_state(3), blank._replace(observation=seen), noise)
    in_graph = Compute(xla=False, fuses=True).compiled(actor.step)(*given)
    optree.tree_map(
        lambda a, b: np.testing.assert_allclose(a, b, atol=1e-6), in_graph, actor.step(*given)
    )


def test_each_network_is_traced_once_and_learns_as_it_does_eagerly(train, monkeypatch):
    values = {"env": lambda: Secrets(3), "algo": "seac", "num_steps": 2, "max_timesteps": 8}
    eager = RunFolder(train(**values, debug=True).directory).latest_checkpoint().arrays
    traces, loss = [], SEACAgent.loss
    monkeypatch.setattr(SEACAgent, "loss", lambda *args: traces.append(1) or loss(*args))
    compiled = RunFolder(train(**values).directory).latest_checkpoint().arrays
    assert len(traces) == 1
    for name in (name for name in eager if name.startswith(("network", "optimizer", "rewards"))):
        np.testing.assert_allclose(compiled[name], eager[name], atol=1e-5, err_msg=name)


class Relay(gym.Env):
    """Agent k is told once, at step k + 1, that it has terminated."""

    observation_space = action_space = spaces.Tuple([spaces.Discrete(3)] * 2)

    def reset(self, *, seed=None, options=None):
        self.clock = 0
        return (0, 0), {"action_mask": ([1, 1, 1],) * 2}

    def step(self, actions):
        self.clock += 1
        masks = {"action_mask": ([1, 0, 0], [1, 1, 1])}
        return (0, 0), [0, 0], [self.clock == 1, self.clock == 2], False, masks

    def save_state(self):
        return {"clock": self.clock}

    def load_state(self, state):
        (self.clock,) = state.values()


def test_a_finished_agent_keeps_its_mask_and_stays_finished_in_a_saved_state():
    one, other = TupleAgents(Relay()), TupleAgents(Relay())
    one.reset(), other.reset()
    assert one.step((0, 0))[4]["action_mask"][0] == [1, 0, 0]
    other.load_state(one.save_state())
    assert other.step((0, 0))[2]


def test_an_agent_given_no_final_observation_keeps_its_last():
    class Abrupt(Shifts):
        def _look(self, acted):
            return super()._look([])

    env = ParallelAgents(Abrupt())
    env.reset(seed=0)
    steps = [env.step(dict.fromkeys(Shifts.possible_agents, 1))[0] for _ in range(3)]
    assert [seen["cut"]["clock"][0] for seen in steps] == [2, 2, 0]


@pytest.mark.parametrize(("limit", "length"), [(None, 50), (60, 60)])
def test_foraging_s_time_limit_is_a_truncation(limit, length):
    env = find_env("Foraging-5x5-2p-1f-v3", {}, max_episode_steps=limit).make()
    env.reset(seed=0)
    ends = [tuple(env.step((0, 0))[2:4]) for _ in range(length)]
    assert ends == [(False, False)] * (length - 1) + [(False, True)]


@pytest.mark.parametrize(
    "values",
    [{"algo": "seac"}, {"algo": "reinforce", "max_episode_steps": 2, "share_parameters": True}],
    ids=str,
)
def test_agents_learn_to_remember_their_own_secrets(train, values):
    sizes = {"num_processes": 16, "num_steps": 4, "max_timesteps": 64 * 80, "learning_rate": 0.02}
    folder = train(env=Secrets, **values, **sizes, **MEMORY, gamma=0.5).directory
    result = tal.evaluate(folder, env=Secrets, num_episodes=30)
    assert [result[f"mean_return{x}"] for x in ("", "_0", "_1")] == [3, 1, 2]
    policy = tal.load(folder)
    _, state = policy.act(([0, 1], [1, 1]))
    assert np.array(policy.act(([2, 2], [2, 2]), state)[0]).tolist() == [[0, 1], [1, 1]]
    names = {name.split("/")[1] for name in learner_state(folder) if name.startswith("network")}
    assert len(names) == (1 if "share_parameters" in values else 2)


@pytest.mark.parametrize(
    "values",
    [
        {"env_name": "Foraging-5x5-2p-1f-v3", "max_episode_steps": 5, **MEMORY},
        {
            "env_name": "mpe2.simple_adversary_v3:parallel_env",
            "env_kwargs": {"max_cycles": 5, "continuous_actions": True},
        },
    ],
    ids=["foraging", "pettingzoo"],
)
def test_a_resumed_run_equals_a_whole_one(train, tmp_path, values):
    values = {**values, "algo": "seac", "debug": True, "log_interval": 1}
    whole, folder = whole_and_stopped(train, tmp_path / "stopped", at=1, **values)
    tal.train(save_dir=folder, resume=True, env_name=values["env_name"])
    assert_same_run(whole, folder)
    tal.evaluate(folder, env_name=values["env_name"], num_episodes=1, record=tmp_path / "a.gif")
    assert len(np.unique(Image.open(tmp_path / "a.gif"))) > 2


def test_the_commands_run_rware(tmp_path, capfd):
    sizes = [
        "--max_timesteps=8",
        "--num_processes=2",
        "--num_steps=4",
        "--max_episode_steps=4",
        "--debug",
    ]
    assert (
        main.run(["--algo=seac", "--env_name=rware-tiny-4ag-v2", f"--save_dir={tmp_path}", *sizes])
        == 0
    )
    assert (
        main.run(
            ["eval", str(tmp_path), "--json", "--num_episodes=1", f"--record={tmp_path}/a.gif"]
        )
        == 0
    )
    result = json.loads(capfd.readouterr().out.splitlines()[-1])
    assert result["mean_return"] == result["mean_return_3"] == 0
    assert Image.open(tmp_path / "a.gif").size == (320, 352)


def test_agents_may_differ_and_end_apart_in_a_tuple(train):
    class Mixed(gym.Env):
        observation_space = spaces.Tuple([spaces.Box(0, 255, (5, 5), np.uint8), spaces.Discrete(1)])
        action_space = spaces.Tuple([spaces.Box(-1, 1, (2,)), spaces.Discrete(3)])

        def reset(self, *, seed=None, options=None):
            self.clock = 0
            return (np.eye(5, dtype=np.uint8), 0), {"action_mask": (None, [0, 0, 1])}

        def step(self, actions):
            assert self.clock or actions[1] == 2
            self.clock += 1
            seen = (np.eye(5, dtype=np.uint8), 0)
            return (
                seen,
                np.array([1, self.clock == 1]),
                [self.clock == 2, True],
                False,
                {"action_mask": (None, [0, 0, 0])},
            )

    first = episodes(train(env=Mixed, max_timesteps=8, debug=True).directory)[0]
    assert (first["length"], first["return_0"], first["return_1"]) == (2, 2, 1)
    with pytest.raises(tal.InputError, match="same spaces"):
        train(env=Mixed, share_parameters=True)


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"algo": "seac", "env": Counter}, "Use a2c, ppo"),
        ({"algo": "seac", "share_parameters": True, "sharing_weight": 2}, "a network for each"),
        ({"intrinsic": "rnd"}, "one agent"),
        ({"meta": True}, "one agent"),
    ],
)
def test_refusals(train, values, message):
    with pytest.raises(tal.InputError, match=message):
        train(**{"env": Secrets, **values})
