"""Numbers distinct rows in the order in which they arrive."""

import numpy as np
from jaxtyping import Int
from numba import njit

from anabranch.arrays import States, power_of_two


@njit(cache=True, nogil=True)
def find_or_add(table: np.ndarray, rows: np.ndarray, count: int, row: np.ndarray) -> int:
    """The number of the row in an open-addressed table; a new one is stored as number `count`."""
    mixed = np.uint64(0)
    for value in row:
        mixed = (mixed ^ np.uint64(np.uint32(value))) * np.uint64(0x9E3779B97F4A7C15)
        mixed ^= mixed >> np.uint64(29)
    place = np.int64(mixed >> np.uint64(32)) & (len(table) - 1)
    while table[place] >= 0:
        column = 0
        while column < len(row) and rows[table[place], column] == row[column]:
            column += 1
        if column == len(row):
            return table[place]
        place = (place + 1) & (len(table) - 1)
    table[place] = count
    for column in range(len(row)):
        rows[count, column] = row[column]
    return count


@njit(cache=True, nogil=True)
def _add(table: np.ndarray, rows: np.ndarray, count: int, new: np.ndarray, out: np.ndarray) -> int:
    for i in range(len(new)):
        out[i] = find_or_add(table, rows, count, new[i])
        count += out[i] == count
    return count


class StateIndex:
    def __init__(self, width: int) -> None:
        self.count = 0
        self.rows = np.empty((0, width), np.int32)
        self.table = np.full(1, -1, np.int32)

    @property
    def states(self) -> States:
        return self.rows[: self.count]

    def reserve(self, extra: int) -> None:
        if self.count + extra > len(self.rows):
            old, capacity = self.states, power_of_two(self.count + extra)
            self.rows = np.empty((capacity, old.shape[1]), np.int32)
            self.table = np.full(2 * capacity, -1, np.int32)
            self.count = 0
            if len(old):
                self.add(old)

    def add(self, states: States) -> Int[np.ndarray, " n"]:
        self.reserve(len(states))
        numbers = np.empty(len(states), np.int32)
        rows = np.require(states, np.int32, ["C", "W"])
        self.count = _add(self.table, self.rows, self.count, rows, numbers)
        return numbers

    def unseen(self, states: States) -> States:
        """The distinct states that it lacks, without adding them."""
        self.reserve(len(states))
        count = self.count
        self.add(states)
        new, self.count = self.rows[count : self.count].copy(), count
        # The newest entries lie at the ends of their probe sequences, so they can simply go.
        self.table[self.table >= count] = -1
        return new
