"""Where a test's holds are, and which of them show relaxation and nothing else."""

from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.signal import find_peaks

from softgrip.formats.curves.falls import first_fall, least_change_n
from softgrip.formats.curves.recording import Floats, Recording, despiked, noise, resolution

MIN_HOLD_S = 0.9
_MIN_HOLD_ROWS = 8
_BREAK_SHARE = 0.15  # of the force, lost while the probe presses on


class Fault(NamedTuple):
    reason: str
    detail: str


NO_HOLD = Fault("no_hold", f"no hold found: the probe never stays still under load for {MIN_HOLD_S:g} s")


class Hold(NamedTuple):
    start: int
    stop: int
    fault: Fault | None = None  # why it is not fit to be fitted

    @property
    def rows(self) -> slice:
        return slice(self.start, self.stop)


def find_holds(recording: Recording) -> list[Hold]:
    """In order of time. A stay before the loading, or after the probe has drawn back, is no hold."""
    time_s, force_n, travel_mm = recording.time_s, recording.force_n, recording.travel_mm
    stays = _stays_by_force(recording) if travel_mm is None else _stays_by_travel(time_s, travel_mm)
    broke, holds = find_break(recording), list[Hold]()
    for start, stop in stays:
        if stop - start < _MIN_HOLD_ROWS or time_s[stop - 1] - time_s[start] < MIN_HOLD_S:
            continue
        if not np.median(force_n[start:stop]) > max(noise(force_n[start:stop]), 0.01 * force_n.max()):
            continue
        fault = _fault(time_s[start:stop], force_n[start:stop])
        if broke is not None and broke < start + _MIN_HOLD_ROWS:
            if travel_mm is None or start < broke:  # what follows the peak is the collapse
                continue
            fault = broken(recording, broke)
        if travel_mm is not None and np.ptp(travel_mm) > 12 * noise(travel_mm):
            relaxes = not fault and np.median(force_n[start:stop]) < 0.98 * np.median(force_n[:5])
            waiting = not start and not relaxes and travel_mm.max() > travel_mm[:stop].max()
            drawn_back_mm = travel_mm[holds[-1].start if holds else 0 : stop].max() - travel_mm[start]
            if waiting or drawn_back_mm > 0.02 * np.ptp(travel_mm):
                continue
        holds.append(Hold(start, stop, fault))
    return holds


def why_no_hold(recording: Recording) -> Fault:
    if (row := find_break(recording)) is None:
        return NO_HOLD
    return Fault(NO_HOLD.reason, f"no hold found: {broken(recording, row).detail}")


def broken(recording: Recording, row: int) -> Fault:
    force_n, time_s = recording.force_n[row], recording.time_s[row] - recording.time_s[0]
    detail = f"the sample gave way at {force_n:.3g} N, {time_s:.3g} s into the test"
    return Fault("broken", f"{detail}; `softgrip hardness extract` measures ruptures")


def find_break(recording: Recording) -> int | None:
    """The row of the force that the sample could not bear, if it gave way while it was being loaded."""
    return first_fall(recording, 0.3 if recording.travel_mm is None else _BREAK_SHARE)


def depth_mm(recording: Recording, hold: Hold) -> float | None:
    """How far the probe has pressed in, from first contact, during the hold."""
    if recording.travel_mm is None:
        return None
    held_mm = float(np.median(recording.travel_mm[hold.rows]))
    travel_mm, force_n = recording.travel_mm[: hold.start + 1], recording.force_n[: hold.start + 1]
    if not hold.start:  # the loading was cut away
        return abs(held_mm) or None
    # Contact begins too softly to see. Follow Hertz's law back from the first firm force.
    first, second = (int(np.argmax(force_n >= share * force_n.max())) for share in (0.05, 0.25))
    low, high = np.maximum(force_n[[first, second]], 0) ** (2 / 3)
    contact_mm = travel_mm[0]
    if first and high > low:
        back_mm = (travel_mm[second] - travel_mm[first]) * low / (high - low)
        contact_mm = max(contact_mm, travel_mm[first] - back_mm)
    free_mm = contact_mm - travel_mm[0]
    if held_mm - travel_mm[0] < 0.05 * abs(held_mm) and force_n[0] > 0.7 * force_n.max():
        return abs(held_mm)  # all but the end of the loading was cut away
    return float(held_mm - (contact_mm if free_mm > 0.1 * (held_mm - travel_mm[0]) else travel_mm[0]))


def _highest(force_n: Floats, near: int) -> int:
    start = max(0, near - 2)
    return start + int(force_n[start : near + 3].argmax())


