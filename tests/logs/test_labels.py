from decimal import Decimal

import numpy as np
import pytest

from tf_agents_lite.logs.labels import Labels

PRICES = [4.99, 9.9, 15.0]


@pytest.mark.parametrize("names", [PRICES, ["4.99", "9.90", "15.00"], np.float32(PRICES).tolist()])
def test_a_number_matches_any_spelling_of_it(names):
    for values in (PRICES, np.float32(PRICES), np.float32(PRICES).tolist()):
        assert [Labels(names).find(value) for value in values] == [0, 1, 2]
    assert Labels(names).find(Decimal("9.900")) == 1 and Labels(names).find(9.91) is None


def test_texts_stay_apart():
    labels = Labels(["1.1", "1.10", "007", 2**60])
    values = ["1.10", "1.1", "7", 7, "1.100", 2**60 + 1]
    assert [labels.find(value) for value in values] == [1, 0, None, 2, None, None]
