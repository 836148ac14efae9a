"""The settings of the commands that read a run."""

from dataclasses import dataclass

from tf_agents_lite.config.fields import setting
from tf_agents_lite.config.logs import EpisodeSettings, LogSettings
from tf_agents_lite.config.settings import MAX_EDGES, MAX_NODES, MAX_SEED

# fmt: off


@dataclass(frozen=True)
class PolicySettings:
    """Which policy"""

    checkpoint: str = setting("final", "final (the latest), best, or the step of a checkpoint.")
    column: int | None = setting(
        None, "Which column of a progressive network, from 0. Default: the newest, or the "
        "one trained on env_name.", low=0, unset="auto")
    skill: int | None = setting(
        None, "Which of a DIAYN run's skills to follow. Without it, eval plays them all.", low=0)
    encoder: str | None = setting(
        None, "module:Name of the run's own encoder, if it has layers that Keras does not.")


@dataclass(frozen=True)
class ActingSettings(PolicySettings):
    """Acting"""

    stochastic: bool | None = setting(
        None, "Sample actions instead of taking the most likely. Default: whichever the run found "
        "to play better.", unset="auto")


@dataclass(frozen=True)
class PlaySettings(PolicySettings):
    """Playing"""

    num_episodes: int | None = setting(
        None, "Default: 100; 10 on Atari, 2,000 on the built-in meta tasks, 1 when watching; "
        "each times the run's episodes_per_trial.",
        low=1, high=10**6, unset="auto")
    seed: int = setting(
        0, "Decides the episodes, which are never those of training.", low=0, high=MAX_SEED)
    env_name: str | None = setting(None, "Play another environment, or name the module again.")
    env_kwargs: dict[str, object] = setting(
        {}, "Arguments of the environment, laid over the run's own if the id is the same.")
    max_episode_steps: int | None = setting(
        None, "Truncate episodes at this length. Default: as in training.", low=1, high=2**31 - 1)
    max_nodes: int | None = setting(
        None, "The most nodes that a Graph may have. Default: as in training, or more if needed.",
        low=1, high=MAX_NODES, unset="auto")
    max_edges: int | None = setting(
        None, "The same for its edges.", low=1, high=MAX_EDGES, unset="auto")
    device: str = setting("auto", "Where to compute: auto, cpu, gpu or gpu:N.")

    @property
    def is_watched(self) -> bool:
        """Whether the play is shown or recorded, which takes a single copy of the environment."""
        return False

    def episodes(self, usual_trials: int, episodes_per_trial: int) -> int:
        return self.num_episodes or episodes_per_trial * (1 if self.is_watched else usual_trials)


@dataclass(frozen=True)
class EvalSettings(EpisodeSettings, LogSettings, ActingSettings, PlaySettings):
    """Evaluating"""

    opponent: str | None = setting(
        None, "With several agents, who has the other seats: random, another run's folder, a "
        "function as module:name, or self. Default: random after self_play, else self.",
        unset="auto", callable=True)
    log_info: tuple[str, ...] = setting(
        (), "Keys of the environment's info whose numbers are reported too, such as cost.")
    baselines: bool = setting(True, "On a bandit, also play the classical rules.")
    plot: str | None = setting(
        None, "Where to draw a bandit's regret, a meta policy's adaptation, or a DIAYN run's "
        "skills (.png, .pdf or .svg). Default: in the run's eval/ folder.")
    plot_memory: str | None = setting(
        None, "Draw the memory's first two principal components to this file, coloured by the "
        "true task.")
    trace: str | None = setting(None, "Save every step to this .npz file.")
    record: str | None = setting(None, "Save a video to this .mp4 or .gif file.")
    record_observations: str | None = setting(
        None, "Save the images that the network is given to this .mp4 or .gif file.")
    render: bool = setting(False, "Show the episodes in a window.")

    @property
    def is_watched(self) -> bool:
        return bool(self.render or self.record or self.record_observations)


@dataclass(frozen=True)
class CertifySettings(PlaySettings):
    """Certifying"""

    epsilon: float | None = setting(
        None, "The largest change to each number of a Box observation, in its own units. Required.",
        low=0, high=1e30)


@dataclass(frozen=True)
class RecordSettings(ActingSettings, PlaySettings):
    """Recording demonstrations"""

    output: str | None = setting(None, "The new .npz file. Required.")
    screen_size: int | None = setting(
        None, "For a function on Atari: the side of its frames. Default: 84.", low=36, high=210)


@dataclass(frozen=True)
class ExportSettings(ActingSettings):
    """Exporting"""

    format: str | None = setting(
        None, "What to write. Default: litert, keras or onnx if output ends in .tflite, .keras or "
        ".onnx, else saved_model.",
        choices=("saved_model", "litert", "keras", "onnx"), unset="auto")
    output: str | None = setting(
        None, "A new folder (saved_model) or file. Default: in the run's folder.")


@dataclass(frozen=True)
class CompareSettings:
    """Comparing"""

    output: str | None = setting(
        None, "Draw the curves to this new .png, .pdf or .svg file, with their numbers as CSV.")
    x_axis: str = setting("steps", "What curves run along.", choices=("steps", "seconds"))
    metric: str = setting(
        "return", "A column of episodes.csv, a key of log_info, or a TensorBoard tag.")
    threshold: float | None = setting(
        None, "Report when runs first reach this. Default: the environment's reward threshold.")


@dataclass(frozen=True)
class TuneSettings:
    """Tuning"""

    trials: int = setting(
        20, "How many settings to try in all. A larger number extends a finished study.",
        low=1, high=10_000)
    search: str | None = setting(
        None, "A YAML file of the settings to try. Default: those that the algorithm declares.")
    prune: bool = setting(True, "Stop a trial early if it is behind the median of those before.")
    parallel_trials: int | None = setting(
        None, "Runs at a time, each in a process. Default: one a core, as memory allows.",
        low=1, high=256, unset="auto")
    confirmation_seeds: int = setting(
        5, "Fresh seeds on which the best settings must beat the defaults, to be kept.",
        low=0, high=100)
    num_episodes: int | None = setting(
        None, "Episodes on which each final policy is scored. Default: as for eval.",
        low=1, high=10**6, unset="auto")
