"""From raw fingertip readings to one tared force, and whether it can be believed."""

import math
import statistics
from collections import deque
from collections.abc import Sequence
from itertools import islice

Forces = tuple[tuple[float, ...], ...]
Zero = list[list[float]]

FINE_N = 0.08
_LEAST_NOISE_N = 0.05
_TREND = 0.2


class Sensor:
    """Which axis and sign is the squeeze differs between grippers, and is often not documented.

    Friction cannot exceed the squeeze, so the squeeze is the axis that has lately read highest.
    Choosing it from earlier readings keeps noise from looking like a force.
    """

    def __init__(self) -> None:
        self.zero_n: Zero | None = None
        self.noise_n = 0.2
        self.span = self.enough(FINE_N)  # of readings, for a steady figure
        self._trends_n: list[list[float]] = []
        self._recent_n: deque[float] = deque(maxlen=80)  # newest first
        self._last: Forces = ()
        self._repeats, self._frozen_after = 0, 0

    def tare(self, readings: Sequence[Forces]) -> None:
        """From readings with nothing between the fingers."""
        axes = [list(zip(*finger, strict=True)) for finger in zip(*readings, strict=True)]
        self.restore([[statistics.fmean(axis) for axis in finger] for finger in axes], noise_of(readings))

    def restore(self, zero_n: Zero, noise_n: float) -> None:
        self.zero_n, self._trends_n = zero_n, [[0.0] * len(finger) for finger in zero_n]
        self.noise_n = max(_LEAST_NOISE_N, noise_n)
        self.span = self.enough(FINE_N)
        # A live sensor repeats itself the less, the noisier it is. A silent one cannot be judged so.
        self._frozen_after = 25 if noise_n > 0.08 else 100 if noise_n > _LEAST_NOISE_N else 0

    def read(self, forces_n: Forces) -> float:
        """The mean over the fingers. NaN if any axis is."""
        assert self.zero_n is not None
        if len(forces_n) != len(self.zero_n):  # tared on another gripper, before a restart
            return math.nan
        total_n = 0.0
        for raw, zero, trend in zip(forces_n, self.zero_n, self._trends_n, strict=True):
            if not math.isfinite(sum(raw)):
                return math.nan
            strongest_n, force_n = -1.0, 0.0
            for axis, trend_n in enumerate(trend):
                tared_n = raw[axis] - zero[axis]
                if abs(trend_n) > strongest_n:
                    strongest_n, force_n = abs(trend_n), tared_n if trend_n >= 0 else -tared_n
                trend[axis] += _TREND * (tared_n - trend_n)
            total_n += force_n
        self._repeats = self._repeats + 1 if forces_n == self._last else 0
        self._last = forces_n
        return total_n / len(forces_n)

    @property
    def frozen(self) -> bool:
        return 0 < self._frozen_after <= self._repeats

    @property
    def repeating(self) -> bool:
        """Whether it may have frozen just now."""
        return self._frozen_after > 0 and self._repeats >= 2

    @property
    def error_n(self) -> float:
        """Of a steady figure."""
        return self.noise_n / math.sqrt(self.span)

    def add(self, force_n: float) -> None:
        self._recent_n.appendleft(force_n)

    def forget(self, keep: int = 0) -> None:
        """All but the newest readings are of another width, or from before a fault."""
        while len(self._recent_n) > keep:
            self._recent_n.pop()

    def enough(self, error_n: float) -> int:
        """How many readings average the noise down to about `error_n`."""
        return min(20, max(3, round((self.noise_n / error_n) ** 2)))

    def has(self, count: int) -> bool:
        return len(self._recent_n) >= count

    def peak_n(self) -> float:
        """The steady figure, as the highest single reading is mostly noise; unless one stands far out."""
        newest_n, steady_n = self.mean_n(1), self.mean_n()
        return newest_n if newest_n > steady_n + 5 * self.noise_n else steady_n

    def mean_n(self, count: int = 0) -> float:
        count = min(count or self.span, len(self._recent_n))
        return sum(islice(self._recent_n, count)) / (count or 1)


def noise_of(readings: Sequence[Forces]) -> float:
    """Of the mean over the fingers, on each one's noisiest axis."""
    variances = []
    for finger in zip(*readings, strict=True):
        axes = [(axis, sum(axis) / len(axis)) for axis in zip(*finger, strict=True)]
        variances.append(max(sum((x - mean) ** 2 for x in axis) / (len(axis) - 1) for axis, mean in axes))
    return float(sum(variances) ** 0.5 / len(variances))
