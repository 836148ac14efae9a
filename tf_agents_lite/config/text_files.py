"""Reads the text files that users edit and save again."""

import io
import re
from pathlib import Path

import chardet

from tf_agents_lite.errors import InputError

_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]
_CODE_PAGES = [*(f"cp{page}" for page in (*range(1250, 1258), 932, 949)), "gb18030", "koi8-r"]
_SAMPLE_BYTES = 2**22
_LEAST_CONFIDENCE = 0.02  # chardet's, which is about 0.05 for a few names


def read_text(path: Path, max_bytes: int) -> str:
    """Return the text of a file in Unicode or Windows-1252, with LF line ends.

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


def decoded(data: bytes, path: Path, checks_words: bool = False) -> str:
    """The text of a file's bytes, as `read_text` gives it. If it `checks_words`, it refuses those
    of another code page, which would be garbled."""
    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) or 1)
    if checks_words and found["encoding"] == "Windows-1252":
        _check_words(data, path)
    try:
        text = io.TextIOWrapper(io.BytesIO(data), found["encoding"] or "utf-8").read()
        return text.rstrip("\x1a")  # an old end-of-file mark
    except UnicodeDecodeError:
        raise InputError(f"{path} is not text in a known encoding. Save it as UTF-8.") from None


def _check_words(data: bytes, path: Path) -> None:
    # Among a table's numbers and repeats, chardet would take a lone £ for a Cyrillic letter.
    words = dict.fromkeys(re.findall(rb"[A-Za-z\x80-\xff]{3,}", data[:_SAMPLE_BYTES]))
    sample = b" ".join(word for word in words if not word.isascii()) or b" "
    found = chardet.detect(sample, include_encodings=_CODE_PAGES)
    other = sample.decode(found["encoding"] or "cp1252", "replace")
    if found["confidence"] >= _LEAST_CONFIDENCE and other != sample.decode("cp1252", "replace"):
        raise InputError(f"{path} seems to be in {found['encoding']}. Save it as UTF-8.")
