"""Chooses the command, and turns its outcome into output and an exit status."""

import contextlib
import functools
import gc
import json
import os
import signal
import sys
import traceback
from collections.abc import Mapping, Sequence
from typing import NoReturn

from tf_agents_lite import __version__
from tf_agents_lite.algorithms.registry import ALGORITHMS, find_algorithm
from tf_agents_lite.backend import runtime
from tf_agents_lite.cli import flags, reports
from tf_agents_lite.cli.commands import COMMANDS
from tf_agents_lite.config.fields import Field, FieldInfo, Given, declared_by_user, fields_of
from tf_agents_lite.config.layers import peek
from tf_agents_lite.errors import InputError, RunError, keeps_flags, listed, say, suggest
from tf_agents_lite.experiment import planning
from tf_agents_lite.training.signals import Signals

_HELP = {"-h", "--help", "--helpfull", "--helpshort"}
CONFIG = Field("config", str, True, None, FieldInfo("A YAML file whose keys are these flags."))
JSON = Field("json", bool, False, False, FieldInfo("Print the result as one JSON object."))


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
    is_help = bool(_HELP & set(arguments))
    is_full = "--helpfull" in arguments
    arguments = [argument for argument in arguments if argument not in _HELP]
    command = "train"
    if arguments and not arguments[0].startswith("-"):
        command = arguments.pop(0)
    elif named := [x for x in flags.parse(arguments, _fields(*COMMANDS), True)[1] if x in COMMANDS]:
        arguments.remove(command := named[0])
    if command not in COMMANDS:
        hint = suggest(command, COMMANDS) or f" The commands are {', '.join(COMMANDS)}."
        raise InputError(f"Unknown command {command!r}.{hint}")
    chosen, fields = COMMANDS[command], _fields(command)
    if chosen.trains:  # the user's own algorithm may bring flags of its own
        early, _ = flags.parse(arguments, fields, known_only=True)
        fields = fields | fields_of(find_algorithm(peek(planning.gather(early), "algo")))
    elif is_help:
        own = flags.groups([chosen.settings]) | {"Output": [JSON]} if chosen.settings else {}
        return _usage(command) + flags.help_text(own, {})
    for name in (word[2:].partition("=")[0] for word in arguments if word.startswith("--")):
        if name not in fields and (owners := [x for x in COMMANDS if name in _fields(x)]):
            raise InputError(f"--{name} is a flag of {listed(owners)}, not of {command}.")
    values, rest = flags.parse(arguments, fields)
    if is_help:
        return _usage(command) + _training_help(command, values, is_full)
    if len(rest) < chosen.runs.start:
        raise InputError(f"{command} needs a run's folder: {reports.program()} {command} RUN")
    if len(rest) not in chosen.runs:
        stray = rest[chosen.runs[-1]]
        raise InputError(f"Unexpected argument {stray!r}. Flags look like --name=value.")
    as_json = JSON.parse(Given(values.pop("json", False)))
    result = chosen.action(*rest, **values)
    return json.dumps(result, default=str) if as_json else chosen.report(result)


def _training_help(command: str, values: Mapping[str, object], is_full: bool) -> str:
    """List the chosen algorithm's flags, with the values that this very command would give them."""
    own = COMMANDS[command].settings
    others = {"json", *(fields_of(own) if own else ())}
    given = planning.gather({k: v for k, v in values.items() if k not in others})
    settings, sources = planning.first_layers(given).settings, dict[str, str]()
    lines = [
        f"In brackets are {settings.algo}'s defaults, which a preset or a small budget may change.",
        "Add --env_name, and any other flags, to see the values that your command gets.",
    ]
    if settings.env_name:
        try:
            plan = planning.make_plan(given)
            settings, sources = plan.settings, dict(plan.sources)
            lines = ["In brackets are the values that this command gets, and where they come from."]
        except InputError as error:
            lines[1] = f"This command would be refused: {error}"
    titled = flags.groups([type(settings)])
    if not is_full:
        main = [x for group in titled.values() for x in group if x.info.main]
        main += declared_by_user(type(settings))
        titled = {f"The main flags of {settings.algo}": main}
        lines += ["--helpfull shows all of its flags, and --algo=NAME --help another algorithm's."]
    titled = (flags.groups([own]) if own else {}) | titled | {"Files": [CONFIG]}
    notes = {name: f", from {source}" for name, source in sources.items() if source != "given"}
    shown = {name: flags.shown(x) + notes.get(name, "") for name, x in vars(settings).items()}
    return "\n".join(["", *lines, flags.help_text(titled, shown)])


@functools.cache
def _fields(*commands: str) -> dict[str, Field]:
    """The flags that any of `commands` takes, with a built-in algorithm."""
    own = [kind for name in commands if (kind := COMMANDS[name].settings)]
    trains = any(COMMANDS[name].trains for name in commands)
    fields = ({"json": JSON} if own else {}) | ({"config": CONFIG} if trains else {})
    for kind in [*own, *(ALGORITHMS.values() if trains else ())]:
        fields |= fields_of(kind)
    return fields


def _usage(command: str) -> str:
    name = reports.program()
    lines = [f"Usage: {name} [COMMAND] [RUN] --flag=value ...", ""]
    lines += [f"  {word:<9}{entry.job}" for word, entry in COMMANDS.items()]
    lines += ["", f"Example: {name} {COMMANDS[command].example}"]
    return "\n".join(lines) + "\n"


def _explain(message: str, error: BaseException) -> None:
    with contextlib.suppress(OSError):
        say("\n".join([message, *getattr(error, "__notes__", ())]))
