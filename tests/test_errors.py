import pytest

from tf_agents_lite.errors import decimals


@pytest.mark.parametrize(
    ("value", "text"),
    [(1234.5, "1,234.50"), (-0.0, "0.00"), (5.2e-7, "5.2e-07"), (-0.0123, "-0.0123")],
)
def test_a_small_score_is_not_printed_as_zero(value, text):
    assert decimals(value) == text
