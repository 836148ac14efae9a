"""A player of Connect Four that looks a few moves ahead, for `--opponent`."""

import functools
import itertools

import numpy as np

ROWS, COLUMNS = 6, 7
# A player's marks are the bits of a number, column by column, with a spare bit above each.
HEIGHT = ROWS + 1
RANDOM = np.random.default_rng(0)


def has_four(marks: int) -> bool:
    pairs = ((marks & marks >> step, step) for step in (1, HEIGHT - 1, HEIGHT, HEIGHT + 1))
    return any(pair & pair >> 2 * step for pair, step in pairs)


def move_values(own: int, other: int, depth: int) -> dict[int, int]:
    """By column: above 0 for a win within `depth` moves, below for a loss, and more if sooner."""
    values = {}
    for column in range(COLUMNS):
        height = ((own | other) >> column * HEIGHT & 2**ROWS - 1).bit_count()
        if height < ROWS:
            after = own | 1 << column * HEIGHT + height
            if has_four(after):
                values[column] = depth
            else:
                replies = move_values(other, after, depth - 1) if depth > 1 else {}
                values[column] = -max(replies.values(), default=0)
    return values


def minimax(observation: dict[str, np.ndarray], depth: int) -> int:
    """One of the best moves, drawn at random. A move by either player counts towards `depth`."""
    marks = [0, 0]
    for row, column, side in itertools.product(range(ROWS), range(COLUMNS), range(2)):
        if observation["observation"][row, column, side]:
            marks[side] |= 1 << column * HEIGHT + ROWS - 1 - row
    values = move_values(*marks, depth)
    return int(RANDOM.choice([k for k, value in values.items() if value == max(values.values())]))


depth_2 = functools.partial(minimax, depth=2)
depth_4 = functools.partial(minimax, depth=4)
