"""One forecast: three quantiles of force, known at a few horizons and interpolated between."""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

from softgrip.errors import InputError, require_between

MAX_AHEAD_S = 60.0
QUANTILES = (0.05, 0.5, 0.95)
# The last one leaves room for the samples that have come since the step.
KNOTS_S = (0.0, 0.15, 0.4, 0.8, 1.5, 2.5, 4.0, 6.5, 10.0, 16.0, 25.0, 40.0, 61.0)

_OFFSET_S = 0.3
_LOG_KNOTS = [math.log(knot_s + _OFFSET_S) for knot_s in KNOTS_S]


def horizons(ahead_s: Sequence[float]) -> list[float]:
    """The horizons that a user asked for, checked; or the default ones."""
    if len(ahead_s) > 64:
        raise InputError("ask for at most 64 horizons")
    return [require_between("a horizon in s", s, 0, MAX_AHEAD_S) for s in ahead_s or (1.0, 3.0, 8.0)]


class Outlook(NamedTuple):
    time_s: float
    level_n: float
    log_ratios: list[list[float]]  # for each knot: low, median and high

    def at(self, time_s: float) -> tuple[float, float, float]:
        """Low, median and high, in newtons."""
        x = math.log(time_s - self.time_s + _OFFSET_S)
        i = bisect.bisect(_LOG_KNOTS, x, 1, len(KNOTS_S) - 1)
        share = (x - _LOG_KNOTS[i - 1]) / (_LOG_KNOTS[i] - _LOG_KNOTS[i - 1])
        (a, b, c), (d, e, f), level_n = self.log_ratios[i - 1], self.log_ratios[i], self.level_n
        return (
            level_n * math.exp(a + share * (d - a)),
            level_n * math.exp(b + share * (e - b)),
            level_n * math.exp(c + share * (f - c)),
        )

    def time_to(self, floor_n: float, now_s: float) -> float | None:
        """Until the median falls below `floor_n`, if it does within the horizon."""
        wanted, medians = math.log(floor_n / self.level_n), [row[1] for row in self.log_ratios]
        i = next((i for i, median in enumerate(medians) if median < wanted), None)
        if not i:
            return None if i is None else 0.0
        share = (wanted - medians[i - 1]) / (medians[i] - medians[i - 1])
        x = _LOG_KNOTS[i - 1] + share * (_LOG_KNOTS[i] - _LOG_KNOTS[i - 1])
        ahead_s = max(0.0, self.time_s + math.exp(x) - _OFFSET_S - now_s)
        return ahead_s if ahead_s <= MAX_AHEAD_S else None
