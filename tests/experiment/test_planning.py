import dataclasses
import sys

import gymnasium as gym
import pytest
from gymnasium import spaces

import tf_agents_lite as tal
from tests.support import Counter, Quiz
from tf_agents_lite.algorithms.registry import ALGORITHMS, built_in_parent
from tf_agents_lite.backend import runtime
from tf_agents_lite.config import presets
from tf_agents_lite.config.fields import Given, fields_of, parse_all
from tf_agents_lite.experiment import planning, resources


def plan(**given):
    return planning.make_plan(planning.gather(given)).settings


def test_later_sources_win(tmp_path):
    (tmp_path / "c.yaml").write_text("gamma: 0.5\ngae_lambda: 0.5")
    settings = plan(algo="A2C", env_name="Pendulum-v1", config=tmp_path / "c.yaml", gamma=0.25)
    found = (settings.optimizer, settings.max_timesteps, settings.gae_lambda, settings.gamma)
    assert found == ("rmsprop", 2_000_000, 0.5, 0.25)
    assert plan(algo="a2c", env_name="Pendulum-v1", preset="none").gamma == 0.99


def test_each_value_knows_its_layer(tmp_path):
    (tmp_path / "c.yaml").write_text("gae_lambda: 0.5")
    given = {"algo": "a2c", "env_name": "Pendulum-v1", "config": tmp_path / "c.yaml", "seed": 3}
    sources = planning.make_plan(planning.gather(given | {"intrinsic": "icm"})).sources
    expected = {
        "optimizer": "configs/a2c.yaml",
        "max_timesteps": "preset pendulum",
        "intrinsic_coef": "other settings",
        "gae_lambda": "config file",
        "seed": "given",
        "env_backend": "the environment",
    }
    assert expected.items() <= sources.items() and "max_grad_norm" not in sources


def test_auto_leaves_a_choice_to_the_layers_below():
    assert plan(env_name="TwoStep-v0", shared_network="auto").shared_network is True
    assert (
        plan(env_name="FrozenLake-v1", intrinsic="rnd", extrinsic_coef="auto").extrinsic_coef == 2
    )


def test_an_algorithm_has_only_the_groups_that_it_uses():
    assert not {"gamma", "optimizer", "memory", "init_from"} & fields_of(ALGORITHMS["lints"]).keys()
    assert not {"network", "box_policy", "shared_network"} & fields_of(ALGORITHMS["dqn"]).keys()
    dqn = {"algo": "dqn", "env_name": "FrozenLake-v1"}
    assert plan(**dqn, network="plain") == plan(**dqn)  # which its network is anyway
    with pytest.raises(tal.InputError, match="network cannot apply to dqn"):
        plan(**dqn, network="armwise")


class Tweaked(tal.PPOAgent):
    pass


def test_a_subclass_keeps_its_parent_s_defaults_and_presets():
    for task in ({"env_name": "Pendulum-v1"}, {"env_name": "Taxi-v4", "max_timesteps": 20_000}):
        own, built_in = plan(algo=runtime.reference_to(Tweaked), **task), plan(algo="ppo", **task)
        assert dataclasses.replace(own, algo="ppo") == built_in


def test_a_built_in_subclass_has_defaults_of_its_own(monkeypatch):
    child = type("Child", (ALGORITHMS["ppo"],), {})
    monkeypatch.setitem(ALGORITHMS, "child", child)
    assert built_in_parent(child) == built_in_parent(type("Grandchild", (child,), {})) == "child"


@pytest.mark.parametrize("algo", ALGORITHMS)
def test_every_preset_holds_valid_settings(algo):
    for preset in presets.presets(algo):
        values = preset.values({"steps": 10})
        assert parse_all(ALGORITHMS[algo], {k: Given(v) for k, v in values.items()})


def test_the_user_s_rate_reaches_the_critic():
    assert plan(env_name="CartPole-v1").critic_learning_rate == 3e-3
    assert plan(env_name="CartPole-v1", learning_rate=1e-5).critic_learning_rate is None


@pytest.mark.parametrize("id", ["CartPole-v1", "BanditTenArmedGaussian-v0"])
def test_an_id_that_another_package_takes_over_is_theirs(monkeypatch, id):
    monkeypatch.setitem(gym.registry, id, gym.envs.registration.EnvSpec(id, Counter))
    assert plan(env_name=id).env_backend == "gymnasium"


def test_the_case_of_a_preset_s_name_does_not_matter():
    task = {"env_name": "Taxi-v4"}
    assert plan(**task, preset=" None", meta=True) == plan(**task, preset="none", meta=True)


def test_runs_of_a3c_take_turns_since_each_has_every_core(monkeypatch):
    monkeypatch.setattr(runtime, "usable_cores", lambda: 2)
    monkeypatch.setattr(runtime, "usable_memory", lambda: 2**40)
    plans = [planning.make_plan(planning.gather({"algo": x}), Counter) for x in ("a2c", "a3c")]
    assert [resources.runs_at_once(x.settings, x.env_def) for x in plans] == [2, 1]


def test_bandit_presets_follow_the_task():
    settings = plan(algo="ppo", env_name="IndependentBandit-v0", env_kwargs={"pulls": "40"})
    assert (settings.num_steps, settings.gamma, settings.network) == (40, 1 - 1 / 40, "armwise")
    paper = plan(algo="a2c", env_name="MediumBandit-v0", preset="paper")
    assert (paper.network, paper.memory_size, paper.learning_signal) == ("plain", 48, "reward")


