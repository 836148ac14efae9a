"""Implicit Q-learning (Kostrikov et al. 2022), which values no action but those in the log."""

from collections.abc import Container
from dataclasses import dataclass, replace

from tf_agents_lite.algorithms.base import MemoryNeed, Support
from tf_agents_lite.algorithms.offline import OfflineAlgorithm, episodes_of
from tf_agents_lite.config.costs import CostSettings
from tf_agents_lite.config.fields import Values, setting
from tf_agents_lite.config.needs import BOX_ACTIONS
from tf_agents_lite.data import COST
from tf_agents_lite.envs.costs import check_reports_cost, with_costs
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.errors import InputError

# Preference and the slope of Q push numbers the same way. With both in full, a policy soon leaves
# the states that a narrow log has.
_WEIGHT_BESIDE_ASCENT = 0.5
_SEQUENCE = 32  # steps, with memory
_MOST_PASSES, _LEAST_STEPS = 50, 500_000  # over a small log, beyond which it is learned by heart


@dataclass(frozen=True)
class IQL(CostSettings, OfflineAlgorithm):
    """IQL"""

    support = Support(agents="one", meta=False)
    longest_window = _SEQUENCE  # each batch reads it again
    search_space = {  # noqa: RUF012
        "learning_rate": {"low": 3e-4, "high": 3e-3, "log": True},
        "expectile": [0.6, 0.7, 0.8, 0.9],
        "advantage_weight": {"low": 0.3, "high": 5, "log": True},
    }

    # fmt: off
    batch_size: int = setting(
        256, "Rows in each gradient step.", low=1, high=2**16)
    expectile: float = setting(
        0.7, "Which expectile of the logged actions' values a state is worth. 0.5 is their mean, "
        "and 1 would be the best.", low=0.5, high=0.99, variable=True)
    advantage_weight: float = setting(
        2.0, "How strongly the policy prefers the better actions, for each standard deviation of "
        "the advantages. 0.5 by default if all actions are numbers.", low=0, high=100, main=True,
        variable=True)
    q_weight: float = setting(
        1.75, "How strongly numbers among the actions also move up the slope of Q, as in TD3+BC. "
        "They go at most about one deviation of the logged ones. 0 is plain IQL.",
        low=0, high=100, needs=[BOX_ACTIONS], variable=True)
    tau: float = setting(
        0.03, "How far the target network moves to the trained one at each step.", above=0, high=1,
        variable=True)
    # fmt: on

    @property
    def rollout_size(self) -> int:
        """An update is one gradient step, on sequences of `num_steps` rows."""
        return self.batch_size

    @property
    def burn_in(self) -> int:
        """The rows that a memory reads before those that it learns from."""
        return 0 if self.memory == "none" else max(self.num_steps, self.memory_window or 0)

    def adapted_env(self, env_def: EnvDefinition) -> EnvDefinition:
        return env_def if self.cost_limit is None else with_costs(env_def)

    def derived_defaults(self, env_def: EnvDefinition, given: Container[str]) -> Values:
        budget = max(_MOST_PASSES * len(episodes_of(env_def).episode), _LEAST_STEPS)
        if "max_timesteps" not in given and budget < self.max_timesteps:
            smaller = replace(self, max_timesteps=budget)
            return smaller.derived_defaults(env_def, given) | {"max_timesteps": budget}
        values = super().derived_defaults(env_def, given)
        if self.q_weight and all(leaf.is_box for leaf in env_def.spec.action.leaves):
            values["advantage_weight"] = _WEIGHT_BESIDE_ASCENT
        if self.memory != "none":
            longest = min(int(episodes_of(env_def).lengths.max()), _SEQUENCE)
            fitting = (x for x in range(longest, 0, -1) if self.batch_size % x == 0)
            values["num_steps"] = next(fitting)
        return values

    def check_settings(self, env_def: EnvDefinition) -> None:
        log = episodes_of(env_def)
        if self.batch_size % self.num_steps:
            raise InputError("batch_size must be a multiple of num_steps, the rows of a sequence.")
        if self.num_processes != IQL.num_processes and not env_def.can_be_made:
            raise InputError("num_processes cannot apply: it needs an environment, as --env_name.")
        if self.cost_limit is not None and COST not in log.arrays:
            fix = "Name its cost_column" if log.spec.columns else 'Record info["cost"] with them'
            raise InputError(f"cost_limit needs the costs in {log.name}. {fix}.")
        if self.cost_limit is not None and env_def.can_be_made:
            check_reports_cost(env_def, self.allowed_actions)
        steps = log.arrays["is_step"]
        actions = (log.arrays[leaf.name][steps] for leaf in log.spec.action.leaves)
        if all((x == x[0]).all() for x in actions):
            raise InputError(
                f"The action is the same in every row of {log.name}, so nothing shows what another "
                "would do. Log some other actions too."
            )
        if not log.has_outcome.any():
            raise InputError(
                f"No row of {log.name} has a next one in its episode. Check the episode_column. If "
                "each row stands alone, use --algo=lints."
            )
        if not log.arrays["reward"][log.has_outcome].any():
            cause = "It has none but 0. Name its reward_column, or use --algo=bc."
            if log.arrays["reward"].any():
                cause = (
                    "Only the last rows of episodes have a reward, and these count as cut short. "
                    "If they came to an end, flag those rows in a column named terminated."
                )
            raise InputError(f"{log.name} has no reward to learn from. {cause}")
        super().check_settings(env_def)

    def memory_need(self, env_def: EnvDefinition, observation_bytes: int) -> MemoryNeed:
        held = 3 * sum(array.nbytes for array in episodes_of(env_def).arrays.values())
        return MemoryNeed(4 * self.batch_size, held, "log", "its number of rows, batch_size")
