"""The commands."""

from collections.abc import Callable
from typing import Any, NamedTuple

from tf_agents_lite.api.certify import certify
from tf_agents_lite.api.compare import compare
from tf_agents_lite.api.evaluate import evaluate
from tf_agents_lite.api.export import export
from tf_agents_lite.api.record import record
from tf_agents_lite.api.train import train
from tf_agents_lite.cli import reports
from tf_agents_lite.config.commands import (
    CertifySettings,
    CompareSettings,
    EvalSettings,
    ExportSettings,
    RecordSettings,
)


class Command(NamedTuple):
    job: str
    example: str
    action: Callable[..., Any]
    report: Callable[[Any], str]
    settings: Any = None  # the class of its flags; those of `train` depend on the algorithm
    runs: range = range(1)  # how many folders it takes


_ONE = range(1, 2)

COMMANDS = {
    "train": Command(
        "train a policy, or continue a run with --resume (the default command)",
        "--algo=a2c --env_name=CartPole-v1",
        train,
        reports.training_report,
    ),
    "eval": Command(
        "play the policy of the run in the folder RUN",
        "eval logs/my_run --num_episodes=20",
        evaluate,
        reports.evaluation_report,
        EvalSettings,
        _ONE,
    ),
    "export": Command(
        "write the policy of RUN as SavedModel or LiteRT",
        "export logs/my_run --output=policy.tflite",
        export,
        reports.export_report,
        ExportSettings,
        _ONE,
    ),
    "compare": Command(
        "tabulate and draw the learning curves of runs, or of folders of runs",
        "compare logs/a2c_seeds logs/ppo_seeds --output=comparison.png",
        compare,
        reports.comparison_report,
        CompareSettings,
        range(1, 2**31),
    ),
    "certify": Command(
        "find which actions of the DQN in RUN no small change of the observation can alter",
        "certify logs/my_run --epsilon=0.01",
        certify,
        reports.certification_report,
        CertifySettings,
        _ONE,
    ),
    "record": Command(
        "write demonstrations for --algo=bc, from the policy of RUN or from a module:function",
        "record logs/my_run --num_episodes=20 --output=demonstrations.npz",
        record,
        reports.recording_report,
        RecordSettings,
        _ONE,
    ),
    "list": Command(
        "show algorithms, presets and built-in environments", "list", reports.catalogue, str
    ),
}
