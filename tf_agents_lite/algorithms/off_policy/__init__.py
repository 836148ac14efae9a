"""The base of algorithms that learn from a replay buffer."""

from collections.abc import Container
from dataclasses import dataclass, replace

from tf_agents_lite.algorithms import meta_rule
from tf_agents_lite.algorithms.base import MemoryNeed, NeuralAlgorithm, Support, Trial
from tf_agents_lite.config.fields import Values, setting
from tf_agents_lite.config.needs import choice, flag
from tf_agents_lite.config.network import ActorSettings, GaussianSettings
from tf_agents_lite.envs.definition import EnvDefinition
from tf_agents_lite.envs.host.goals import SUCCESS_KEYS, check_goal_env
from tf_agents_lite.envs.host.infos import WHOLE_INFO
from tf_agents_lite.errors import InputError, refuse_obstacles
from tf_agents_lite.logs.demonstrations import read_for_training, replay_rows
from tf_agents_lite.networks.architecture import ActorCritic, Outputs
from tf_agents_lite.spaces import EnvSpec

_MAX_ROLLOUT = 2**22  # the buffer keeps distances between rows as float32


@dataclass(frozen=True)
class ReplayAlgorithm(NeuralAlgorithm):
    """Off-policy algorithms"""

    support = Support(memory=False, agents="one")
    longest_window = 32  # each batch reads it again
    search_space = NeuralAlgorithm.search_space | {
        "learning_rate": {"low": 1e-4, "high": 3e-3, "log": True},
        "batch_size": [32, 64, 128, 256],
        "n_step": [1, 3, 5],
    }

    # fmt: off
    batch_size: int = setting(
        64, "Transitions in each gradient step.", low=1, high=2**16, main=True)
    replay_ratio: float = setting(
        0.25, "Gradient steps for each step of an environment.", above=0, high=100, main=True)
    replay_size: int = setting(100_000, "Steps that the replay holds.", low=1, high=10**9)
    warmup_steps: int = setting(
        1000, "Steps that the replay must hold before learning begins.", low=0)
    save_replay: bool = setting(
        True, "Save the replay with each checkpoint. Without it, a resume is inexact.",
        learning=False)
    n_step: int = setting(3, "Rewards in a target before it bootstraps.", low=1, high=32)
    burn_in: int = setting(
        16, "Steps that the memory reads again before those that it learns from. Gradients reach "
        "back this far.", low=2, high=256, needs=[choice("memory", "lstm", "gru", "lru")])
    prioritized_replay: bool = setting(False, "Sample transitions by their last TD error.")
    priority_alpha: float = setting(
        0.6, "The exponent of priorities; 0 samples uniformly.", low=0, high=1,
        needs=[flag("prioritized_replay")])
    priority_beta: float = setting(
        0.4, "The first exponent of importance weights. It rises to 1 over the budget.",
        low=0, high=1, needs=[flag("prioritized_replay")])
    demonstrations: str | None = setting(
        None, "Begin with these steps in the replay: an .npz file, or minari:ID for a local Minari "
        "data set. They count towards warmup_steps.", movable=True, main=True)
    her: bool = setting(
        False, "Hindsight replay: also learn from goals that were reached later in an episode. "
        "n_step is then 1 by default.", main=True)
    her_strategy: str = setting(
        "future", "Take such a goal from any later step, or from the episode's last.",
        choices=("future", "final"), needs=[flag("her")])
    her_share: float = setting(
        0.8, "The share of each batch that gets one.", above=0, high=1, needs=[flag("her")])
    overlap_updates: bool = setting(
        True, "Where that is possible, collect the next rollout while an update runs.",
        recorded=True)
    # fmt: on

    @property
    def outputs(self) -> Outputs:
        return ActorCritic(has_critic=False)

    @property
    def learns_while_collecting(self) -> bool:
        """Whether a rollout may act with the weights from before the last update."""
        return False

    @property
    def favors_recent_steps(self) -> bool:
        return False

    @property
    def steps_per_call(self) -> int:
        return max(4096, self.rollout_size)

    @property
    def replay_rows(self) -> tuple[int, int]:
        """Those held, and the most that one call can write: a step may add a final observation."""
        return self.replay_size, 2 * self.steps_per_call

    def adapted_env(self, env_def: EnvDefinition) -> EnvDefinition:
        if not self.her:
            return env_def
        keys = env_def.family.learner_info + SUCCESS_KEYS + (WHOLE_INFO,)
        return replace(env_def, family=replace(env_def.family, learner_info=keys))

    def meta_defaults(
        self, spec: EnvSpec, trial: Trial, usual_copies: int, given: Container[str]
    ) -> Values:
        # A built-in task chooses the preset unasked, and these rule meta-learning out.
        can_adapt = not (self.memory == "none" or self.her or self.demonstrations)
        fitted = meta_rule.with_replay(trial.steps, self.max_timesteps, self.replay_ratio)
        return fitted | {"meta": can_adapt}

    def derived_defaults(self, env_def: EnvDefinition, given: Container[str]) -> Values:
        # The later actions of an n-step return were chosen for another goal.
        return super().derived_defaults(env_def, given) | ({"n_step": 1} if self.her else {})

    def check_settings(self, env_def: EnvDefinition) -> None:
        super().check_settings(env_def)
        if self.rollout_size > _MAX_ROLLOUT:
            raise InputError(f"num_steps x num_processes may be at most {_MAX_ROLLOUT:,}.")
        depth = max(self.frame_stack, env_def.family.stacked_frames) + self.history
        least = max(self.warmup_steps, 2 * self.rollout_size, 2 * depth * self.num_processes)
        if self.replay_size < least:
            raise InputError(
                f"replay_size must be at least {least:,}, to hold warmup_steps, two rollouts and "
                "twice the frame stack and burn_in of each environment."
            )
        if self.meta:
            obstacles = {
                "--memory": self.memory == "none",
                "a replay without --her or --demonstrations": self.her or self.demonstrations,
            }
            refuse_obstacles(f"meta with {self.algo}", obstacles)
        if self.episodes_per_trial > 1:  # the replay's stacks would span episodes
            obstacles = {"--meta": not self.meta, "a single frame": depth > 1 + self.history}
            refuse_obstacles(f"episodes_per_trial with {self.algo}", obstacles)
        if self.her:
            check_goal_env(env_def, self.allowed_actions)
        if self.demonstrations is not None:
            arrays = read_for_training(self.demonstrations, env_def.spec, self.allowed_actions)
            if (steps := len(replay_rows(arrays, self.her)["reward"])) > self.replay_size:
                raise InputError(
                    f"replay_size is {self.replay_size:,}, but {self.demonstrations} has "
                    f"{steps:,} steps. Raise it above that."
                )

    def startup_notices(self, env_def: EnvDefinition) -> list[str]:
        if not self._ends_in_warmup():
            return []
        return ["The budget ends within warmup_steps, so nothing will be learned."]

    def check_learns_within_budget(self) -> None:
        if self._ends_in_warmup():
            raise InputError(
                f"The budget of {self.max_timesteps:,} steps ends within the warm-up of "
                f"{self.warmup_steps:,}, so nothing would be learned. Raise "
                "--max_timesteps, or lower --warmup_steps."
            )

    def _ends_in_warmup(self) -> bool:
        steps = self.total_updates * self.rollout_size
        return not self.demonstrations and steps < self.warmup_steps

    @property
    def history(self) -> int:
        """The earlier steps that the memory reads for a sampled one."""
        return 0 if self.memory == "none" else self.memory_window or self.burn_in

    def memory_need(self, env_def: EnvDefinition, observation_bytes: int) -> MemoryNeed:
        spec, depth = env_def.spec, self.frame_stack * env_def.family.stacked_frames
        row = observation_bytes / depth + spec.mask_size + 16
        row += 4 * sum(leaf.size for leaf in spec.action.leaves) + 12 * self.prioritized_replay
        row += 8 * self.memory_size * (self.memory != "none")  # an LSTM's two vectors
        sizes = ((3 + self.history / 2) * self.batch_size, row * sum(self.replay_rows))
        return MemoryNeed(*sizes, "replay", "replay_size, batch_size")


@dataclass(frozen=True)
class OffPolicyAlgorithm(GaussianSettings, ActorSettings, ReplayAlgorithm):
    """The settings of the user's own off-policy algorithm, whose network is a policy."""
