"""One test, with compression positive and the force tared, and where its hold is."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.ndimage import median_filter

Floats = NDArray[np.float64]

MIN_HOLD_S = 0.9
_MIN_HOLD_ROWS = 8


class Hold(NamedTuple):
    """Loading is the rows before `start`, and unloading those from `stop` on."""

    start: int
    stop: int


@dataclass(frozen=True)
class Recording:
    name: str
    time_s: Floats  # strictly rising
    force_n: Floats
    travel_mm: Floats | None
    tare_n: float  # what was subtracted

    @property
    def samples(self) -> Floats:
        """As the forecaster takes them. Only changes of width matter to it."""
        width_mm = 0 * self.time_s if self.travel_mm is None else -self.travel_mm
        return np.column_stack([self.time_s, self.force_n, width_mm])

    def hold(self) -> Hold | None:
        if self.travel_mm is None:
            hold = _hold_by_force(self.time_s, self.force_n)
        else:
            hold = _hold_by_travel(self.time_s, self.travel_mm)
        if hold is None or hold.stop - hold.start < _MIN_HOLD_ROWS:
            return None
        held_n = self.force_n[hold.start : hold.stop]
        long_enough = self.time_s[hold.stop - 1] - self.time_s[hold.start] >= MIN_HOLD_S
        return hold if long_enough and np.median(held_n) > _noise(held_n) else None

    def depth_mm(self, hold: Hold) -> float | None:
        """How far the fruit is pressed in during the hold."""
        if self.travel_mm is None:
            return None
        held_mm = float(np.median(self.travel_mm[hold.start : hold.stop]))
        travel_mm, force_n = self.travel_mm[: hold.start + 1], self.force_n[: hold.start + 1]
        if held_mm - travel_mm[0] < 0.05 * abs(held_mm):  # the loading was cut away
            return abs(held_mm) or None
        # Contact begins too softly to see. Follow Hertz's law back from the first firm force.
        first, second = (int(np.argmax(force_n >= share * force_n.max())) for share in (0.05, 0.25))
        low, high = np.maximum(force_n[[first, second]], 0) ** (2 / 3)
        contact_mm = travel_mm[0]
        if first and high > low:
            back_mm = (travel_mm[second] - travel_mm[first]) * low / (high - low)
            contact_mm = max(contact_mm, travel_mm[first] - back_mm)
        free_mm = contact_mm - travel_mm[0]
        return float(held_mm - (contact_mm if free_mm > 0.1 * (held_mm - travel_mm[0]) else travel_mm[0]))


def tidy(
    name: str, time_s: Floats, force_n: Floats, travel_mm: Floats | None, tare: bool | None
) -> Recording:
    """With `tare` None, the first force is subtracted if the test starts out of contact."""
    time_s, group, counts = np.unique(time_s, return_inverse=True, return_counts=True)
    force_n = np.bincount(group, force_n) / counts
    if travel_mm is not None:
        travel_mm = np.bincount(group, travel_mm) / counts
        travel_mm *= _first_direction(travel_mm - travel_mm[0], 0.45)
    loading = _loading(force_n, travel_mm)
    if loading is None:
        force_n, offset_n = force_n * (np.sign(np.median(force_n)) or 1), 0.0
    else:
        progress, end = loading
        force_n = force_n * (np.sign(force_n[end] - force_n[0]) or 1)
        resting, early = (max(1, int(np.argmax(progress > share))) for share in (0.002, 0.05))
        offset_n = float(np.median(force_n[:resting]))
        # A probe that starts on a trigger force is already in contact, and climbs at once.
        flat = force_n[early] - offset_n < 0.6 * progress[early] * (force_n[end] - offset_n)
        if not (resting > 2 or flat or offset_n < 0 if tare is None else tare):
            offset_n = 0.0
    return Recording(name, time_s, force_n - offset_n, travel_mm, offset_n)


def _first_direction(change: Floats, share: float) -> float:
    """Not the largest excursion's: a sticky sample can pull harder on leaving than it pushed."""
    return float(np.sign(change[np.argmax(np.abs(change) >= share * np.abs(change).max())])) or 1.0


def _noise(values: Floats) -> float:
    return float(np.median(np.abs(np.diff(values, 2)))) / 1.65 if len(values) > 2 else 0.0


def _loading(force_n: Floats, travel_mm: Floats | None) -> tuple[Floats, int] | None:
    """Progress from 0 to 1, and the row where it gets there; None if the file starts loaded."""
    if travel_mm is None or not np.ptp(travel_mm) > 12 * _noise(travel_mm):
        if abs(force_n[0]) > 0.7 * np.abs(force_n).max():
            return None
        change = (force_n - force_n[0]) * _first_direction(force_n - force_n[0], 0.3)
    else:
        change = travel_mm - travel_mm[0]
    end = int(np.argmax(change >= 0.99 * change.max()))
    # With the loading cut away, the only travel is the unloading, and it ends with no force.
    if not change[end] > 0 or abs(force_n[end]) < 0.2 * abs(force_n[0]):
        return None
    return change / change[end], end


def _hold_by_travel(time_s: Floats, travel_mm: Floats) -> Hold | None:
    """The longest stay at the deepest travel."""
    noise_mm = _noise(travel_mm)
    if not np.ptp(travel_mm) > 12 * noise_mm:
        return Hold(0, len(time_s))
    smooth_mm = median_filter(travel_mm, 5, mode="nearest")
    depth_mm = smooth_mm.max() - travel_mm[0]
    band_mm = max(0.02 * depth_mm, 8 * noise_mm)
    edges = np.flatnonzero(np.diff(smooth_mm >= smooth_mm.max() - band_mm, prepend=0, append=0))
    starts, stops = edges[::2], edges[1::2]
    longest = np.argmax(time_s[stops - 1] - time_s[starts])
    stay = slice(starts[longest], stops[longest])
    # The turn of a slow triangle also lingers near the top, but never stops moving.
    level_mm = np.interp(time_s[[stay.start, stay.stop - 1]].mean(), time_s, smooth_mm)
    near_mm = max(0.001 * depth_mm, 2.5 * noise_mm)
    still = np.flatnonzero(smooth_mm[stay] >= level_mm - near_mm)
    if not still.size or smooth_mm[stay.start + still[-1]] > level_mm + 3 * near_mm:  # still advancing
        return None
    hold = Hold(int(stay.start + still[0]), int(stay.start + still[-1] + 1))
    lasts_s = time_s[hold.stop - 1] - time_s[hold.start]
    return hold if lasts_s > 0.5 * (time_s[stay.stop - 1] - time_s[stay.start]) else None


def _hold_by_force(time_s: Floats, force_n: Floats) -> Hold | None:
    """From the peak to the knee where the fall speeds up again."""
    start = int(np.argmax(force_n))
    gone = np.flatnonzero(force_n[start:] < 0.1 * force_n[start])
    if not gone.size:
        return Hold(start, len(time_s))
    t, f = time_s[start : start + gone[0] + 1], force_n[start : start + gone[0] + 1]
    if len(t) < _MIN_HOLD_ROWS:
        return None
    half = int(np.searchsorted(t, t[[0, -1]].mean()).clip(0, len(t) - 2))
    above_n = f[half:] - np.interp(t[half:], t[[half, -1]], f[[half, -1]])
    knee = half + int(np.argmax(above_n))
    # Unloading straight from the peak has no knee.
    return Hold(start, start + knee + 1) if above_n.max() > 0.15 * force_n[start] else None
