"""Which way is compression, and whether the first force is the load cell's offset or a real load."""

from typing import NamedTuple

import numpy as np

from softgrip.formats.curves.recording import Floats, despiked, noise, resolution

_EARLY = 0.05  # of the way to the highest force
_MAX_UNSEEN_OFFSET = 0.15  # of the peak, where no travel can show that the probe was in the air


class Zeroed(NamedTuple):
    force_n: Floats
    travel_mm: Floats | None
    tare_n: float
    notes: list[str]


def zero(time_s: Floats, force_n: Floats, travel_mm: Floats | None, tare: bool | None) -> Zeroed:
    """With `tare` None, the first force is subtracted only if the probe is seen to start out of contact."""
    moves = travel_mm is not None and np.ptp(travel_mm) > 12 * noise(travel_mm)
    smooth_n = despiked(force_n)
    sign, row = _first_excursion(smooth_n, 0.3)
    start_n = abs(smooth_n[0])
    climb_n = np.abs(smooth_n[: row + 1]).max() - start_n
    if start_n > 0.5 * np.abs(smooth_n).max() and climb_n > max(8 * noise(force_n), 0.01 * start_n):
        sign = float(np.sign(smooth_n[0]))  # it starts near its peak, and the larger change is the fall
    drive = time_s - time_s[0]
    if travel_mm is not None and moves:
        travel_mm = travel_mm * _first_excursion(travel_mm, 0.45)[0]
        drive = travel_mm - travel_mm[0]
    if sign * smooth_n[0] < 0 and _starts_loaded(smooth_n, row, drive if moves else None):
        force_n = force_n * np.sign(smooth_n[0])
        if travel_mm is not None and np.diff(force_n) @ np.diff(travel_mm) < 0:  # its one move was to unload
            travel_mm = -travel_mm
        return Zeroed(force_n, travel_mm, 0.0, [])

    force_n, smooth_n = sign * force_n, sign * smooth_n
    top = int(np.argmax(smooth_n >= smooth_n.max() - 0.01 * np.ptp(smooth_n)))
    if not drive[: top + 1].max() > 0:
        return Zeroed(force_n, travel_mm, 0.0, [])
    progress = np.maximum.accumulate(drive[: top + 1]) / drive[: top + 1].max()
    first_n = float(np.median(force_n[: max(1, int(np.argmax(progress > 0.002)))]))
    if tare is None:
        tare = first_n < 0 or (
            _starts_in_the_air(progress, force_n[: top + 1], first_n)
            and (moves or first_n < _MAX_UNSEEN_OFFSET * smooth_n[top])
            and not abs(smooth_n[-1]) < 0.25 * first_n  # unloading found the zero, and it is true
        )
    notes = []
    if abs(first_n) > 0.01 * (smooth_n[top] - first_n):
        notes = [
            f"Subtracted the first force, {first_n:.3g} N, as the load cell's offset; --no-tare keeps it."
            if tare
            else f"Kept the first force, {first_n:.3g} N, as a preload; --tare subtracts it."
        ]
    tare_n = first_n if tare else 0.0
    return Zeroed(force_n - tare_n, travel_mm, tare_n, notes)


def _first_excursion(values: Floats, share: float) -> tuple[float, int]:
    """Its sign and row. Not the largest: a sticky sample can pull harder on leaving than it pushed."""
    change = values - values[0]
    row = int(np.argmax(np.abs(change) >= share * np.abs(change).max()))
    return float(np.sign(change[row]) or np.sign(values[0]) or 1), row


def _starts_loaded(force_n: Floats, row: int, travel_mm: Floats | None) -> bool:
    """Of a force that first moves towards zero, by `row`: was the loading cut from the file?"""
    if travel_mm is None:
        return bool(abs(force_n[0]) > 0.7 * np.abs(force_n).max())
    fell_while_still = np.ptp(travel_mm[: row + 1]) < 0.02 * np.ptp(travel_mm)
    ends_unloaded = abs(force_n[np.argmax(travel_mm)]) < 0.2 * abs(force_n[0])
    return bool(fell_while_still or ends_unloaded)


def _starts_in_the_air(progress: Floats, force_n: Floats, first_n: float) -> bool:
    """A loaded sample pushes back harder from the first move; one that is not yet touched does not.

    Progress is the measure, and never a count of rows, so that the sampling rate changes nothing.
    """
    span_n = float(force_n[-1]) - first_n

    def gain(at: float) -> float:
        near = np.abs(progress - at) < 0.3 * at
        level_n = force_n[near].mean() if near.sum() > 4 else np.interp(at, progress, force_n)
        return float(level_n - first_n) / span_n

    if not span_n > 0:
        return False
    # What a preloaded sample would have gained if its force went with the square of its depth.
    share = first_n / float(force_n[-1])
    least: float = ((share**0.5 + _EARLY * (1 - share**0.5)) ** 2 - share) / (1 - share)
    early, later = gain(_EARLY), gain(2 * _EARLY)
    if resolution(force_n) > least * span_n:  # too coarse a sensor to show that gain
        return later < least
    # From the moment of contact the gain grows faster than the travel, and under a preload in step with it.
    return early < 0.25 * least or (early < 0.6 * least and later > 2.5 * early)
