"""absl flags, made from the declarations of the settings."""

import dataclasses
import inspect
import itertools
import shutil
import textwrap
from collections.abc import Iterable, Iterator, Mapping, Sequence

from absl import flags

from tf_agents_lite.config.fields import Field, fields_of
from tf_agents_lite.errors import InputError, suggest

# Given bare, these write to a default place in the run's folder.
_OPTIONAL_VALUE = ("--record", "--record_observations", "--trace")


def parse(
    arguments: Sequence[str], fields: Mapping[str, Field], known_only: bool = False
) -> tuple[dict[str, object], list[str]]:
    """Return the flags that are present, still untyped, and the other arguments."""
    values = flags.FlagValues()
    for name, field in fields.items():
        if field.kind is bool:
            parser = flags.ArgumentParser[str]()  # lets --xla=auto through, for the field to judge
            values[name] = flags.Flag(parser, None, name, None, field.info.help, boolean=True)
        else:
            flags.DEFINE_string(name, None, field.info.help, flag_values=values)
    try:
        rest = values(["main", *_with_default_values(arguments)], known_only)[1:]
    except flags.UnrecognizedFlagError as error:
        hint = suggest(f"--{error.flagname.replace('-', '_')}", [f"--{name}" for name in fields])
        raise InputError(f"Unknown flag --{error.flagname}.{hint or ' See --help.'}") from None
    except (flags.Error, ValueError) as error:  # absl raises the latter for --noflag=value
        raise InputError(f"{str(error).rstrip('.')}.") from None
    return {name: values[name].value for name in fields if values[name].present}, rest


def groups(classes: Iterable[type]) -> dict[str, list[Field]]:
    """The fields of settings classes, under the title of the class that declares each."""
    found: dict[str, list[Field]] = {}
    for kind in classes:
        fields = fields_of(kind)
        owners = [x for x in reversed(kind.__mro__) if dataclasses.is_dataclass(x)]
        last = {name: owner for owner in owners for name in inspect.get_annotations(owner)}
        for owner in owners:
            if own := [field for name, field in fields.items() if last[name] is owner]:
                found.setdefault(str(owner.__doc__), own)
    return found


def explain(field: Field) -> str:
    choices = f" One of: {', '.join(field.info.choices)}." if field.info.choices else ""
    return field.info.help + choices


def shown(value: object) -> str:
    """Write a value as its flag takes it."""
    if isinstance(value, tuple):
        return ",".join(map(str, value))
    if isinstance(value, bool):
        return str(value).lower()
    return "" if value in (None, {}) else str(value)


def help_text(titled: Mapping[str, Sequence[Field]], values: Mapping[str, str]) -> str:
    """`values` are shown in place of the declared defaults."""
    width, lines = max(60, min(shutil.get_terminal_size((100, 24)).columns, 110)), []
    for title, fields in titled.items():
        lines += ["", f"{title}:"]
        for field in (field for field in fields if not field.info.recorded):
            value = values.get(field.name, shown(field.default)).removeprefix(", ")
            flag = f"  --{'[no]' if field.kind is bool else ''}{field.name}".ljust(24)
            text = explain(field) + (f" [{value}]" if value else "")
            lines += textwrap.wrap(
                text, width, initial_indent=f"{flag} ", subsequent_indent=" " * 25
            )
    return "\n".join(lines)


def _with_default_values(arguments: Sequence[str]) -> Iterator[str]:
    for word, following in itertools.pairwise([*arguments, ""]):
        has_file = following.lower().endswith((".mp4", ".gif", ".npz"))
        yield f"{word}=true" if word in _OPTIONAL_VALUE and not has_file else word
