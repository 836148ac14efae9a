"""The settings for several agents that algorithms with a critic share."""

from collections.abc import Container
from dataclasses import dataclass

from tf_agents_lite.algorithms.on_policy import GAEAlgorithm
from tf_agents_lite.config.fields import Values, setting
from tf_agents_lite.config.needs import Need, flag
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.multi_agent.global_state import with_global_state
from tf_agents_lite.errors import InputError, refuse_obstacles
from tf_agents_lite.spaces import MultiAgentSpec

_AGENTS = Need("an environment with several agents", lambda _, task: task.spec.agents)


@dataclass(frozen=True)
class MultiAgentAlgorithm(GAEAlgorithm):
    """Several agents, for A2C, PPO and SEAC"""

    # fmt: off
    central_critic: bool = setting(
        False, "Each critic also sees the environment's state(), or else all agents' "
        "observations, as in MAPPO.", needs=[_AGENTS])
    self_play: bool = setting(
        False, "One network plays every seat of a game, against itself and its past selves.",
        needs=[_AGENTS])
    pool_size: int = setting(
        16, "How many past selves are kept.", low=1, high=256, needs=[flag("self_play")])
    pool_share: float = setting(
        0.5, "The share of games that are played against one.", above=0, high=1,
        needs=[flag("self_play")])
    # fmt: on

    @property
    def plays_against_itself(self) -> bool:
        return self.self_play

    def adapted_env(self, env_def: EnvDefinition) -> EnvDefinition:
        env_def = super().adapted_env(env_def)
        return (
            with_global_state(env_def) if self.central_critic and env_def.spec.agents else env_def
        )

    def derived_defaults(self, env_def: EnvDefinition, given: Container[str]) -> Values:
        values = super().derived_defaults(env_def, given)
        if self.self_play:
            values["share_parameters"] = True
        if self.central_critic:
            values["shared_network"] = False
        return values

    def check_settings(self, env_def: EnvDefinition) -> None:
        super().check_settings(env_def)
        spec = env_def.spec
        if self.self_play and isinstance(spec, MultiAgentSpec):
            if len(spec.like_agents) > 1:
                one, other = (spec.agents[like[0]] for like in spec.like_agents[:2])
                raise InputError(
                    f"self_play needs seats with the same spaces, but those of {one!r} and "
                    f"{other!r} differ. Leave it out, to train a network for each."
                )
            obstacles = {
                "two or more agents": len(spec.agents) < 2,
                "--share_parameters": not self.share_parameters,
                "no target_return, which judges the sum over all seats": (
                    self.target_return is not None
                ),
            }
            refuse_obstacles("self_play", obstacles)
        if self.central_critic:
            refuse_obstacles("central_critic", {"--noshared_network": self.shared_network})
