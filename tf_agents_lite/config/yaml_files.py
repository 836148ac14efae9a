"""YAML as people save it, read as they meant it.

PyYAML follows YAML 1.1, where `1e-4` is text, `010` is 8 and a repeated key silently wins,
so only its parser is used and the values are built here.
"""

import functools
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from tf_agents_lite.config.text_files import read_text
from tf_agents_lite.errors import InputError

MAX_BYTES = 256 * 1024
MAX_SAVED_BYTES = 16 * 2**20  # of a run's own file, whose env_kwargs may hold arrays
MAX_DEPTH = 16
MAX_VALUES = 20_000  # that aliases add

_DIGITS = r"[0-9]+(?:_[0-9]+)*"
NUMBER = re.compile(rf"[-+]?(?:{_DIGITS}\.?(?:{_DIGITS})?|\.{_DIGITS})(?:[eE][-+]?[0-9]{{1,4}})?")
_WORDS = {"": None, "~": None, "null": None, ".inf": np.inf, "-.inf": -np.inf, ".nan": np.nan}
_WORDS |= dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)
_TYPED_KEY = re.compile(rf"{NUMBER.pattern}|true|false|null|-?\.inf")  # `on` and `no` are names
_SPACES = {"\t": "    ", "\xa0": " "}
_QUOTED_OR_ODD_SPACE = re.compile(r"""("(?:\\.|[^"\\\n])*"?|'[^'\n]*')|[\t\xa0]""")
_TOO_DEEP = f"nested more than {MAX_DEPTH} deep"
_SCALAR_TAGS = (":str", ":int", ":float", ":bool", ":timestamp")
_DECIMAL_COMMA = re.compile(r"[-+]?\d+,\d+")


class Given(NamedTuple):
    """A setting's value, and where it came from."""

    value: Any
    where: str = ""  # its file and line, to begin a message with
    is_inherited: bool = False  # the user did not ask for it, so it is dropped if it cannot apply
    source: str = "given"  # as config.yaml and --help name it


def parse(text: str, source: str = "") -> Any:
    """Return the value of the YAML `text`. Error messages begin with `source`."""
    root = _compose(text, source)
    return None if root is None else _Builder(source).value(root)


def read_settings(path: Path, is_saved: bool = False) -> dict[str, Given]:
    """Return each key's value and place. Top-level scalars stay text, for their field to type.

    Args:
        path: the file.
        is_saved: a run wrote it, so it may be larger than a user's own.
    """
    source = f"{path}, "
    root = _compose(read_text(path, MAX_SAVED_BYTES if is_saved else MAX_BYTES), source)
    if root is None or root.tag.endswith(":null"):
        return {}
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{_place(source, root)}expected lines of the form 'name: value'.")
    builder = _Builder(source)
    settings = {}
    for key, node in builder.pairs(root, None):
        is_text = isinstance(node, yaml.ScalarNode) and node.tag.endswith(_SCALAR_TAGS)
        value = node.value if is_text else builder.value(node)
        settings[str(key)] = Given(value, _place(source, node), source="config file")
    return settings


def dump(values: Mapping[str, object], comments: Mapping[str, str] | None = None) -> str:
    """Return YAML that `read_settings` reads back as `values`, with `comments` on some of them."""
    text = _written(values, flow=None)
    if comments:
        text = "".join(_commented(line, comments) for line in text.splitlines(keepends=True))
    if len(text.encode()) > MAX_SAVED_BYTES:
        raise InputError("env_kwargs is too large for config.yaml. Pass env=lambda: ... instead.")
    return text


def one_line(values: Mapping[str, object]) -> str:
    """Return `values` as a flag takes them."""
    return _written(values, flow=True).strip()


def plain_data(value: object, depth: int = 0) -> Any:
    """Return `value` as the lists, mappings and scalars that a config file can hold."""
    if depth > MAX_DEPTH:
        raise ValueError(f"is {_TOO_DEEP}.")
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {_hashable(plain_data(k)): plain_data(v, depth + 1) for k, v in value.items()}
    if isinstance(value, list | tuple):
        return [plain_data(item, depth + 1) for item in value]
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, float) and np.isnan(value):
        return np.nan  # always this one object, so that lists and dicts that hold it are equal
    if value is None or type(value) in (str, int, float, bool):
        return value
    kind = type(value).__name__
    raise ValueError(f"a {kind} cannot be kept in config.yaml. Pass env=lambda: ... instead.")


