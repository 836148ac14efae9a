"""The finite-horizon Gittins index of a Bernoulli arm with a Beta prior."""

import functools

import numpy as np

MAX_PULLS = 500  # the table grows with the cube of this


@functools.lru_cache(2)
def gittins_indices(prior: tuple[float, float], pulls: int) -> list[np.ndarray]:
    """Return `table[left - 1][wins, losses]`, for an arm with `left` pulls remaining.

    The index is the highest price per pull at which it still pays to pull once, with the option
    of going on. That gain is worked out backwards for a grid of prices, and its zero interpolated.
    """
    a, b = prior
    spread = np.sqrt(a * b / (a + b + 1)) / (a + b)
    near = np.clip(a / (a + b) + spread * np.linspace(-3, 5, 32), 0, 1)
    grid = np.concatenate([np.linspace(0, 1, 49), near]).astype(np.float32)
    prices = np.unique(grid.round(5))
    wins, losses = np.indices((pulls, pulls), np.float32)
    means = ((a + wins) / (a + b + wins + losses))[..., None]
    worth = np.zeros((pulls + 1, pulls + 1, len(prices)), np.float32)
    table = []
    for side in range(pulls, 0, -1):
        index = np.zeros((side, side), np.float32)
        for won in range(side):  # row by row: only wins + losses < side can occur
            mean, after_loss = means[won, : side - won], worth[won, 1 : side - won + 1]
            gain = mean * (1 + worth[won + 1, : side - won] - after_loss) + after_loss - prices
            last = np.clip((gain > 0).sum(1) - 1, 0, len(prices) - 2)
            rows = np.arange(len(last))
            above, below = gain[rows, last], gain[rows, last + 1]
            offset = np.diff(prices)[last] * above / (above - below)
            index[won, : side - won] = prices[last] + offset
            np.maximum(gain, 0, out=worth[won, : side - won])
        table.append(index)
    return table
