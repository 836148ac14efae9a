"""The settings that all algorithms share. `configs/` overrides the defaults given here."""

import dataclasses
from dataclasses import dataclass
from importlib import metadata
from typing import Any

from tf_agents_lite.config.fields import setting

SCHEDULES = ("constant", "linear", "cosine", "cooldown")
KERAS_SCHEDULES = (
    "cosinedecay", "cosinedecayrestarts", "exponentialdecay", "inversetimedecay",
    "piecewiseconstantdecay", "polynomialdecay",
)  # fmt: skip
OPTIMIZERS: tuple[str, ...] = (
    "adam", "rmsprop", "sgd", "adamw", "adadelta", "adafactor", "adagrad", "adamax", "ftrl", "lamb",
    "lion", "muon", "nadam",
)  # fmt: skip
if not any(x.version.startswith(("3.12.", "3.13.")) for x in metadata.distributions(name="keras")):
    OPTIMIZERS += ("schedulefreeadamw",)  # new in Keras 3.14
PLOT_FORMATS = ("png", "pdf", "svg")
MAX_SEED = 2**63 - 1
MAX_NODES, MAX_EDGES = 4096, 65_536


# fmt: off


@dataclass(frozen=True)
class RunSettings:
    """The run"""

    algo: str = setting(
        "ppo", "The algorithm: one that the command list shows, or module:Name for your own.",
        importable=True)
    preset: str = setting(
        "auto", "A named set of tuned settings, 'none', or 'auto' for the environment's own.")
    seed: int = setting(0, "Every random number derives from this.", low=0, high=MAX_SEED)
    seeds: tuple[int, ...] = setting(
        (), "Train a run for each of these, in save_dir/seed0 and so on, several at a time.",
        low=0, high=MAX_SEED, learning=False)
    max_timesteps: int = setting(
        1_000_000, "Budget in steps over all environments, rounded up to whole rollouts. "
        "Schedules follow it.", low=1, high=10**15, learning=False)
    max_episodes: int | None = setting(
        None, "Stop after the update in which this many episodes have finished.",
        low=1, high=10**15, learning=False)
    max_seconds: float | None = setting(
        None, "Stop after this much training time, totalled across resumes.",
        above=0, learning=False)
    target_return: float | None = setting(
        None, "Stop once the mean of the last 100 training episodes (at least 10) reaches this.",
        learning=False)
    logs_dir: str = setting("logs", "Where new runs are put.", learning=False)
    save_dir: str | None = setting(
        None, "This run's folder. Default: a new one under logs_dir.", learning=False)
    resume: bool = setting(
        False, "Continue the run in save_dir, or start it if there is none.", learning=False)
    init_from: str | None = setting(
        None, "Start from this run's weights and normalisers, with a new optimizer.")
    checkpoint: str = setting(
        "final", "Which of that run's policies: final (the latest), best, or a checkpoint's step.",
        needs="origin")
    skill: str | None = setting(
        None, "Which of a DIAYN run's skills to start from: its number, or 'best' on this task.",
        needs="init_from")
    log_interval: int | None = setting(
        None, "Updates between TensorBoard points. Default: a few hundred points a run.",
        low=1, learning=False, unset="auto")
    log_info: tuple[str, ...] = setting(
        (), "Keys of the environment's info whose numbers go to TensorBoard.",
        needs="online", learning=False)
    save_interval: int | None = setting(
        None, "Updates between checkpoints. Default: one every 30 seconds.", low=1, learning=False,
        unset="auto")
    keep_checkpoints: int = setting(3, "How many checkpoints to keep.", low=2, learning=False)
    curves_format: str = setting(
        "png", "The format of the run's learning curve.", choices=PLOT_FORMATS, learning=False)
    eval_interval: int | None = setting(
        None, "Updates between evaluations; 0 for none. Default: as many as fit in 4% of the "
        "training steps.", low=0, learning=False, unset="auto")
    eval_episodes: int = setting(
        10, "Episodes in each evaluation during training.",
        low=1, high=100_000, needs="evaluation", learning=False)
    eval_clips: str = setting(
        "none", "Record an episode into clips/ at each evaluation.",
        choices=("none", "mp4", "gif"), needs="evaluation", learning=False)
    quiet: bool = setting(False, "Show no banner or progress.", learning=False)


