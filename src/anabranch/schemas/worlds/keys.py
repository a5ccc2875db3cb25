"""Keys and doors in sequence, with long waits between and one reward at the end."""

from typing import Any, Literal

import gymnasium
import numpy as np
from gymnasium.spaces import Box, Discrete

from anabranch.errors import require

MOVES = np.array([[-1, 0], [1, 0], [0, -1], [0, 1]])
SIDE, TILE = 3, 4
COLOURS = np.array([[230, 60, 60], [70, 110, 255], [240, 210, 40], [190, 70, 220]], np.uint8)
WHITE, APPLE = np.array([[255, 255, 255], [60, 180, 70]], np.uint8)
KEY, DOOR, SPOT, FULL = (
    np.array([int(bit) for bit in bits], np.uint8).reshape(TILE, TILE, 1)
    for bits in ("1100111111010000", "1111100110011001", "0000011001100000", "1" * 16)
)


class KeysAndDoors(gymnasium.Env):
    """The agent is moved through rooms on a clock: a key, a wait, its door, a wait, the next key.

    Stepping on a key or a door takes or opens it, if all before it are done, and then the agent
    shows its colour for one step. Apples in the waiting rooms do nothing. With `hidden`, nothing
    else shows what is done.
    """

    def __init__(
        self,
        keys: int = 4,
        observation: Literal["vector", "pixels"] = "vector",
        wait: int = 12,
        stay: int = 14,
        hidden: bool = False,
    ) -> None:
        require(1 <= keys <= len(COLOURS), f"keys must be from 1 to {len(COLOURS)}")
        require(observation in ("vector", "pixels"), "observation is vector or pixels")
        require(wait >= 0 and stay > 0, "wait cannot be negative, and stay must be positive")
        self.events = [f"{thing} {i + 1}" for i in range(keys) for thing in ("key", "door")]
        self._pixels, self._wait, self._stay, self._hidden = (
            observation == "pixels",
            wait,
            stay,
            hidden,
        )
        self.action_space = Discrete(len(MOVES))
        self.observation_space = (
            Box(0, 255, ((SIDE + 1) * TILE, SIDE * TILE, 3), np.uint8)
            if self._pixels
            else Box(-SIDE, 2 * keys, (3 + 2 * keys,), np.int8)
        )

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        self._time, self._done, self._shown = 0, 0, -1
        self._enter()
        return self._observe(), {}

    def _enter(self) -> None:
        self._agent, self._thing = np.transpose(
            np.divmod(self.np_random.permutation(SIDE**2)[:2], SIDE)
        )
        stage, moment = divmod(self._time, self._stay + self._wait)
        self._room, self._is_there = stage if moment < self._stay else -1, True

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        self._time, self._shown = self._time + 1, -1
        self._agent = np.minimum(np.maximum(self._agent + MOVES[action], 0), SIDE - 1)
        if self._time % (self._stay + self._wait) in (0, self._stay):
            self._enter()
        elif (
            self._is_there and self._room in (-1, self._done) and (self._agent == self._thing).all()
        ):
            self._is_there, self._shown = False, self._room
            self._done += self._room >= 0
        is_won = self._done == len(self.events)
        is_over = self._time >= len(self.events) * (self._stay + self._wait) - self._wait - 1
        info = {"is_success": is_won, "happened": self.events[self._shown :][: self._shown >= 0]}
        return self._observe(), float(is_won), is_won, is_over and not is_won, info

    def _observe(self) -> np.ndarray:
        lit = [self._shown] * (self._shown >= 0) if self._hidden else range(self._done)
        if not self._pixels:
            flags = [i in lit for i in range(len(self.events))]
            return np.array(
                [*(self._thing - self._agent) * self._is_there, self._room + 1, *flags], np.int8
            )
        tiles = np.zeros((SIDE + 1, SIDE, TILE, TILE, 3), np.uint8)
        if self._is_there:
            shape, colour = (DOOR if self._room % 2 else KEY), COLOURS[self._room // 2]
            tiles[*self._thing] = SPOT * APPLE if self._room < 0 else shape * colour
        tiles[*self._agent] = SPOT * WHITE
        if self._shown >= 0:
            tiles[*self._agent] = (FULL if self._shown % 2 else FULL - SPOT) * COLOURS[
                self._shown // 2
            ]
        image = tiles.swapaxes(1, 2).reshape(-1, SIDE * TILE, 3)
        for i in [] if self._hidden else lit:
            image[-1, i] = COLOURS[i // 2]
        return image
