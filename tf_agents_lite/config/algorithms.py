"""The settings that each algorithm adds to the shared ones."""

from dataclasses import dataclass

from tf_agents_lite.config.fields import setting
from tf_agents_lite.config.settings import SCHEDULES, BaseSettings, HeadSpec

# fmt: off


@dataclass(frozen=True)
class Settings(BaseSettings):
    """All but DQN"""

    critic_learning_rate: float | None = setting(
        None, "A rate of their own for weights that only the critic uses. A preset's gives "
        "way if you set learning_rate.",
        low=0, high=1000, needs="critic")
    entropy_coef: float = setting(0.0, "Weight of the entropy bonus.", low=0)
    entropy_schedule: str = setting(
        "constant", "How entropy_coef falls to 0 over the budget.", choices=SCHEDULES)
    value_loss_coef: float = setting(
        0.5, "Weight of the critic's mean squared error.", low=0, needs="critic")
    normalize_advantages: bool = setting(
        True, "Standardise each rollout's advantages.", needs="online")
    normalize_rewards: bool = setting(
        True, "Divide rewards by the running standard deviation of the discounted return.",
        needs="task_reward")
    learning_signal: str = setting(
        "reward", "'regret' learns from the chosen arm's true mean less the best one's, which "
        "only a simulator knows. The policy never sees it.",
        choices=("reward", "regret"), needs="arms")
    progressive_from: str | None = setting(
        None, "Freeze this run's columns, and train a new one that can draw on them.")

    @property
    def origin(self) -> str | None:
        return self.init_from or self.progressive_from


@dataclass(frozen=True)
class GAESettings(Settings):
    """A2C, A3C, PPO and SEAC"""

    gae_lambda: float = setting(0.95, "Lambda of generalised advantage estimation.", low=0, high=1)


@dataclass(frozen=True)
class A2CSettings(GAESettings):
    """Exploration, for A2C and PPO"""

    intrinsic: str = setting(
        "none", "A reward of the agent's own: for novelty (rnd), for surprise (icm), or for skills "
        "that can be told apart (diayn).", choices=("none", "rnd", "icm", "diayn"))
    intrinsic_coef: float = setting(
        1.0, "Weight of that reward, once normalised; for rnd, of its advantages.",
        low=0, needs="intrinsic")
    extrinsic_coef: float | None = setting(
        None, "The same for the task's reward; 0 switches it off. Default: 2 for rnd, 1 for icm.",
        low=0, needs="curiosity", unset="auto")
    intrinsic_gamma: float = setting(
        0.99, "The discount of RND's stream, which runs on across episodes.",
        low=0, high=0.9999, needs="rnd")
    rnd_warmup_steps: int = setting(
        2048, "Steps of the untrained policy that give RND its first observation statistics, "
        "beside the budget.", low=0, high=10**7, needs="rnd")
    rnd_train_share: float = setting(
        0.25, "The share of samples that RND's predictor trains on.", above=0, high=1, needs="rnd")
    icm_forward_weight: float = setting(
        0.2, "The forward model's share of ICM's loss; the inverse model has the rest.",
        above=0, high=1, needs="icm")
    num_skills: int = setting(8, "How many skills DIAYN learns.", low=2, high=256, needs="diayn")
    forward_loss_coef: float = setting(
        0.0, "Weight of an auxiliary loss: predicting the policy's own next features from the "
        "present ones and the action.", low=0, needs="features")

    is_synchronous = True

    @property
    def head_spec(self) -> HeadSpec:
        skills = self.num_skills * (self.intrinsic == "diayn")
        return HeadSpec(intrinsic_value=self.intrinsic == "rnd", skills=skills)


@dataclass(frozen=True)
class A3CSettings(GAESettings):
    """A3C"""

    @property
    def env_workers(self) -> int:
        return 1

    @property
    def rollout_size(self) -> int:
        return self.num_steps * self.num_processes // (self.num_workers or 1)


