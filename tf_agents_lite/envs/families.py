"""Every known family of environments. Unlike their rules, this loads no TensorFlow."""

import importlib.util
from collections.abc import Mapping
from dataclasses import replace

import gymnasium as gym
from gymnasium.envs.registration import EnvSpec as GymSpec

from tf_agents_lite.data import SHAPING
from tf_agents_lite.envs import registry
from tf_agents_lite.envs.definition import REGRET_SUMS, EnvFamily
from tf_agents_lite.envs.multi_agent.grid_worlds import GridWorld
from tf_agents_lite.envs.simulators import atari, football, places
from tf_agents_lite.errors import missing_extra

CLASSIC_CONTROL = EnvFamily(
    rules={
        "CartPole-v1": "classic:CartPole",
        "Acrobot-v1": "classic:Acrobot",
        "MountainCar-v0": "classic:MountainCar",
        "MountainCarContinuous-v0": "classic:MountainCarContinuous",
        "Pendulum-v1": "classic:Pendulum",
        "CartPoleNoVelocity-v0": "classic:CartPoleNoVelocity",
    }
)
# These have no presets of their own: they get what `meta` gives any environment.
ADAPTATION = EnvFamily(
    "meta",
    is_meta_task=True,
    default_episodes=2000,
    rules={
        "Harlow-v0": "mdps:Harlow",
        "DarkRoom-v0": "mdps:DarkRoom",
        "PointMass-v0": "mdps:PointMass",
    },
)
BANDITS = replace(
    ADAPTATION,
    name="bandit",
    has_arms=True,
    figure="regret",
    episode_sums=REGRET_SUMS,
    rules={
        "IndependentBandit-v0": "bandits:IndependentBandit",
        "CampaignBandit-v0": "campaigns:CampaignBandit",
        "UniformBandit-v0": "bandits:UniformBandit",
        "EasyBandit-v0": "bandits:EasyBandit",
        "MediumBandit-v0": "bandits:MediumBandit",
        "HardBandit-v0": "bandits:HardBandit",
        "InformativeBandit-v0": "bandits:InformativeBandit",
        "RestlessBandit-v0": "bandits:RestlessBandit",
        "BanditTenArmedRandomRandom-v0": "bandits:RandomPayoutBandit",
        "BanditTenArmedGaussian-v0": "bandits:GaussianBandit",
    },
)
FAMILIES = (
    CLASSIC_CONTROL,
    BANDITS,
    replace(ADAPTATION, name="meta_mdp", figure="stays", rules={"TwoStep-v0": "mdps:TwoStep"}),
    replace(ADAPTATION, name="meta_mdp", rules={"RandomMDP-v0": "mdps:RandomMDP"}),
    ADAPTATION,
    replace(BANDITS, name="meta", rules={"ReversalBandit-v0": "bandits:ReversalBandit"}),
    atari.ATARI,
    EnvFamily("doom", places.__name__, episode_sums=(places.CELLS,)),
    EnvFamily("football", football.__name__, best_backend="envpool"),
    EnvFamily("lbforaging", "lbforaging", "multiagent", ("foraging",), adapter=GridWorld),
    EnvFamily("rware", "rware", "multiagent", ("rware",), adapter=GridWorld),
    EnvFamily("box2d", "box2d", "box2d"),
    EnvFamily("mujoco", "mujoco", "mujoco"),
    EnvFamily("minigrid", "minigrid", "minigrid", id_prefixes=("minigrid", "babyai")),
    EnvFamily("mpe2", "mpe2", "multiagent"),
    EnvFamily("pettingzoo", "pettingzoo", "multiagent"),
)
BUILT_IN_IDS = frozenset(id for family in FAMILIES for id in family.rules)


def register_builtins() -> None:
    """Register the built-in ids with Gymnasium."""
    gym.register("CartPoleNoVelocity-v0", _cartpole_no_velocity, max_episode_steps=500)
    gym.register(
        places.DOOM_ID, f"{places.__name__}:make_doom", max_episode_steps=places.DOOM_STEPS
    )
    if "HalfCheetahVel-v0" not in gym.registry:  # other packages use the name too
        cheetah = "tf_agents_lite.envs.simulators.mujoco:HalfCheetahVel"
        gym.register("HalfCheetahVel-v0", cheetah, max_episode_steps=200)
    for family in FAMILIES:
        register_rules(family)


def register_rules(family: EnvFamily) -> None:
    """A task's id that is already the user's stays theirs."""
    for id, rules in family.rules.items():
        if not (family.is_meta_task and id in gym.registry):
            registry.register_graph_env(id, f"tf_agents_lite.envs.builtin.{rules}")


def family_of(gym_spec: GymSpec, kwargs: Mapping[str, object]) -> EnvFamily:
    """Return the family of the id of `gym_spec`, made with `kwargs`."""
    module = str(gym_spec.entry_point).split(":")[0]
    is_ram = {**gym_spec.kwargs, **kwargs}.get("obs_type") == "ram"
    for family in FAMILIES:
        is_built_in = gym_spec.id in family.rules and registry.has_rules(gym_spec.id)
        is_in_package = family.package and f".{family.package}." in f".{module}."
        if is_built_in or (is_in_package and not (family.is_atari and is_ram)):
            is_shaped = family.package == football.__name__ and kwargs.get("shaping")
            return replace(family, learner_info=(SHAPING,)) if is_shaped else family
    return EnvFamily()


def load_package(family: EnvFamily, needed_by: str) -> None:
    """Import the family's package, which registers its ids."""
    if family.package and family.extra:
        if importlib.util.find_spec(family.package) is None:
            raise missing_extra(needed_by, family.extra)
        importlib.import_module(family.package)


def _cartpole_no_velocity(**kwargs: object) -> gym.Env:
    from gymnasium.envs.classic_control import CartPoleEnv

    env = CartPoleEnv(**kwargs)  # type: ignore[arg-type]
    full = env.observation_space
    assert isinstance(full, gym.spaces.Box)
    positions = gym.spaces.Box(full.low[::2], full.high[::2])
    return gym.wrappers.TransformObservation(env, lambda state: state[::2].copy(), positions)