@dataclass(frozen=True)
class EnvSettings:
    """The environment"""

    env_name: str | None = setting(
        None, "A Gymnasium or PettingZoo id; module:Id to import a module first; or "
        "module:function, which makes an environment of Gymnasium or PettingZoo.")
    env_kwargs: dict[str, Any] = setting(
        {}, 'Arguments of the environment, such as "{arms: 5, pulls: 100}".')
    env_backend: str = setting(
        "auto", "How to step: a compiled twin (graph), ale-py's vector environment (atari) or "
        "Gymnasium itself. 'auto' takes the first that matches the id and its arguments, and "
        "EnvPool's own version (envpool) only for football.",
        choices=("auto", "graph", "atari", "gymnasium", "envpool"))
    max_episode_steps: int | None = setting(
        None, "Truncate episodes at this length. Default: the environment's own limit.",
        low=1, high=2**31 - 1)
    test_env: str | None = setting(
        None, "Where to test the final policy. Never used to choose the best one.", learning=False)
    test_env_kwargs: dict[str, Any] = setting(
        {}, "Arguments of test_env.", needs="test_env", learning=False)
    num_processes: int = setting(8, "Parallel environments.", low=1, high=65_536)
    num_workers: int | None = setting(
        None, "Operating-system processes that share the environments; 1 steps them in this one. "
        "Default: one a core if env_name is slow to step, else 1. For a3c, each also learns, "
        "and the default is one a core.",
        low=1, high=256, learning=False, unset="auto")
    env_timeout: float = setting(
        300.0, "Seconds without an answer after which a worker counts as hung.",
        above=0, high=10**6, needs="workers", learning=False)
    resume_replay_steps: int = setting(
        10_000, "The longest unfinished episode that a resume rebuilds by replaying its "
        "actions; 0 never replays.", low=0, high=1_000_000, needs="gymnasium", learning=False)
    screen_size: int = setting(
        84, "Side of Atari's preprocessed frames.", low=36, high=210, needs="atari")
    max_nodes: int | None = setting(
        None, "Room for nodes in a Graph observation; 0 leaves graphs out. Default: twice those of "
        "a first observation, and at least 32.",
        low=0, high=MAX_NODES, needs="graph_space", unset="auto")
    max_edges: int | None = setting(
        None, "Room for its edges. Default: likewise, and at least 4 for each node.",
        low=1, high=MAX_EDGES, needs="graph", unset="auto")

    @property
    def env_workers(self) -> int:
        """Processes that do nothing but step environments."""
        return self.num_workers or 1


