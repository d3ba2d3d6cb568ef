"""How long a training will take, said once."""

import time
from collections.abc import Callable

# Steps differ severalfold with their documents' lengths, so a few quick ones say little.
_LEAST_STEPS, _LEAST_SECONDS = 4, 20


class Estimate:
    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._first: tuple[float, int] | None = None
        self._is_given = False

    def after_step(self, steps_left: int) -> str | None:
        """The time left in words, the one time that it is known. The first step warms up."""
        now = self._clock()
        start, left_at_start = self._first = self._first or (now, steps_left)
        steps, seconds = left_at_start - steps_left, now - start
        if self._is_given or steps < _LEAST_STEPS or seconds < _LEAST_SECONDS:
            return None
        self._is_given, left = True, seconds / steps * steps_left
        if left < 90:
            return None
        return f"{left / 60:.0f} minutes" if left < 5400 else f"{left / 3600:.1f} hours"
