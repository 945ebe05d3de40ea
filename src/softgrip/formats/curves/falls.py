"""Where the force first falls although the probe presses on. Relaxation and unloading are no such fall."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from softgrip.formats.curves.recording import Floats, Recording, despiked, noise, resolution, unsteadiness

_JOLT_S = 0.2  # a load cell rings for this long when the drive starts
_SUDDEN_S = 0.25
_PAUSE_S = 0.15  # a force controller that rings stops the probe for less


def least_change_n(force_n: Floats) -> float:
    """The smallest that is not noise, a sensor's last digit, or a trifle beside the highest force."""
    top_n = float(force_n.max())
    return max(8 * unsteadiness(force_n), 2.5 * min(resolution(force_n), 0.15 * top_n), 0.003 * top_n)


def first_fall(recording: Recording, share: float) -> int | None:
    """The row of the first peak from which the force falls by `share` of itself."""
    reach = int(np.clip(len(recording.force_n) // 2000, 1, 7))  # a spike is longer in a fast log
    force_n, least_n = despiked(recording.force_n, 2 * reach + 1), least_change_n(recording.force_n)
    blind, smallest_n = recording.travel_mm is None, max(least_n, 0.02 * force_n.max())
    for rows in [slice(0, len(force_n))] if blind else pressing(recording):
        start = rows.start
        while rows.stop - start > 1:
            peaks_n = np.maximum.accumulate(part := force_n[start : rows.stop])
            fallen = (peaks_n - part > np.maximum(share * peaks_n, least_n)) & (peaks_n > smallest_n)
            if not fallen.any():
                break
            low = start + int(fallen.argmax())
            peak = low - 1 - int(force_n[start:low][::-1].argmax())
            summit = _summit(recording.force_n, force_n, peak, reach)
            if _is_sudden(recording, summit, share) if blind else not _is_jolt(recording, force_n, peak):
                return summit
            if not (higher := force_n[low : rows.stop] > force_n[peak]).any():
                break
            start = low + int(higher.argmax())
    return None


def pressing(recording: Recording) -> list[slice]:
    """The stretches in which the probe goes deeper than before without a pause."""
    assert recording.travel_mm is not None
    deepest_mm = np.maximum.accumulate(despiked(recording.travel_mm, 3))
    range_mm = deepest_mm[-1] - deepest_mm[0]
    step_mm = max(range_mm / 200, 6 * noise(recording.travel_mm))
    if not range_mm > 2 * step_mm:
        return []
    levels_mm = np.linspace(deepest_mm[0], deepest_mm[-1], int(range_mm / step_mm) + 1)
    rows = np.unique(np.searchsorted(deepest_mm, levels_mm))
    # A pause is a step that takes far longer than those on both sides; a change of speed is not one.
    takes_s = np.diff(recording.time_s[rows])
    usual_s = np.median(sliding_window_view(np.pad(takes_s, 3), 3), axis=1)
    pauses = np.flatnonzero(takes_s > np.maximum(3 * np.maximum(usual_s[:-4], usual_s[4:]), _PAUSE_S))
    firsts, lasts = rows[np.r_[0, pauses + 1]], rows[np.r_[pauses, -1]]
    return [
        slice(int(first), int(last) + 1) for first, last in zip(firsts, lasts, strict=True) if last > first
    ]


def _is_jolt(recording: Recording, force_n: Floats, peak: int) -> bool:
    if recording.travel_mm is None or not recording.timed or force_n[peak] >= force_n.max():
        return False
    moved_mm = np.maximum.accumulate(recording.travel_mm[: peak + 1] - recording.travel_mm[0])
    start_s = recording.time_s[np.argmax(moved_mm > 0.1 * moved_mm[-1])]
    # A fruit takes at least half of the way to reach half of its force; the probe's inertia takes less.
    half_mm = moved_mm[np.argmax(force_n[: peak + 1] - force_n[0] > (force_n[peak] - force_n[0]) / 2)]
    inertial = half_mm < 0.45 * moved_mm[-1] or force_n[peak] < 0.15 * force_n.max()
    return bool(recording.time_s[peak] - start_s < _JOLT_S and inertial)


def _is_sudden(recording: Recording, peak: int, share: float) -> bool:
    """With no travel to go by: relaxation and unloading are at most about three times as fast as loading."""
    time_s, force_n = recording.time_s, recording.force_n
    loading_s = time_s[peak] - time_s[np.argmax(force_n > 0.1 * force_n[peak])]
    row_s = time_s[min(peak + 1, len(time_s) - 1)] - time_s[peak]
    longest_s = min(loading_s / 10, max(_SUDDEN_S, row_s))
    if not longest_s > 0:
        return False
    after_s = longest_s * np.array([0.2, 0.5, 1])
    lost = 1 - np.interp(time_s[peak] + after_s, time_s, force_n) / force_n[peak]
    return bool((lost > np.maximum(share, 3 * after_s / loading_s)).any())


def _summit(force_n: Floats, smooth_n: Floats, near: int, reach: int) -> int:
    """The running median blunts a sharp peak, so take the highest row beside it that is no spike."""
    rise_n = max(0.0, smooth_n[near] - smooth_n[max(0, near - 3 * reach)])
    most_n, start = (
        smooth_n[near] + rise_n + 4 * noise(force_n) + resolution(force_n),
        max(0, near - 2 * reach),
    )
    nearby_n = force_n[start : near + reach + 1]
    return start + int(np.where(nearby_n <= most_n, nearby_n, -np.inf).argmax())