@dataclass(frozen=True)
class NetworkSettings:
    """The network"""

    network: str = setting(
        "plain", "'plain': encoder, dense layers, memory. 'armwise': one memory cell shared by "
        "all arms of a bandit. 'posterior': dense layers on each arm's posterior, which can split "
        "a batch of a built-in bandit.", choices=("plain", "armwise", "posterior"), needs="policy")
    hidden_sizes: tuple[int, ...] = setting(
        (64, 64), "Widths of the dense layers; for 'armwise', of the critic's.",
        low=1, high=16_384)
    activation: str = setting(
        "tanh", "Activation of the dense layers.", choices=("tanh", "relu", "elu", "silu"))
    layer_norm: bool = setting(False, "Normalise each dense layer before its activation.")
    batch_norm: bool = setting(
        False, "Batch normalisation in the dense layers and the built-in image encoders.")
    shared_network: bool | None = setting(
        None, "Actor and critic share all but their last layer. Default: only with images.",
        needs="torsos", unset="auto")
    encoder: str = setting(
        "auto", "What reads images; module:Name is a function from a shape to a Keras model, "
        "and 'custom' stands for one passed from Python.",
        choices=("auto", "nature", "small", "grid", "flat", "custom"), importable=True,
        needs="plain")
    read_as: dict[str, Any] = setting(
        {}, 'Read Box parts of the observation as a vector or an image, whatever their shapes '
        'suggest, as in "{prices: vector}". A lone Box is called observation.', needs="plain")
    frame_stack: int = setting(
        1, "How many of the latest observations the network sees.",
        low=1, high=64, needs="stackable")
    normalize_observations: bool = setting(
        True, "Standardise Box observations by running statistics; images lose their mean.")
    standardize_pixels: bool = setting(
        False, "Also divide each pixel by its own spread, so that a small moving thing outweighs "
        "a large one that is often there.", needs="pixel_statistics")
    preprocessing_version: int = setting(
        3, "Which rules rescale observations and rewards. A run keeps the version that it began "
        "with.", low=1, high=3)
    memory: str = setting(
        "none", "The recurrent core.",
        choices=("none", "lstm", "gru"), needs="policy")
    memory_size: int = setting(
        64, "Units in the recurrent core.", low=1, high=4096, needs="memory")
    memory_norm: bool = setting(
        False, "Normalise the recurrent core's output.", needs="plain_memory")
    meta: bool = setting(
        False, "Meta-learn: also feed the network its last action, last reward and time. The "
        "presets then add memory.", needs="feedback")
    meta_products: bool = setting(
        False, "Also feed the last action times its reward and, if the observation is a short "
        "vector, the last one and its products with those.", needs="meta_memory")
    meta_clock: int = setting(
        0, "Also feed the time as so many cosines of rising frequency, which set the parts of a "
        "trial apart.", low=0, high=256, needs="meta_memory")
    meta_horizon: int | None = setting(
        None, "The steps of an episode over which the time input rises. Default: the time limit, "
        "else 1,000.", low=1, high=2**31 - 1, needs="meta", unset="auto")
    episodes_per_trial: int = setting(
        1, "Episodes across which memory and returns run.", low=1, high=10**6, needs="trials")
    logit_scale: float = setting(
        1.0, "Multiplies the logits, which lets a small memory commit to a choice sooner.",
        above=0, high=1000, needs="logits")
    allowed_actions: tuple[int, ...] = setting(
        (), "Use only these actions.", needs="single_discrete")
    box_policy: str = setting(
        "gaussian", "'angular' is for Box actions that are directions: it gives unit vectors.",
        choices=("gaussian", "angular"), needs="box_actions")
    initial_log_std: float = setting(
        0.0, "Log of the first standard deviation of Box actions; 0 is half their range.",
        low=-10, high=5, needs="box_actions")
    graph_width: int = setting(
        32, "Features of each node in a Graph's encoder.", low=2, high=1024, needs="graph")
    graph_rounds: int = setting(
        3, "Its rounds of message passing, each of which reaches one edge further.",
        low=0, high=32, needs="graph")
    pick_node: bool = setting(
        False, "Action k stands for node k of the observed Graph, and is scored from that node. "
        "Component k of a MultiDiscrete action chooses for node k.",
        needs="nodes")
    share_parameters: bool = setting(
        False, "Agents with the same spaces have one network between them.", needs="homogeneous")

    @property
    def has_own_encoder(self) -> bool:
        return self.encoder == "custom" or ":" in self.encoder