def unquoted(value: object) -> Any:
    """Return plain data with its quoted numbers as numbers."""
    if isinstance(value, Mapping):
        return {key: unquoted(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(unquoted, value))
    return _typed(value) if isinstance(value, str) and NUMBER.fullmatch(value) else value


def _commented(line: str, comments: Mapping[str, str]) -> str:
    """A quoted value may go on in the next line, so it gets no comment."""
    name, _, value = line.partition(":")
    if name not in comments or "'" in value or '"' in value:
        return line
    return f"{line.rstrip():<40} # {' '.join(comments[name].split())}\n"


@functools.lru_cache(4)  # a command reads a run's settings several times
def _compose(text: str, source: str) -> yaml.Node | None:
    # Tabs and no-break spaces become spaces, except inside quotes.
    text = _QUOTED_OR_ODD_SPACE.sub(lambda match: match[1] or _SPACES[match[0]], text)
    try:
        return yaml.compose(text, _Loader)
    except yaml.MarkedYAMLError as error:
        in_block = "block" in (error.context or "block")  # else point at what was left open
        mark = error.problem_mark if in_block else error.context_mark or error.problem_mark
        hint = " Check its indentation." if "<block end>" in (error.problem or "") else ""
        line = f"line {mark.line + 1}: " if mark and source else ""
        raise InputError(f"{source}{line}not valid YAML ({error.problem}).{hint}") from None
    except yaml.YAMLError as error:
        raise InputError(f"{source}not valid YAML ({str(error).splitlines()[0]}).") from None


class _Loader(yaml.SafeLoader):
    def parse_node(self, block: bool = False, indentless_sequence: bool = False) -> yaml.Event:
        if len(self.marks) > MAX_DEPTH:  # one for each open collection; composing them recurses
            raise yaml.MarkedYAMLError(None, None, _TOO_DEEP, self.marks[-1])
        return super().parse_node(block, indentless_sequence)


def _place(source: str, node: yaml.Node) -> str:
    return f"{source}line {node.start_mark.line + 1}: " if source else ""


class _Builder:
    def __init__(self, source: str) -> None:
        self.source = source
        self.repeats = 0
        self.seen: set[int] = set()

    def refuse(self, node: yaml.Node, problem: str) -> InputError:
        return InputError(f"{_place(self.source, node)}{problem}")

    def value(self, node: Any, depth: int = 0) -> object:
        self.repeats += id(node) in self.seen
        self.seen.add(id(node))
        if self.repeats > MAX_VALUES or depth > MAX_DEPTH:
            limits = f"{MAX_VALUES:,} values or {MAX_DEPTH} levels"
            raise self.refuse(node, f"more than {limits}, with aliases expanded.")
        if not node.tag.endswith((*_SCALAR_TAGS, ":null", ":seq", ":map")):
            raise self.refuse(node, "tags and merge keys are not supported. Write plain values.")
        if isinstance(node, yaml.SequenceNode):
            return [self.value(item, depth + 1) for item in node.value]
        if isinstance(node, yaml.MappingNode):
            return {key: self.value(item, depth + 1) for key, item in self.pairs(node, depth)}
        if node.style is None and _DECIMAL_COMMA.fullmatch(node.value):
            raise self.refuse(node, f"{node.value} has a comma. Write 0.5, or [1, 2] for a list.")
        return node.value if node.style else _typed(node.value)

    def key(self, node: yaml.Node, depth: int | None) -> object:
        if depth is not None and isinstance(node, yaml.SequenceNode):
            return _hashable(self.value(node, depth + 1))
        if not isinstance(node, yaml.ScalarNode):
            raise self.refuse(node, "a key must be a name.")
        if depth is None:
            return node.value.strip().lower()
        is_text = node.style or not _TYPED_KEY.fullmatch(node.value)
        return node.value if is_text else _typed(node.value)

    def pairs(
        self, node: yaml.MappingNode, depth: int | None
    ) -> Iterator[tuple[object, yaml.Node]]:
        """With no `depth`, the keys are names of settings."""
        seen = set()
        for key_node, item in node.value:
            key = self.key(key_node, depth)
            if key in seen:
                raise self.refuse(key_node, f"{key} is given twice. Keep one.")
            is_bare = item.value == "" and not item.style
            if node.flow_style and NUMBER.fullmatch(str(key)) and is_bare:
                raise self.refuse(key_node, f"a stray {key}: write 0.5 rather than 0,5.")
            seen.add(key)
            yield key, item


def _hashable(key: object) -> object:
    """A key with its lists as tuples."""
    if isinstance(key, dict):
        raise InputError("A mapping cannot be part of a key.")
    return tuple(map(_hashable, key)) if isinstance(key, list) else key


def _typed(text: str) -> object:
    if len(text) < 100 and NUMBER.fullmatch(text):
        return float(text) if re.search("[.eE]", text) else int(text)
    return _WORDS.get(text.lower(), text)


class _Dumper(yaml.SafeDumper):
    def serialize(self, node: Any) -> None:
        node.flow_style = bool(self.default_flow_style)  # else a line for each, even for scalars
        super().serialize(node)

    def represent_text(self, text: str) -> yaml.ScalarNode:
        needs_quotes = _typed(text) != text or not text.isprintable() or re.search("[,'\"]", text)
        return self.represent_scalar("tag:yaml.org,2002:str", text, '"' if needs_quotes else None)


_Dumper.add_representer(str, _Dumper.represent_text)


def _written(values: Mapping[str, object], flow: bool | None) -> str:
    style: dict[str, Any] = {"sort_keys": False, "default_flow_style": flow, "width": MAX_BYTES}
    return yaml.dump(plain_data(values), Dumper=_Dumper, allow_unicode=True, **style)
