"""Finds, in what the fingers felt, fruit that has turned softer and a sensor or camera that has drifted.

Each robot's latest picks are compared with its own earlier ones, so robots need not agree with each
other. Every figure is a logarithm, so a shift is a ratio.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

RECENT = 180  # picks
LEAST_REFERENCE, REFERENCE = 300, 2000
_LEAST_RECENT = 60
_BATCH = 40  # fruit of one bush are alike, so the noise is taken from the means of runs of picks
_OUTLIER_SD = 3.0
# A shift counts once it is beyond both what a day's weather does, and this many standard errors.
_FRUIT_SHIFT, _SENSOR_SHIFT, _SIZE_SHIFT = 0.105, 0.125, 0.04
_FRUIT_Z, _ROBOT_Z = 3.5, 4.5


class Reference(NamedTuple):
    """What is normal for one robot."""

    mean: float
    sd: float
    variance: float  # the mean of n picks in a row varies by this / n
    picks: int

    @classmethod
    def of(cls, values: Floats) -> Self | None:
        if len(values) < LEAST_REFERENCE:
            return None
        middle = float(np.median(values))
        sd = max(1e-3, 1.4826 * float(np.median(np.abs(values - middle))))
        values = values.clip(middle - _OUTLIER_SD * sd, middle + _OUTLIER_SD * sd)
        means = values[: len(values) // _BATCH * _BATCH].reshape(-1, _BATCH).mean(axis=1)
        return cls(float(values.mean()), sd, max(sd**2, _BATCH * float(means.var(ddof=1))), len(values))


class Series(NamedTuple):
    """One robot's latest values, none of which is in its reference."""

    reference: Reference
    time_s: Floats
    values: Floats


class Shift(NamedTuple):
    size: float
    variance: float
    picks: int

    def exceeds(self, size: float, z: float) -> bool:
        return self.picks >= _LEAST_RECENT and abs(self.size) > max(size, z * math.sqrt(self.variance))


class Drift(NamedTuple):
    kind: str  # softer, sensor or camera
    robot_id: str  # empty for the fruit
    change: float  # -0.15 is a fall of 15 %
    picks: int


def log_stiffness(stiffness_n_mm: Floats, diameter_mm: Floats) -> Floats:
    """Without the part that size explains: by Hertz, the slope at one force goes as its cube root."""
    return np.log(stiffness_n_mm / np.cbrt(diameter_mm))


def stiffness_drift(robots: Mapping[str, Series]) -> list[Drift]:
    """Of robots that pick one cultivar. What they all feel is the fruit; what one feels is that robot."""
    if not robots:
        return []
    since_s = np.sort(np.concatenate([each.time_s for each in robots.values()]))[-RECENT:][0]
    latest = {name: _shift(each, since_s) for name, each in robots.items()}
    fruit = _pooled(list(latest.values()))
    if fruit.size < 0 and fruit.exceeds(_FRUIT_SHIFT, _FRUIT_Z):
        most = min(latest, key=lambda name: latest[name].size * latest[name].picks)
        others = _pooled([shift for name, shift in latest.items() if name != most])
        if not others.picks or others.size < -_FRUIT_SHIFT * 2 / 3:
            return [Drift("softer", "", math.expm1(fruit.size), fruit.picks)]
    found = []
    for name, series in robots.items():
        if (own := _shift(series)).exceeds(_SENSOR_SHIFT, _ROBOT_Z):
            span = series.time_s.min(), series.time_s.max()
            others = _pooled([_shift(each, *span) for other, each in robots.items() if other != name])
            apart = Shift(own.size - others.size, own.variance + others.variance, own.picks)
            # A sensor that reads too stiff hides soft fruit, so that counts even with nobody to compare.
            alone = not others.picks and own.size > 0
            if alone or (
                others.picks and apart.size * own.size > 0 and apart.exceeds(_SENSOR_SHIFT, _ROBOT_Z)
            ):
                found.append(Drift("sensor", name, math.expm1(own.size), own.picks))
    return found


def size_drift(robots: Mapping[str, Series]) -> list[Drift]:
    """The values are of the camera's size over the size between the fingers, which no fruit changes."""
    shifts = {name: _shift(series) for name, series in robots.items()}
    return [
        Drift("camera", name, math.expm1(shift.size), shift.picks)
        for name, shift in shifts.items()
        if shift.exceeds(_SIZE_SHIFT, _ROBOT_Z)
    ]


def _shift(series: Series, since_s: float = -math.inf, until_s: float = math.inf) -> Shift:
    reference, values = (
        series.reference,
        series.values[(series.time_s >= since_s) & (series.time_s <= until_s)],
    )
    if not len(values):
        return Shift(0, 0, 0)
    middle, reach = np.median(values), _OUTLIER_SD * reference.sd
    size = float(values.clip(middle - reach, middle + reach).mean()) - reference.mean
    return Shift(size, reference.variance * (1 / len(values) + 1 / reference.picks), len(values))


def _pooled(shifts: list[Shift]) -> Shift:
    if not (picks := sum(shift.picks for shift in shifts)):
        return Shift(0, 0, 0)
    size = sum(shift.size * shift.picks for shift in shifts) / picks
    return Shift(size, sum(shift.variance * shift.picks**2 for shift in shifts) / picks**2, picks)