@dataclass(frozen=True)
class PPOSettings(A2CSettings):
    """PPO"""

    num_epochs: int = setting(4, "Passes over each rollout.", low=1, high=1000)
    num_minibatches: int = setting(
        4, "Gradient steps in each pass. With memory, each takes whole sequences.", low=1)
    clip_range: float = setting(0.2, "How far the probability ratio may leave 1.", above=0)
    clip_schedule: str = setting(
        "constant", "How clip_range falls to 0 over the budget.", choices=SCHEDULES)
    value_clip_range: float | None = setting(
        None, "How far a value may move from the rollout's.", above=0)
    target_kl: float | None = setting(
        None, "End an update after the first minibatch whose KL divergence passes this.", above=0)


@dataclass(frozen=True)
class SEACSettings(GAESettings):
    """SEAC"""

    sharing_weight: float = setting(
        1.0, "Weight of the losses on each other agent's experience; 0 is independent A2C.",
        low=0, high=1000, needs="peers")


@dataclass(frozen=True)
class ReinforceSettings(Settings):
    """REINFORCE"""

    baseline: bool = setting(True, "Subtract a learned value from the returns.")

    whole_episodes = True

    @property
    def has_critic(self) -> bool:
        return self.baseline


@dataclass(frozen=True)
class BCSettings(Settings):
    """Behaviour cloning"""

    demonstrations: str | None = setting(None, "The .npz file to learn from. Required.")
    validation_share: float = setting(
        0.1, "The share of its episodes held out to measure the losses on.", low=0, high=0.9)
    num_minibatches: int = setting(
        4, "Gradient steps in each pass. With memory, each takes whole sequences.", low=1)

    is_offline = True


@dataclass(frozen=True)
class DQNSettings(BaseSettings):
    """DQN"""

    batch_size: int = setting(64, "Transitions in each gradient step.", low=1, high=2**16)
    replay_ratio: float = setting(
        0.25, "Gradient steps for each step of an environment.", above=0, high=100)
    replay_size: int = setting(100_000, "Steps that the replay holds.", low=1, high=10**9)
    warmup_steps: int = setting(
        1000, "Steps that the replay must hold before learning begins.", low=0)
    save_replay: bool = setting(
        True, "Save the replay with each checkpoint. Without it, a resume is inexact.",
        learning=False)
    epsilon_start: float = setting(1.0, "The first chance of a random action.", low=0, high=1)
    epsilon_end: float = setting(0.05, "The last.", low=0, high=1)
    exploration_fraction: float = setting(
        0.2, "The share of the budget over which epsilon falls, after the warm-up.",
        above=0, high=1)
    target_interval: int = setting(
        500, "Steps between updates of the target network.", low=1, high=10**15)
    tau: float = setting(
        1.0, "How far each of them moves it to the trained one; 1 copies.", above=0, high=1)
    n_step: int = setting(3, "Rewards in a target before it bootstraps.", low=1, high=32)
    double_q: bool = setting(True, "The trained network chooses the action that a target values.")
    dueling: bool = setting(True, "Compose Q of a state's value and its actions' advantages.")
    td_loss: str = setting("huber", "The loss on TD errors.", choices=("huber", "squared"))
    prioritized_replay: bool = setting(False, "Sample transitions by their last TD error.")
    priority_alpha: float = setting(
        0.6, "The exponent of priorities; 0 samples uniformly.", low=0, high=1, needs="priorities")
    priority_beta: float = setting(
        0.4, "The first exponent of importance weights. It rises to 1 over the budget.",
        low=0, high=1, needs="priorities")
    robust_epsilon: float | None = setting(
        None, "Also train for actions that no change of the observation up to this can alter. "
        "In the observation's own units.", above=0, high=1e30)
    robust_weight: float = setting(
        0.2, "That loss's share of the whole.", above=0, high=1, needs="robustness")

    @property
    def head_spec(self) -> HeadSpec:
        return HeadSpec(q_values=True, dueling=self.dueling)

    @property
    def steps_per_call(self) -> int:
        return max(4096, self.rollout_size)

    @property
    def replay_rows(self) -> tuple[int, int]:
        """Those held, and the most that one call can write: a step may add a final observation."""
        return self.replay_size, 2 * self.steps_per_call


# fmt: on

ALGORITHMS: dict[str, type[BaseSettings]] = {
    "a2c": A2CSettings,
    "ppo": PPOSettings,
    "reinforce": ReinforceSettings,
    "a3c": A3CSettings,
    "dqn": DQNSettings,
    "seac": SEACSettings,
    "bc": BCSettings,
}
