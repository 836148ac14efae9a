"""The commands."""

from collections.abc import Callable
from typing import NamedTuple

import tf_agents_lite as tal
from tf_agents_lite.cli import reports, scores
from tf_agents_lite.config import commands


class Command(NamedTuple):
    """What a command does, and how its result is printed."""

    job: str
    example: str
    action: Callable[..., object]
    report: Callable[..., str]  # of what `action` returned
    settings: type | None = None  # the class of its own flags
    runs: range = range(1, 2)  # how many folders it takes
    trains: bool = False  # it takes the settings of a run, which depend on the algorithm


_NO_RUNS = range(1)

# fmt: off
COMMANDS = {
    "train": Command(
        "train a policy, or continue a run with --resume (the default command)",
        "--algo=a2c --env_name=CartPole-v1", tal.train, reports.training_report,
        runs=_NO_RUNS, trains=True),
    "tune": Command(
        "search for better settings, and write them to best.yaml",
        "tune --env_name=Acrobot-v1 --max_timesteps=50_000 --trials=20 --save_dir=logs/study",
        tal.tune, reports.tuning_report, commands.TuneSettings, runs=_NO_RUNS, trains=True),
    "eval": Command(
        "play the policy of the run in the folder RUN", "eval logs/my_run --num_episodes=20",
        tal.evaluate, scores.evaluation_report, commands.EvalSettings),
    "export": Command(
        "write the policy of RUN as Keras, SavedModel, LiteRT or ONNX",
        "export logs/my_run --output=policy.tflite",
        tal.export, reports.export_report, commands.ExportSettings),
    "compare": Command(
        "tabulate and draw the learning curves of runs, or of folders of runs",
        "compare logs/a2c_seeds logs/ppo_seeds --output=comparison.png",
        tal.compare, reports.comparison_report, commands.CompareSettings, runs=range(1, 2**31)),
    "certify": Command(
        "find which actions of the DQN in RUN no small change of the observation can alter",
        "certify logs/my_run --epsilon=0.01",
        tal.certify, scores.certification_report, commands.CertifySettings),
    "record": Command(
        "write demonstrations, from the policy of RUN or from a module:function",
        "record logs/my_run --num_episodes=20 --output=demonstrations.npz",
        tal.record, reports.recording_report, commands.RecordSettings),
    "list": Command(
        "show algorithms, presets and built-in environments", "list",
        reports.catalogue, str, runs=_NO_RUNS),
}