@dataclass(frozen=True)
class LearningSettings:
    """Learning"""

    num_steps: int = setting(
        128, "Steps of each environment in a rollout. A posterior network also divides each task "
        "into at most so many decisions.", low=1, high=10**6)
    gamma: float = setting(0.99, "The discount.", low=0, high=1)
    optimizer: str = setting(
        "adam", "A Keras optimizer, or module:Name for your own class.",
        choices=OPTIMIZERS, importable=True)
    optimizer_kwargs: dict[str, Any] = setting(
        {}, 'Its arguments, such as "{momentum: 0.9}".')
    weight_decay: float | None = setting(
        None, "Decoupled weight decay, as Keras applies it. Default: the optimizer's own.",
        low=0, high=1000)
    learning_rate: float = setting(3e-4, "The optimizer's rate.", low=0, high=1000, needs="rate")
    learning_rate_schedule: str = setting(
        "linear", "How the rates fall to 0 over the budget; 'cooldown' holds them until its last "
        "third. Or, in place of learning_rate, a Keras schedule that counts gradient steps.",
        choices=SCHEDULES + KERAS_SCHEDULES, importable=True)
    schedule_kwargs: dict[str, Any] = setting(
        {}, 'The Keras schedule\'s arguments, such as "{initial_learning_rate: 1e-3, decay_steps: '
        '5000}".', needs="keras_schedule")
    max_grad_norm: float | None = setting(
        0.5, "Clip the gradients' global norm to this; 'none' for no clipping.", above=0)
    normalize_rewards: bool = setting(
        True, "Divide rewards by the running standard deviation of the discounted return; with a "
        "replay, by the root mean square of the rewards that are not 0. A large constant in them "
        "is first removed, unless episodes can end early.", needs="env_reward")
    clip_rewards: bool = setting(
        False, "Learn from rewards clipped to [-1, 1].", needs="env_reward")
    end_on_life_loss: bool = setting(
        False, "Learn as if each lost life ended the game.", needs="atari")


@dataclass(frozen=True)
class ComputeSettings:
    """Computing"""

    device: str = setting("auto", "Where to compute: auto, cpu, gpu or gpu:N.", learning=False)
    num_devices: int = setting(
        1, "Share each gradient among the first GPUs, or as many logical CPUs, under "
        "tf.distribute's MirroredStrategy.", low=1, high=64, learning=False, needs="synchronous")
    sync_timeout: float = setting(
        120.0, "Seconds that a worker of a TF_CONFIG cluster waits for the others.",
        low=1, high=10**6, learning=False, needs="cluster")
    xla: bool | None = setting(
        None, "Compile with XLA. Default: all but convolutions on a CPU, which it slows. "
        "--noxla also stops acting through LiteRT.",
        learning=False, unset="auto")
    threads: int | None = setting(
        None, "Threads of TensorFlow and of Atari's emulator or EnvPool. Default: all usable cores "
        "for those two or a large network, else 1.",
        low=1, high=1024, learning=False, unset="auto")
    profile: bool = setting(
        False, "Report where the time went: environment, acting, update, logging.", learning=False)
    debug: bool = setting(
        False, "Run eagerly with numeric checks, on the same random numbers.", learning=False)


# fmt: on


@dataclass(frozen=True)
class BaseSettings(ComputeSettings, LearningSettings, NetworkSettings, EnvSettings, RunSettings):
    """What every algorithm takes."""

    is_offline = False  # it learns from recorded steps, and plays only to be evaluated
    whole_episodes = False  # each rollout begins new episodes, and lasts the time limit

    @property
    def plays_against_itself(self) -> bool:
        """Whether it trains by self-play, and so is evaluated against random play."""
        return False

    @property
    def network_settings(self) -> NetworkSettings:
        values = {x.name: getattr(self, x.name) for x in dataclasses.fields(NetworkSettings)}
        return NetworkSettings(**values)

    @property
    def removes_reward_offset(self) -> bool:
        return self.normalize_rewards and not self.clip_rewards and self.preprocessing_version > 2

    @property
    def has_keras_schedule(self) -> bool:
        return self.learning_rate_schedule not in SCHEDULES

    @property
    def has_optimizer_options(self) -> bool:
        return bool(self.optimizer_kwargs or self.weight_decay)

    @property
    def origin(self) -> str | None:
        """The run that this one builds on."""
        return self.init_from

    @property
    def rollout_size(self) -> int:
        """The steps that one update takes from the budget."""
        return self.num_steps * self.num_processes

    @property
    def total_updates(self) -> int:
        return -(-self.max_timesteps // self.rollout_size)
