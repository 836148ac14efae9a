"""The families of the built-in environments. Unlike their rules, this loads no TensorFlow."""

from dataclasses import dataclass, replace
from typing import Any

import gymnasium as gym

from tf_agents_lite.envs.definition import EnvOptions, Factory
from tf_agents_lite.envs.family import EnvFamily
from tf_agents_lite.errors import InputError


class ClassicControl(EnvFamily):
    """In-graph twins of Gymnasium's environments, and a CartPole that hides its velocities."""

    def register(self) -> None:
        gym.register("CartPoleNoVelocity-v0", _cartpole_no_velocity, max_episode_steps=500)
        super().register()


@dataclass(frozen=True)
class MetaTasks(EnvFamily):
    """Meta-RL problems: every episode draws a new task, and has a fixed length."""

    is_meta_task: bool = True
    default_episodes: int = 2000

    def register(self) -> None:
        """An id that is already the user's stays theirs."""
        free = {id: rules for id, rules in self.rules.items() if id not in gym.registry}
        EnvFamily(rules=free).register()

    def factory(self, id: str, options: EnvOptions) -> Factory:
        if options.max_episode_steps or "max_episode_steps" in options.kwargs:
            raise InputError(f"{id} sets its own length: use --env_kwargs, not max_episode_steps.")
        return super().factory(id, options)


CLASSIC_CONTROL = ClassicControl(
    rules={
        "CartPole-v1": "classic:CartPole",
        "Acrobot-v1": "classic:Acrobot",
        "MountainCar-v0": "classic:MountainCar",
        "MountainCarContinuous-v0": "classic:MountainCarContinuous",
        "Pendulum-v1": "classic:Pendulum",
        "CartPoleNoVelocity-v0": "classic:CartPoleNoVelocity",
    }
)
BANDITS = MetaTasks(
    "bandit",
    conditions=frozenset({"arms"}),
    figure="regret",
    episode_sums=("regret", "suboptimal"),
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
TWO_STEP = MetaTasks("meta_mdp", figure="stays", rules={"TwoStep-v0": "mdps:TwoStep"})
RANDOM_MDP = MetaTasks("meta_mdp", rules={"RandomMDP-v0": "mdps:RandomMDP"})
# These have no presets of their own: they get what `meta` gives any environment.
ADAPTATION = MetaTasks("meta", rules={"Harlow-v0": "mdps:Harlow", "DarkRoom-v0": "mdps:DarkRoom"})
REVERSAL = replace(BANDITS, name="meta", rules={"ReversalBandit-v0": "bandits:ReversalBandit"})
BUILT_IN = (CLASSIC_CONTROL, BANDITS, TWO_STEP, RANDOM_MDP, ADAPTATION, REVERSAL)


def _cartpole_no_velocity(**kwargs: Any) -> gym.Env:
    from gymnasium.envs.classic_control import CartPoleEnv

    env = CartPoleEnv(**kwargs)
    full: Any = env.observation_space
    positions = gym.spaces.Box(full.low[::2], full.high[::2])
    return gym.wrappers.TransformObservation(env, lambda state: state[::2].copy(), positions)
