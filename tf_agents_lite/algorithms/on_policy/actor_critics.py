"""What A2C, PPO and SEAC add to the on-policy settings: several agents, and exploration."""

from collections.abc import Container
from dataclasses import dataclass

from tf_agents_lite.algorithms.base import Support
from tf_agents_lite.algorithms.costs import ConstrainedAlgorithm
from tf_agents_lite.algorithms.on_policy import GAEAlgorithm, short_runs
from tf_agents_lite.config.fields import Values, setting
from tf_agents_lite.config.needs import Need, flag
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.multi_agent.global_state import with_global_state
from tf_agents_lite.envs.simulators.atari import counting_rooms
from tf_agents_lite.errors import InputError, refuse_obstacles
from tf_agents_lite.intrinsic.settings import IntrinsicSettings
from tf_agents_lite.networks.architecture import ActorCritic
from tf_agents_lite.spaces import EnvSpec, MultiAgentSpec

_AGENTS = Need("an environment with several agents", lambda _, task: task.spec.agents)
_WARMUP_SHARE = 0.01  # the most that RND's warm-up may add to the budget, unasked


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


@dataclass(frozen=True)
class ExploringAlgorithm(IntrinsicSettings, ConstrainedAlgorithm, MultiAgentAlgorithm):
    """One that takes the intrinsic rewards, and a limit on costs."""

    support = Support(distribute=True)

    @property
    def outputs(self) -> ActorCritic:
        # Until a reward is found, the untrained critic's noise would drown a bonus.
        value_gain = 0.01 if self.has_bonus else 1.0
        return ActorCritic(
            intrinsic_value=self.intrinsic == "rnd",
            value_gain=value_gain,
            cost_value=self.cost_limit is not None,
        )

    @property
    def intrinsic_settings(self) -> IntrinsicSettings:
        return self

    def adapted_env(self, env_def: EnvDefinition) -> EnvDefinition:
        env_def = super().adapted_env(env_def)
        counts_places = self.intrinsic == "rnd" and self.env_backend != "atari"
        return counting_rooms(env_def) if counts_places else env_def

    def short_run_settings(self, spec: EnvSpec) -> Values:
        """Return the settings that suit a budget of 30,000 steps."""
        return {}

    def budget_defaults(self, spec: EnvSpec, given: Container[str]) -> Values:
        if self.intrinsic != "none":
            return {}
        return short_runs.fitted(self, self.short_run_settings(spec), spec, given)

    def derived_defaults(self, env_def: EnvDefinition, given: Container[str]) -> Values:
        values = super().derived_defaults(env_def, given)
        if self.intrinsic != "none":
            values["network"] = "plain"
        if self.has_bonus:
            values["intrinsic_coef"] = 0.1
            values["extrinsic_coef"] = 2.0 if self.intrinsic == "rnd" else 1.0
        if self.has_bonus and env_def.spec.choices:
            # A bonus teaches it to avoid actions that change nothing, and until the right moment
            # the action that ends the task may be one of those.
            values["entropy_coef"] = max(self.entropy_coef, 0.04)
        if self.intrinsic in ("rnd", "icm"):
            values["episodic_novelty"] = True  # or a loop of two novel steps pays for ever
        warmup_rollouts = -(-self.rnd_warmup_steps // self.rollout_size)
        if self.intrinsic == "rnd" and warmup_rollouts > _WARMUP_SHARE * self.total_updates:
            values["rnd_warmup_steps"] = 0
        if self.intrinsic == "diayn":
            values["entropy_coef"] = 0.1  # with less, two skills can settle on the same states
        return values

    def check_settings(self, env_def: EnvDefinition) -> None:
        super().check_settings(env_def)
        if self.intrinsic != "none":
            obstacles = {
                "an environment with one agent": env_def.spec.agents,
                "--network=plain": self.network != "plain",
            }
            refuse_obstacles("intrinsic", obstacles)
