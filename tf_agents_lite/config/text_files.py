"""Reads the text files that users edit and save again."""

import io
from pathlib import Path

import chardet

from tf_agents_lite.errors import InputError

# One code page for each script: a few accented words cannot tell the Latin ones apart.
_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32"),
    *("cp1252", "cp1251", "cp1253", "cp1255", "cp1256", "cp932", "cp949", "gb18030"),
]


def read_text(path: Path, max_bytes: int) -> str:
    """Return the text of a file in Unicode or a Windows code page, with LF line ends.

    Args:
        path: the file.
        max_bytes: the largest size to accept. No more than this is ever read.
    """
    try:
        with path.open("rb") as file:
            data = file.read(max_bytes + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from None
    if len(data) > max_bytes:
        raise InputError(f"{path} is larger than such a file may be ({max_bytes // 1024:,} KiB).")
    return decoded(data, path)


def decoded(data: bytes, path: Path) -> str:
    """The text of a file's bytes, as `read_text` gives it."""
    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) or 1)
    try:
        text = io.TextIOWrapper(io.BytesIO(data), found["encoding"] or "utf-8").read()
        return text.rstrip("\x1a")  # an old end-of-file mark
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in a known encoding. Save it as UTF-8.") from None
