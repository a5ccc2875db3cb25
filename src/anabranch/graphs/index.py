"""Numbers distinct rows in the order in which they arrive."""

import numpy as np
from jaxtyping import Int
from numba import njit

from anabranch.arrays import States, power_of_two


@njit(cache=True, nogil=True)
def _place(table: np.ndarray, rows: np.ndarray, row: np.ndarray) -> np.int64:
    """Where an open-addressed table holds the row's number, or else has room for it."""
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
            break
        place = (place + 1) & (len(table) - 1)
    return place


@njit(cache=True, nogil=True)
def find_or_add(table: np.ndarray, rows: np.ndarray, count: int, row: np.ndarray) -> int:
    """The number of the row; a new one is stored as number `count`."""
    place = _place(table, rows, row)
    if table[place] < 0:
        table[place] = count
        for column in range(len(row)):
            rows[count, column] = row[column]
    return table[place]


@njit(cache=True, nogil=True)
def _find(table: np.ndarray, rows: np.ndarray, wanted: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(wanted)):
        out[i] = table[_place(table, rows, wanted[i])]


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

    def find(self, states: States) -> Int[np.ndarray, " n"]:
        """The number of each state, or -1."""
        numbers = np.empty(len(states), np.int32)
        _find(self.table, self.rows, np.require(states, np.int32, ["C", "W"]), numbers)
        return numbers
