"""Fonts for the users' own text in a figure."""

import functools

from anyascii import anyascii
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, findfont, fontManager, get_font
from matplotlib.text import Text


def make_legible(figure: Figure) -> None:
    for label in figure.findobj(Text):
        _make_legible(label)


def _make_legible(label: Text) -> None:
    """Draw letters that the label's font lacks in an installed font, or else in Latin ones."""
    families = label.get_fontfamily()
    for letter in sorted(x for x in set(label.get_text()) if not x.isascii()):
        if family := _family_with(letter):
            families = [*families, family] if family not in families else families
        else:
            label.set_text(label.get_text().replace(letter, anyascii(letter)))
    label.set_fontfamily(families)


@functools.cache
def _family_with(letter: str) -> str | None:
    # Matplotlib's Last Resort font has a placeholder for every letter.
    names = {x.name for x in fontManager.ttflist if x.weight == 400 and "Last Resort" not in x.name}
    for name in ["DejaVu Sans", *sorted(names)]:
        if get_font(findfont(FontProperties([name]))).get_char_index(ord(letter)):
            return name
    return None
