"""Chooses the command, and turns its outcome into output and an exit status."""

import contextlib
import gc
import json
import os
import signal
import sys
import traceback
from collections.abc import Container, Sequence
from typing import NoReturn

from tf_agents_lite import __version__
from tf_agents_lite.algorithms.registry import ALGORITHMS, find_algorithm
from tf_agents_lite.backend import runtime
from tf_agents_lite.cli import flags, reports
from tf_agents_lite.cli.commands import COMMANDS
from tf_agents_lite.config.fields import Field, Given, Rules, fields_of
from tf_agents_lite.errors import InputError, RunError, keeps_flags, listed, say, suggest
from tf_agents_lite.experiment import planning
from tf_agents_lite.training.signals import Signals

CONFIG = Field("config", str, True, None, Rules("A YAML file with the same keys as these flags."))
MOST_USED = (
    "algo",
    "env_name",
    "env_kwargs",
    "max_timesteps",
    "save_dir",
    "resume",
    "seed",
    "config",
    "learning_rate",
    "gamma",
    "hidden_sizes",
    "memory",
)
JSON = Field("json", bool, False, False, Rules("Print the result as one JSON object."))


def main() -> NoReturn:
    runtime.claim_process()
    status = run(sys.argv[1:])
    if status == 0:
        gc.freeze()  # spares the interpreter a second of tidying up after TensorFlow
        sys.exit(0)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(OSError):
            stream.flush()
    os._exit(status)  # all is saved and closed; do not wait for a compiled call that was abandoned


def run(arguments: Sequence[str]) -> int:
    token = keeps_flags.set(True)
    try:
        # Only results go to stdout, whatever an environment prints.
        with Signals() as signals, signals.allowed(), runtime.redirected(1, 2):
            output = _dispatch(list(arguments))
        with contextlib.suppress(BrokenPipeError):
            print(output, flush=True)
    except KeyboardInterrupt as interrupt:
        _explain("Interrupted.", interrupt)
        return getattr(interrupt, "exit_status", 128 + signal.SIGINT)
    except InputError as error:
        say(f"Error: {error}")
        return 2
    except (RunError, OSError) as error:
        _explain(f"Error: {error}", error)
        return 1
    except Exception:
        traceback.print_exc()
        return 1
    finally:
        keeps_flags.reset(token)
    return 0


def _dispatch(arguments: list[str]) -> str:
    if "--version" in arguments:
        return f"tf_agents_lite {__version__}"
    is_help = bool({"-h", "--help", "--helpfull", "--helpshort"} & set(arguments))
    arguments = [argument for argument in arguments if argument not in ("-h", "--help")]
    command = "train"
    if arguments and not arguments[0].startswith("-"):
        command = arguments.pop(0)
    elif named := [
        word for word in flags.parse(arguments, _all_fields(), True)[1] if word in COMMANDS
    ]:
        command = named[0]
        arguments.remove(command)
    if command not in COMMANDS:
        hint = suggest(command, COMMANDS) or f" The commands are {', '.join(COMMANDS)}."
        raise InputError(f"Unknown command {command!r}.{hint}")
    titled = _flag_groups(command, arguments)
    fields = {field.name: field for group in titled.values() for field in group}
    if is_help:
        if COMMANDS[command].trains:
            first = {"The most used flags": [fields[name] for name in MOST_USED]}
            titled = first if "--helpshort" in arguments else first | titled
        return _usage(command) + flags.help_text(titled)
    _check_command_of_flags(command, arguments, fields)
    values, rest = flags.parse(arguments, fields)
    chosen = COMMANDS[command]
    if len(rest) < chosen.runs.start:
        raise InputError(f"{command} needs a run's folder: {reports.program()} {command} RUN")
    if len(rest) not in chosen.runs:
        stray = rest[chosen.runs[-1]]
        raise InputError(f"Unexpected argument {stray!r}. Flags look like --name=value.")
    as_json = JSON.parse(Given(values.pop("json", False)))
    result = chosen.action(*rest, **values)
    return json.dumps(result, default=str) if as_json else chosen.report(result)


def _all_fields() -> dict[str, Field]:
    classes = [*filter(None, (entry.settings for entry in COMMANDS.values())), *ALGORITHMS.values()]
    fields = {name: field for kind in classes for name, field in fields_of(kind).items()}
    return fields | {"config": CONFIG, "json": JSON}


def _flag_groups(command: str, arguments: Sequence[str]) -> dict[str, list[Field]]:
    settings = COMMANDS[command].settings
    own = flags.groups([settings]) | {"Output": [JSON]} if settings else {}
    if not COMMANDS[command].trains:
        return own
    # The user's own algorithm may bring flags of its own.
    early, _ = flags.parse(arguments, _all_fields(), known_only=True)
    algo = planning.peek(planning.gather(early), "algo")
    classes = [*ALGORITHMS.values(), find_algorithm(algo)]
    return own | {"Files": [CONFIG]} | flags.groups(classes)


def _check_command_of_flags(command: str, arguments: Sequence[str], own: Container[str]) -> None:
    for name in (word[2:].partition("=")[0] for word in arguments if word.startswith("--")):
        if name not in own and name in _all_fields():
            owners = [
                other
                for other in COMMANDS
                if any(name == f.name for group in _flag_groups(other, []).values() for f in group)
            ]
            raise InputError(f"--{name} is a flag of {listed(owners)}, not of {command}.")


def _usage(command: str) -> str:
    name = reports.program()
    lines = [f"Usage: {name} [COMMAND] [RUN] --flag=value ...", ""]
    lines += [f"  {word:<9}{entry.job}" for word, entry in COMMANDS.items()]
    lines += ["", f"Example: {name} {COMMANDS[command].example}"]
    if COMMANDS[command].trains:
        lines += ["Defaults [in brackets] give way to the algorithm's, a preset's, then --config."]
        lines += ["--helpshort shows only the most used flags."]
    return "\n".join(lines) + "\n"


def _explain(message: str, error: BaseException) -> None:
    with contextlib.suppress(OSError):
        say("\n".join([message, *getattr(error, "__notes__", ())]))
