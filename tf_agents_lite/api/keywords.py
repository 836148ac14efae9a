"""Messages are written with flags. For a caller in Python, errors name keywords instead."""

import contextlib
import re
import shlex
from collections.abc import Iterator

from tf_agents_lite.algorithms.registry import ALGORITHMS
from tf_agents_lite.backend import import_guard
from tf_agents_lite.config.fields import fields_of
from tf_agents_lite.errors import InputError, RunError, keeps_flags

_FLAG = re.compile(r"""(?<![^\s(])--([a-z_]+)(?:=('[^']*'|\S*[^\s,.)]))?""")


@contextlib.contextmanager
def keyword_errors() -> Iterator[None]:
    """Decorates the public functions. Whatever they import, it is no file of a run."""
    try:
        with import_guard.guarded():
            yield
    except BaseException as error:
        if not keeps_flags.get():
            if isinstance(error, InputError | RunError):
                error.args = (as_keywords(str(error)),)
            if hasattr(error, "__notes__"):
                error.__notes__ = list(map(as_keywords, error.__notes__))
        raise


def as_keywords(text: str) -> str:
    """`--resume` becomes `resume=True`, and `--algo=ppo` becomes `algo="ppo"`."""
    fields = (field for kind in ALGORITHMS.values() for field in fields_of(kind).values())
    switches = {field.name for field in fields if field.kind is bool}

    def keyword(flag: re.Match[str]) -> str:
        name, value = flag.groups()
        if value is not None:
            value = shlex.split(value)[0] if re.fullmatch("'.*'", value) else value
            return f"{name}={value}" if re.fullmatch(r"[\d.]+", value) else f'{name}="{value}"'
        if name in switches:
            return f"{name}=True"
        return f"{name[2:]}=False" if name.removeprefix("no") in switches else name

    return _FLAG.sub(keyword, text)
