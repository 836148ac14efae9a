"""The settings that every algorithm takes."""

import dataclasses
from dataclasses import dataclass
from typing import Any, NamedTuple

from tf_agents_lite.config import cluster
from tf_agents_lite.config.fields import setting
from tf_agents_lite.config.needs import ATARI, GRAPH, IMAGES, ONLINE, Need, choice, flag
from tf_agents_lite.config.network import NetworkSettings

PLOT_FORMATS = ("png", "pdf", "svg")
_BUILT_IN_ENCODER = Need(
    "a built-in encoder", lambda settings, _: not settings.network_settings.has_own_encoder
)
MAX_SEED = 2**63 - 1
MAX_NODES, MAX_EDGES = 4096, 65_536

_CLUSTER = Need("a TF_CONFIG with several workers", lambda *_: cluster.current())
_EVALUATION = Need("an eval_interval other than 0", lambda settings, _: settings.eval_interval != 0)
_GRAPH_SPACE = Need("Graph observations", lambda _, task: task.spec.observation.has_graph)
_SYNCHRONOUS = Need("a2c or ppo", lambda settings, _: settings.support.distribute)
_WORKERS = Need(
    "--num_workers of 2 or more",
    lambda settings, _: settings.env_workers > 1 or settings.support.asynchronous,
)

# fmt: off


@dataclass(frozen=True)
class RunSettings:
    """The run"""

    algo: str = setting(
        "ppo", "The algorithm: one that the command list shows, or module:Name for your own.",
        importable=True, any_case=True, main=True)
    preset: str = setting(
        "auto", "A named set of tuned settings, 'none', or 'auto' for the environment's own.",
        unset="auto", any_case=True, main=True)
    seed: int = setting(
        0, "Every random number derives from this.", low=0, high=MAX_SEED, main=True)
    seeds: tuple[int, ...] = setting(
        (), "Train a run for each of these, in save_dir/seed0 and so on, several at a time.",
        low=0, high=MAX_SEED, learning=False, main=True)
    max_timesteps: int = setting(
        1_000_000, "Budget in steps over all environments, rounded up to whole rollouts. "
        "Schedules follow it.", low=1, high=10**15, learning=False, main=True)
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
        None, "This run's folder. Default: a new one under logs_dir.", learning=False, main=True)
    resume: bool = setting(
        False, "Continue the run in save_dir, or start it if there is none.", learning=False,
        main=True)
    log_interval: int | None = setting(
        None, "Updates between TensorBoard points. Default: a few hundred points a run.",
        low=1, learning=False, unset="auto")
    log_info: tuple[str, ...] = setting(
        (), "Keys of the environment's info whose numbers go to TensorBoard.",
        needs=[ONLINE], learning=False)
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
        low=1, high=100_000, needs=[_EVALUATION], learning=False)
    eval_clips: str = setting(
        "none", "Record an episode into clips/ at each evaluation.",
        choices=("none", "mp4", "gif"), needs=[_EVALUATION], learning=False)
    quiet: bool = setting(False, "Show no banner or progress.", learning=False)


@dataclass(frozen=True)
class EnvSettings:
    """The environment"""

    env_name: str | None = setting(
        None, "A Gymnasium or PettingZoo id; module:Id to import a module first; or "
        "module:function, which makes an environment of Gymnasium or PettingZoo.", main=True)
    env_kwargs: dict[str, Any] = setting(
        {}, 'Arguments of the environment, such as "{arms: 5, pulls: 100}".', main=True)
    env_backend: str = setting(
        "auto", "How to step: a compiled twin (graph), ale-py's vector environment (atari) or "
        "Gymnasium itself. 'auto' takes the first that matches the id and its arguments, and "
        "EnvPool's own version (envpool) only for football's maps.",
        choices=("auto", "graph", "atari", "gymnasium", "envpool"), unset="auto")
    max_episode_steps: int | None = setting(
        None, "Truncate episodes at this length. Default: the environment's own limit.",
        low=1, high=2**31 - 1)
    test_env: str | None = setting(
        None, "Where to test the final policy. Never used to choose the best one.", learning=False)
    test_env_kwargs: dict[str, Any] = setting(
        {}, "Arguments of test_env.", needs=[flag("test_env")], learning=False)
    num_processes: int = setting(
        8, "Copies of the environment, not operating-system processes.",
        low=1, high=65_536, main=True)
    num_steps: int = setting(
        128, "Steps of each copy between two updates.", low=1, high=10**6, main=True)
    num_workers: int | None = setting(
        None, "Operating-system processes that share the environments; 1 steps them in this one. "
        "Default: one a core if env_name is slow to step, else 1. For a3c, each also learns, "
        "and the default is one a core.",
        low=1, high=256, learning=False, unset="auto")
    env_timeout: float = setting(
        300.0, "Seconds without an answer after which a worker counts as hung.",
        above=0, high=10**6, needs=[_WORKERS], learning=False)
    resume_replay_steps: int = setting(
        10_000, "The longest unfinished episode that a resume rebuilds by replaying its "
        "actions; 0 never replays.", low=0, high=1_000_000,
        needs=[choice("env_backend", "gymnasium")], learning=False)
    screen_size: int = setting(
        84, "Side of Atari's preprocessed frames.", low=36, high=210, needs=[ATARI])
    max_nodes: int | None = setting(
        None, "Room for nodes in a Graph observation; 0 leaves graphs out. Default: twice those of "
        "a first observation, and at least 32.",
        low=0, high=MAX_NODES, needs=[_GRAPH_SPACE], unset="auto")
    max_edges: int | None = setting(
        None, "Room for its edges. Default: likewise, and at least 4 for each node.",
        low=1, high=MAX_EDGES, needs=[GRAPH], unset="auto")

    @property
    def env_workers(self) -> int:
        """Processes that do nothing but step environments."""
        return self.num_workers or 1


