"""The two ways a command can fail, and how the user is told things."""

import difflib
import sys
from collections.abc import Iterable, Mapping
from contextvars import ContextVar

from tqdm import tqdm

OTHER_LIBRARIES = {  # their names for our settings
    "env": "env_name",
    "env_id": "env_name",
    "lr": "learning_rate",
    "n_envs": "num_processes",
    "num_envs": "num_processes",
    "total_timesteps": "max_timesteps",
    "batch_size": "num_minibatches",
    "buffer_size": "replay_size",
    "learning_starts": "warmup_steps",
    "target_update_interval": "target_interval",
    "net_arch": "hidden_sizes",
}

# True on the command line, and in workers, whose parent words their errors.
keeps_flags = ContextVar("keeps_flags", default=False)


class InputError(ValueError):
    """The request cannot be carried out as given. The command line exits with 2."""


class RunError(RuntimeError):
    """Something failed once work had begun. The command line exits with 1."""


def suggest(word: str, known: Iterable[str]) -> str:
    """Return ' Did you mean X?' for the closest of `known`, or nothing."""
    by_lowercase = {name.lower(): name for name in known}
    name = word.lstrip("-")
    ours = word.replace(name, OTHER_LIBRARIES.get(name, name))
    close = difflib.get_close_matches(ours.lower(), by_lowercase, n=1)
    return f" Did you mean {by_lowercase[close[0]]}?" if close else ""


def missing_extra(feature: str, extra: str) -> InputError:
    return InputError(
        f"{feature} needs the '{extra}' extra. Install tf_agents_lite again with it, as in: "
        f'pip install ".[{extra}]"'
    )


def refuse_obstacles(what: str, obstacles: Mapping[str, object]) -> None:
    """`obstacles` maps each thing that `what` needs to whether it is missing."""
    for needed, is_missing in obstacles.items():
        if is_missing:
            raise InputError(f"{what} cannot apply: it needs {needed}.")


def counted(number: int, noun: str) -> str:
    return f"1 {noun}" if number == 1 else f"{number:,} {noun}s"


def decimals(value: float, least: int = 2) -> str:
    """Write `value` with `least` decimals, or with three digits if those would hide it."""
    return f"{value:.3g}" if 0 < abs(value) < 10 ** (1 - least) else f"{value:z,.{least}f}"


def listed(words: Iterable[object]) -> str:
    *most, last = map(str, words)
    return f"{', '.join(most)} and {last}" if most else last


def say(text: str) -> None:
    """Write a line to stderr without breaking a progress bar."""
    tqdm.write(text, file=sys.stderr)


def notice(text: str) -> None:
    """Tell the user of something that does not stop the command."""
    say(f"Note: {text}")