def _fault(time_s: Floats, force_n: Floats) -> Fault | None:
    """Relaxation falls, and ever more slowly."""
    size = int(np.clip(len(time_s) // 100, 1, 25))
    edges = np.unique(np.geomspace(1, len(time_s) // size + 1, 300).round().astype(int) - 1) * size
    at_s, mean_n = (
        np.add.reduceat(c[: edges[-1]], edges[:-1]) / np.diff(edges) for c in (time_s, despiked(force_n))
    )
    at_s -= time_s[0]
    doubt_n = max(noise(force_n), min(resolution(force_n), 0.05 * force_n.max()) / 3)
    level_n, lowest_n = float(np.median(mean_n)), np.minimum.accumulate(mean_n)
    top = int(np.argmax(mean_n - lowest_n))
    if mean_n[top] - lowest_n[top] > max(6 * doubt_n, 0.02 * level_n, 0.1 * (mean_n[0] - lowest_n[-1])):
        climb = f"the force climbs from {lowest_n[top]:.3g} to {mean_n[top]:.3g} N during the hold"
        return Fault(
            "rising", f"{climb}, which relaxation cannot do; look for drift, swelling or a moving probe"
        )
    # The slopes of the greatest convex curve under these points are their isotonic regression.
    spans_s = np.diff(at_s)
    slopes = isotonic_regression(np.diff(mean_n) / spans_s, weights=spans_s).x
    above_n = mean_n[1:] - mean_n[0] - np.cumsum(slopes * spans_s)
    if above_n.max() > max(6 * doubt_n, 0.04 * level_n):
        when = f"the force falls away {at_s[above_n.argmax() + 1]:.3g} s into the hold"
        return Fault("broken", f"{when}, faster than it was relaxing: the sample broke or slipped")
    part = max(2, len(force_n) // 10)
    fall_n = force_n[:part].mean() - force_n[-part:].mean()
    if fall_n <= max(3 * doubt_n / part**0.5, 0.002 * level_n):
        return Fault("not_relaxing", "the force does not fall during the hold by more than its noise")
    return None


def _stays_by_travel(time_s: Floats, travel_mm: Floats) -> list[tuple[int, int]]:
    noise_mm, range_mm = noise(travel_mm), float(np.ptp(travel_mm))
    if not range_mm > 12 * noise_mm:
        return [(0, len(time_s))]
    smooth_mm, near_mm = despiked(travel_mm), max(0.001 * range_mm, 2.5 * noise_mm)
    count_mm = min(resolution(travel_mm), 0.02 * range_mm)
    around_mm = max(8 * near_mm, 2.5 * count_mm)
    runs = []
    for shift in (0, 0.5):  # a stay on the edge of one bin is in the middle of the other
        edges = np.flatnonzero(
            np.diff(np.floor(smooth_mm / (4 * near_mm) + shift), prepend=np.nan, append=np.nan)
        )
        lasts_s = time_s[edges[1:] - 1] - time_s[edges[:-1]]
        runs += [(lasts_s[i], edges[i], edges[i + 1]) for i in np.flatnonzero(lasts_s >= MIN_HOLD_S / 2)]
    stays, judged = [], np.zeros(len(time_s), bool)
    for _, start, stop in sorted(runs, reverse=True):
        if judged[middle := (start + stop) // 2]:
            continue
        judged[start:stop] = True
        off_mm = smooth_mm - np.median(smooth_mm[start:stop])
        away = np.r_[-1, np.flatnonzero(np.abs(off_mm) > around_mm), len(time_s)]
        before, after = away[np.searchsorted(away, middle) - 1 :][:2] + np.array([1, 0])
        there = before + np.flatnonzero(off_mm[before:after] >= -near_mm)  # an overshoot has arrived too
        level = before + np.flatnonzero(np.abs(off_mm[before:after]) <= near_mm)
        if not level.size:
            continue
        first, last = int(there[0]), int(level[-1])
        still = np.abs(off_mm[first:last]) <= max(near_mm, 1.01 * count_mm)
        # A slow ramp, or the turn of one, also lingers; but it spends as long just outside the band.
        if np.diff(time_s[first : last + 1]) @ still > 0.7 * (time_s[after - 1] - time_s[before]):
            judged[before:after] = True
            stays.append((first, last + 1))
    return sorted(stays)


def _peaks(force_n: Floats, least_n: float) -> list[int]:
    """The end of each step of loading: a peak that is higher than all before it."""
    floor_n = [min(0, force_n.min())]
    peaks = (
        find_peaks(np.r_[floor_n, force_n, floor_n], prominence=least_n, plateau_size=1)[1]["left_edges"] - 1
    )
    return [int(row) for row in peaks if force_n[row] >= force_n[: row + 1].max()]


def _stays_by_force(recording: Recording) -> list[tuple[int, int]]:
    """From each peak to where the next step begins, or to the knee where the fall speeds up again."""
    time_s, force_n, noise_n = recording.time_s, despiked(recording.force_n, 3), noise(recording.force_n)
    peaks = [
        _highest(recording.force_n, row)
        for row in _peaks(force_n, max(least_change_n(recording.force_n), 0.02 * force_n.max()))
    ]
    stays = []
    for start, end in zip(peaks, [*peaks[1:], len(time_s)], strict=False):
        if (gone := np.flatnonzero(force_n[start:end] < 0.1 * force_n[start])).size:
            t, f = time_s[start : start + gone[0] + 1], force_n[start : start + gone[0] + 1]
            if len(t) < _MIN_HOLD_ROWS:
                continue
            half = int(np.searchsorted(t, t[[0, -1]].mean()).clip(0, len(t) - 2))
            above_n = f[half:] - np.interp(t[half:], t[[half, -1]], f[[half, -1]])
            if above_n.max() > 0.15 * force_n[start]:  # unloading straight from the peak has no knee
                stays.append((start, start + half + int(above_n.argmax()) + 1))
        elif end < len(time_s):
            low = np.flatnonzero(force_n[start:end] <= force_n[start:end].min() + 3 * noise_n)
            stays.append((start, start + int(low[-1]) + 1))
        else:
            stays.append((start, end))
    return stays
