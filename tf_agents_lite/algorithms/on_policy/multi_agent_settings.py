"""The settings for several agents that algorithms with a critic share."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any

from tf_agents_lite.algorithms.base import Algorithm, Conditions
from tf_agents_lite.config.fields import setting
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.multi_agent.global_state import with_global_state
from tf_agents_lite.errors import InputError, refuse_obstacles
from tf_agents_lite.networks.architecture import HeadSpec
from tf_agents_lite.spaces import MultiAgentSpec


@dataclass(frozen=True)
class MultiAgentSettings(Algorithm):
    """Several agents, for A2C, PPO and SEAC"""

    # fmt: off
    central_critic: bool = setting(
        False, "Each critic also sees the environment's state(), or else all agents' "
        "observations, as in MAPPO.", needs="agents")
    agent_ids: bool = setting(
        False, "Tell a network that agents share which of them it acts for.", needs="shared")
    self_play: bool = setting(
        False, "One network plays every seat of a game, against itself and its past selves.",
        needs="agents")
    pool_size: int = setting(
        16, "How many past selves are kept.", low=1, high=256, needs="self_play")
    pool_share: float = setting(
        0.5, "The share of games that are played against one.", above=0, high=1, needs="self_play")
    # fmt: on

    @property
    def head_spec(self) -> HeadSpec:
        return replace(super().head_spec, agent_ids=self.agent_ids)

    @property
    def plays_against_itself(self) -> bool:
        return self.self_play

    def adapted_env(self, env_def: EnvDefinition) -> EnvDefinition:
        env_def = super().adapted_env(env_def)
        return (
            with_global_state(env_def) if self.central_critic and env_def.spec.agents else env_def
        )

    def resolve_defaults(self, env_def: EnvDefinition, chosen: Container[str]) -> dict[str, Any]:
        values = super().resolve_defaults(env_def, chosen)
        if self.self_play and "share_parameters" not in chosen:
            values["share_parameters"] = True
        if self.central_critic and "shared_network" not in chosen:
            values["shared_network"] = False
        return values

    def setting_conditions(self) -> Conditions:
        return super().setting_conditions() | {
            "shared": (self.share_parameters, "--share_parameters or --self_play"),
            "self_play": (self.self_play, "--self_play"),
        }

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
