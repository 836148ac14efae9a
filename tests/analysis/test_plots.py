import numpy as np
import pytest
from matplotlib.text import Text

from tf_agents_lite.analysis import plots


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("ending", ["png", "pdf", "svg"])
def test_names_in_any_alphabet_are_drawn_without_a_warning(tmp_path, ending):
    band = dict.fromkeys(("x", "iqm", "low", "high", "runs"), np.arange(1.0, 3.0))
    bands = {"実験": band, "Москва 🙂": band, "_a$b^$": band}
    table = plots.draw_comparison(bands, tmp_path / f"c.{ending}", "学習", "steps", "return")
    assert "実験" in table.read_text(encoding="utf-8")


def test_only_letters_that_no_font_has_are_transliterated(monkeypatch):
    fonts = [font for font in plots.fontManager.ttflist if font.name == "DejaVu Sans"]
    monkeypatch.setattr(plots.fontManager, "ttflist", fonts)
    monkeypatch.setattr(plots, "_family_with", plots._family_with.__wrapped__)
    label = Text(text="Москва さくら")
    plots._make_legible(label)
    assert label.get_text() == "Москва sakura"
