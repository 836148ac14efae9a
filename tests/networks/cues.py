"""Ways to show one bit that are easy to misread."""

import numpy as np
from gymnasium import spaces

PRICES = spaces.Box(-np.inf, np.inf, (4, 8, 3))
BOARD = spaces.Box(0, 65536, (5, 5), np.int64)
PIXELS = spaces.Box(0, 255, (6, 6, 1), np.float32)


def prices(secret):
    return np.broadcast_to(np.float32([100, 1e6, 0.02 * secret - 0.01]), PRICES.shape)


def board(secret):
    cells = np.full(BOARD.shape, 2)
    cells[0, 0] = 32 + 32 * secret
    return cells


def pixels(secret):
    image = np.zeros(PIXELS.shape, np.float32)
    image[:3] = secret
    return image
