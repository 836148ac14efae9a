"""When two spellings name the same arm, category or column."""

import re
import unicodedata


def label(value: object) -> str:
    """The text by which an arm or a category is known: 3, 3.0 and " 3" are one, as are True and
    "TRUE"."""
    text = unicodedata.normalize("NFC", str(value)).strip()
    if text.lower() in ("true", "false"):
        return text.lower()
    return re.sub(r"^(-?\d+)[.,]0{1,2}$", r"\1", text)


def column_key(name: object) -> str:
    """A column's name, without regard to letter case or to what separates its words."""
    return re.sub(r"[\s_-]+", " ", label(name)).strip().casefold()