@dataclass(frozen=True)
class ComputeSettings:
    """Computing"""

    device: str = setting("auto", "Where to compute: auto, cpu, gpu or gpu:N.", learning=False)
    num_devices: int = setting(
        1, "Share each gradient among the first GPUs, or as many logical CPUs, under "
        "tf.distribute's MirroredStrategy.", low=1, high=64, learning=False, needs=[_SYNCHRONOUS])
    sync_timeout: float = setting(
        120.0, "Seconds that a worker of a TF_CONFIG cluster waits for the others.",
        low=1, high=10**6, learning=False, needs=[_CLUSTER])
    xla: bool | None = setting(
        None, "Compile with XLA. Default: all but convolutions on a CPU, which it slows. "
        "--noxla also stops acting through LiteRT.",
        learning=False, unset="auto")
    bfloat16: bool = setting(
        True, "Convolve in bfloat16 while training, on a processor that has it. Weights, losses "
        "and exports stay float32.", learning=False, needs=[IMAGES, _BUILT_IN_ENCODER])
    threads: int | None = setting(
        None, "Threads of TensorFlow and of Atari's emulator or EnvPool. Default: all usable cores "
        "for those two or a large network, else 1.",
        low=1, high=1024, learning=False, unset="auto")
    profile: bool = setting(
        False, "Report where the time went: environment, acting, update, logging.", learning=False)
    debug: bool = setting(
        False, "Run eagerly with numeric checks, on the same random numbers.", learning=False)


# fmt: on


class Origin(NamedTuple):
    """The run that a new one builds on, and how."""

    run: str
    checkpoint: str
    skill: str | None
    is_progressive: bool  # it is frozen beside a new column, and not copied
    normalize_rewards: bool  # the new run's, since values carry over only in the same units


@dataclass(frozen=True)
class BaseSettings(ComputeSettings, EnvSettings, RunSettings):
    """What every algorithm takes, and what the loop asks of any."""

    is_offline = False  # it learns from recorded steps, and plays only to be evaluated
    whole_episodes = False  # each rollout begins new episodes, and lasts the time limit

    @property
    def discount(self) -> float:
        """0 where each action is paid for at once, as a bandit's is."""
        return 0.0

    @property
    def has_keras_schedule(self) -> bool:
        return False

    @property
    def plays_against_itself(self) -> bool:
        """Whether it trains by self-play, and so is evaluated against random play."""
        return False

    @property
    def learns_from_reward(self) -> bool:
        """Whether the environment's return says how well it has learned."""
        return True

    @property
    def learns_from_regret(self) -> bool:
        """Whether it is told what a bandit's arms are truly worth."""
        return False

    @property
    def max_cost(self) -> float | None:
        """The `cost_limit`, of an algorithm that takes one."""
        return None

    @property
    def origin(self) -> Origin | None:
        return None

    @property
    def network_settings(self) -> NetworkSettings:
        """Those of its network. The groups that it lacks are at their defaults."""
        names = {field.name for field in dataclasses.fields(NetworkSettings)}
        return NetworkSettings(**{name: x for name, x in vars(self).items() if name in names})

    @property
    def rollout_size(self) -> int:
        """The steps that one update takes from the budget."""
        return self.num_steps * self.num_processes

    @property
    def total_updates(self) -> int:
        return -(-self.max_timesteps // self.rollout_size)
