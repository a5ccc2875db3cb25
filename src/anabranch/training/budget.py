"""A budget for work that has several phases."""

import math
import time
from collections.abc import Iterator
from numbers import Integral, Real

from anabranch.errors import require

DEFAULT_SECONDS = 60.0


class Budget:
    """With a count of steps it never consults the clock, so that a seed fixes the result."""

    def __init__(
        self,
        seconds: float | None,
        steps: int | None,
        started: float | None = None,
        default: float = DEFAULT_SECONDS,
    ) -> None:
        require(seconds is None or steps is None, "give seconds or steps, not both")
        require(
            seconds is None or (isinstance(seconds, Real) and 0 < seconds < math.inf),
            f"seconds must be a positive number, not {seconds!r}",
        )
        require(
            steps is None or (isinstance(steps, Integral) and steps >= 0),
            f"steps must be a whole number, not {steps!r}",
        )
        self.steps = steps
        # The rest is for the answer and for exiting.
        self._deadline = (started or time.monotonic()) + 0.97 * (seconds or default) - 0.7

    @property
    def seconds_left(self) -> float:
        return self._deadline - time.monotonic()

    def phase(self, share: float, rounds: int, *, most: float = math.inf) -> Iterator[float]:
        """Yields the share done, for `rounds` rounds or for that share of the time that is left.

        There is always one round, and never more than `most`.
        """
        if self.steps is not None:
            yield from (i / max(rounds, 1) for i in range(max(rounds, 1)))
            return
        start, span, count, done = time.monotonic(), max(share * self.seconds_left, 1e-9), 0, 0.0
        while done < 1:
            yield done
            count += 1
            done = max((time.monotonic() - start) / span, count / most)
            # Another round like the others must fit.
            if done * (count + 1) > count + 1e-9:
                return