gym.register("Words-v0", lambda: Quiz(spaces.Text(3), lambda _: "abc"))
gym.register("Speaker-v0", lambda: Counter(action_space=spaces.Text(3)))


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"algo": "pp0"}, "Did you mean ppo"),
        ({"algo": "os:getcwd"}, "subclass of tf_agents_lite.Agent"),
        ({"env_name": "CartPol-v1"}, "Did you mean CartPole-v1"),
        ({"env_name": "absent_module:X-v0"}, "Could not import"),
        ({"env_name": "Words-v0"}, "Unsupported observation space"),
        ({"env_name": "Speaker-v0"}, "Unsupported action space"),
        ({"env_name": "Taxi-v4", "env_backend": "graph"}, "no in-graph twin"),
        ({"env_name": "IndependentBandit-v0", "env_kwargs": {"arm": 3}}, "Did you mean arms"),
        ({"env_name": "IndependentBandit-v0", "env_kwargs": {"prior": "x"}}, "prior must be"),
        ({"learning_rat": 1}, "Did you mean learning_rate"),
        ({"max_grad_norm": "auto"}, "must be a number"),
        ({"eval_interval": "none"}, "must be a number"),
        ({"preprocessing_version": 1}, "only recorded in a run's config.yaml"),
        ({"gamma": 1.5}, "at most 1"),
        ({"preset": "paper"}, "only for"),
        ({"algo": "a2c", "num_epochs": 2}, "setting of ppo"),
        ({"memory_size": 8}, "needs memory"),
        ({"learning_signal": "regret"}, "needs a built-in bandit"),
        ({"box_policy": "angular"}, "needs Box actions"),
        ({"encoder": "nature"}, "needs image observations"),
        ({"allowed_actions": [5]}, "5 is not in"),
        ({"env_backend": "graph", "num_workers": 2}, "num_workers cannot apply"),
        ({"num_minibatches": 10**6}, "at most a rollout's"),
        ({"num_processes": 65_536, "num_steps": 10**6}, "GiB"),
        ({"test_env": "Pendulum-v1"}, "observation space"),
        ({"device": "gpu:99"}, "there is no"),
        ({"resume": True}, "needs save_dir"),
    ],
    ids=str,
)
def test_bad_input_is_refused_before_anything_is_written(tmp_path, settings, message):
    plan(env_name="EasyBandit-v0")  # starts TensorFlow's threads
    with pytest.raises(tal.InputError, match=message):
        tal.train(**{"env_name": "CartPole-v1", "logs_dir": tmp_path, **settings})
    assert not list(tmp_path.iterdir())


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "gymnasium.envs.box2d.lunar_lander", None)
    with pytest.raises(tal.InputError, match=r"pip install \"\.\[box2d\]\""):
        plan(env_name="LunarLander-v3")


def test_a_folder_in_use_is_left_alone(train, tmp_path):
    run = train(env=Counter)
    (tmp_path / "mine/checkpoints").mkdir(parents=True)
    (tmp_path / "mine/config.yaml").write_text("precious")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    with pytest.raises(tal.InputError, match="Add resume=True"):
        train(env=Counter, save_dir=run.directory)
    with pytest.raises(tal.InputError, match="not empty and holds no run"):
        train(env=Counter, save_dir=tmp_path / "mine", resume=True)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


def test_memory_has_defaults_of_its_own_unless_the_task_has():
    settings = plan(env_name="FrozenLake-v1", memory="gru")
    assert (settings.preset, settings.num_steps, settings.shared_network) == ("memory", 32, True)
    assert plan(env_name="FrozenLake-v1").preset == "none"
    assert plan(env_name="FrozenLake-v1", memory="gru", num_processes=1).preset == "none"
    assert plan(env_name="BipedalWalker-v3", memory="gru").preset == "continuous"
    assert plan(env_name="CartPoleNoVelocity-v0", memory="gru").preset == "cartpole_memory"


def test_a_wrapped_task_has_its_simulator_s_preset():
    core = type("Core", (Counter,), {"__module__": "gymnasium.envs.mujoco.mujoco_env"})
    own, given = type("Own", (core,), {}), planning.gather({"max_timesteps": 20_000})

    def settings(kind, actions):
        return planning.make_plan(given, lambda: gym.Wrapper(kind(action_space=actions))).settings

    box = spaces.Box(-1, 1, (2,))
    assert settings(own, box).preset == "mujoco" and settings(own, box).total_updates >= 60
    assert settings(own, spaces.Discrete(3)).preset == "none"
    assert settings(Counter, box).preset == "continuous"


def test_atari_standardises_pixels_but_an_older_run_s_config_does_not(tmp_path):
    task = {"algo": "ppo", "env_name": "PongNoFrameskip-v4"}
    assert plan(**task).standardize_pixels and not plan(**task, preset="paper").standardize_pixels
    saved = "preset: atari\nkeep_checkpoints: 3\nenv_timeout: 300\nnormalize_observations: true\n"
    (tmp_path / "config.yaml").write_text(saved + "algo: ppo\npreprocessing_version: 2")
    assert not plan(**task, config=tmp_path / "config.yaml").standardize_pixels
    with pytest.raises(tal.InputError, match="it needs images"):
        plan(env_name="FrozenLake-v1", standardize_pixels=True)


def test_a_bonus_raises_the_entropy_of_discrete_actions_alone():
    def entropy(env_name, **given):
        return plan(env_name=env_name, intrinsic="episodic", **given).entropy_coef

    assert entropy("FrozenLake-v1") == 0.04 and entropy("FrozenLake-v1", entropy_coef=0) == 0
    assert entropy("BipedalWalker-v3") == 0
