import numpy as np
import pytest
from matplotlib.text import Text

from tf_agents_lite.analysis import plots
from tf_agents_lite.runs import fonts


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("ending", ["png", "pdf", "svg"])
def test_names_in_any_alphabet_are_drawn_without_a_warning(tmp_path, ending):
    band = dict.fromkeys(("x", "iqm", "low", "high", "runs"), np.arange(1.0, 3.0))
    bands = {"実験": band, "Москва 🙂": band, "_a$b^$": band}
    table = plots.draw_comparison(bands, tmp_path / f"c.{ending}", "学習", "steps", "return")
    assert "実験" in table.read_text(encoding="utf-8")


def test_only_letters_that_no_font_has_are_transliterated(monkeypatch):
    only = [font for font in fonts.fontManager.ttflist if font.name == "DejaVu Sans"]
    monkeypatch.setattr(fonts.fontManager, "ttflist", only)
    monkeypatch.setattr(fonts, "_family_with", fonts._family_with.__wrapped__)
    label = Text(text="Москва さくら")
    fonts._make_legible(label)
    assert label.get_text() == "Москва sakura"


@pytest.mark.draws_curves
def test_the_curve_of_a_zero_sum_game_is_the_first_seat_s(tmp_path):
    rows = [f"{step},0,5,0.1,1,1,-1\n" for step in (5, 10)]
    log = tmp_path / "episodes.csv"
    log.write_text("step,return,length,seconds,episodes,return_x,return_o\n" + "".join(rows))
    plots.draw_learning_curves(log, tmp_path / "curves.png", "game")
    assert (tmp_path / "curves.csv").read_text().split() == ["step,return_x,length", "7.5,1,5"]
