"""Deep Q-learning (Mnih et al. 2015), whose variants combine freely."""

from collections.abc import Container
from dataclasses import dataclass

from gymnasium import spaces

from tf_agents_lite.algorithms.base import Support
from tf_agents_lite.algorithms.off_policy import ReplayAlgorithm
from tf_agents_lite.config.fields import Values, setting
from tf_agents_lite.config.needs import flag
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.networks.architecture import Outputs, QValues, check_can_bound


@dataclass(frozen=True)
class DQN(ReplayAlgorithm):
    """DQN"""

    support = Support(actions="discrete", agents="one")
    search_space = ReplayAlgorithm.search_space | {
        "replay_ratio": [0.125, 0.25, 0.5],
        "target_interval": [100, 250, 500, 1000, 2500],
        "exploration_fraction": {"low": 0.05, "high": 0.5},
        "epsilon_end": [0.01, 0.05, 0.1],
    }

    # fmt: off
    epsilon_start: float = setting(1.0, "The first chance of a random action.", low=0, high=1)
    epsilon_end: float = setting(
        0.05, "The last chance of a random action.", low=0, high=1, variable=True)
    exploration_fraction: float = setting(
        0.2, "The share of the budget over which epsilon falls, after the warm-up.",
        above=0, high=1, main=True, variable=True)
    target_interval: int = setting(
        500, "Steps between updates of the target network.", low=1, high=10**15, main=True)
    tau: float = setting(
        1.0, "How far each of them moves it to the trained one; 1 copies.", above=0, high=1,
        variable=True)
    double_q: bool = setting(True, "The trained network chooses the action that a target values.")
    dueling: bool = setting(True, "Compose Q of a state's value and its actions' advantages.")
    td_loss: str = setting("huber", "The loss on TD errors.", choices=("huber", "squared"))
    robust_epsilon: float | None = setting(
        None, "Also train for actions that no change of the observation up to this can alter. "
        "In the observation's own units.", above=0, high=1e30)
    robust_weight: float = setting(
        0.2, "That loss's share of the whole.", above=0, high=1, needs=[flag("robust_epsilon")])
    # fmt: on

    @property
    def outputs(self) -> Outputs:
        return QValues(dueling=self.dueling)

    @property
    def learns_while_collecting(self) -> bool:
        # Hindsight samples the replay from Python, between a rollout and its update.
        return self.overlap_updates and not self.her

    def derived_defaults(self, env_def: EnvDefinition, given: Container[str]) -> Values:
        # Exploratory actions bias an n-step return. With numbered states it is not needed, since
        # each state has a value of its own to bootstrap from.
        is_tabular = isinstance(env_def.spec.observation_space, spaces.Discrete)
        own: Values = {"n_step": 1} if is_tabular and self.memory == "none" else {}
        if self.robust_epsilon:  # its bounds need not hold rounded values
            own["bfloat16"] = False
        return super().derived_defaults(env_def, given) | own

    def check_settings(self, env_def: EnvDefinition) -> None:
        super().check_settings(env_def)
        if self.robust_epsilon:
            check_can_bound(env_def.spec, self.network_settings, "robust_epsilon")
