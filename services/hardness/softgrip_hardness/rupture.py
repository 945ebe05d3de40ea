"""A fruit's rupture force, stiffness, deformation and work, from its compression or puncture curve."""

from typing import NamedTuple

import numpy as np

from softgrip.formats.curves.falls import first_fall, least_change_n, pressing
from softgrip.formats.curves.recording import Floats, Recording, despiked, noise, resolution, unsteadiness

DEFAULT_DROP = 0.05  # of the force so far
_MIN_ROWS = 5  # between contact and rupture
_GIVEN_WAY = 0.5  # of the stiffness so far


class Rupture(NamedTuple):
    row: int
    force_n: float
    sign: str  # "drop"; "dip" if the fruit is as stiff after it; or under force control "yield"
    # These need the probe's travel.
    contact_mm: float | None = None
    stiffness_n_mm: float | None = None
    deformation_mm: float | None = None
    work_mj: float | None = None


class NoRupture(NamedTuple):
    reason: str
    detail: str


_TOO_FEW = NoRupture("too_few_rows", "too few rows lead up to the peak to judge it; sample faster")


def find_rupture(recording: Recording, drop: float = DEFAULT_DROP) -> Rupture | NoRupture:
    """The first break, which a fruit that is then squashed far exceeds."""
    force_n, travel_mm = recording.force_n, recording.travel_mm
    smooth_n = despiked(force_n)
    if not smooth_n.max() > 12 * unsteadiness(force_n):
        return NoRupture("no_contact", "the force never stands clear of its noise")
    fall, gave = first_fall(recording, drop), _first_yield(recording)
    yields = gave is not None and (fall is None or (gave < fall and force_n[gave] < 0.95 * force_n[fall]))
    row = gave if yields else fall
    if _is_clipped(force_n, len(force_n) if row is None else row):
        return NoRupture("overload", f"the force sticks at {force_n.max():.4g} N, as at a load cell's limit")
    if row is None:
        if np.sum(force_n > 0.05 * force_n.max()) < 2 * _MIN_ROWS:
            return _TOO_FEW
        if travel_mm is None and smooth_n[-1] < (1 - drop) * smooth_n.max() - least_change_n(force_n):
            return NoRupture(
                "unclear", "the force falls slowly, and with no travel that could be a hold or a return"
            )
        how = f"the force reaches {smooth_n.max():.3g} N and never drops by {100 * drop:g} %"
        return NoRupture("no_rupture", f"{how} while the probe presses")
    if force_n[0] > 0.7 * force_n[row]:
        return NoRupture(
            "no_loading", "the file starts near its peak, so an earlier break cannot be ruled out"
        )
    if np.sum(force_n[:row] > 0.05 * force_n[row]) < _MIN_ROWS - 1:
        return _TOO_FEW
    found = Rupture(row, float(force_n[row]), "yield" if yields else "drop")
    if travel_mm is None:
        return found
    found = _with_travel(found, travel_mm[: row + 1], force_n[: row + 1])
    if found.stiffness_n_mm and (higher := np.flatnonzero(smooth_n[row:] > 1.3 * found.force_n)).size:
        after_mm = travel_mm[row + higher[0]] - travel_mm[row]
        if not yields and 0.3 * found.force_n > 0.7 * found.stiffness_n_mm * after_mm:
            return found._replace(sign="dip")
    return found


def _with_travel(found: Rupture, travel_mm: Floats, force_n: Floats) -> Rupture:
    """Stiffness is the slope from 20 to 80 % of the rupture force. Work in N mm is in millijoules."""
    contact_mm = _contact_mm(travel_mm, force_n)
    rows = _between(force_n, 0.2, 0.8)
    if not (np.ptp(travel_mm[rows]) > 0 and travel_mm[-1] > contact_mm):
        return found
    touching = int(np.argmax(travel_mm >= contact_mm))
    return found._replace(
        contact_mm=contact_mm,
        stiffness_n_mm=float(np.polyfit(travel_mm[rows], force_n[rows], 1)[0]),
        deformation_mm=float(travel_mm[-1] - contact_mm),
        work_mj=float(np.trapezoid(force_n[max(0, touching - 1) :], travel_mm[max(0, touching - 1) :])),
    )


def _between(force_n: Floats, low: float, high: float) -> slice:
    """The last climb from one share of the final force to another, as at least two rows."""
    smooth_n = despiked(force_n, 3)
    stop = int(np.argmax(smooth_n >= high * smooth_n[-1])) + 1
    under = np.flatnonzero(smooth_n[:stop] < low * smooth_n[-1])
    return slice(max(0, min(stop - 2, int(under[-1]) + 1 if under.size else 0)), max(stop, 2))


def _contact_mm(travel_mm: Floats, force_n: Floats) -> float:
    """Contact is too soft to see, so follow the curve back to zero with the power of depth that fits best.

    If the test starts on a trigger force, contact is its first row.
    """
    rows = _between(force_n, 0.04, 0.4)
    x_mm, y_n = travel_mm[rows], force_n[rows].clip(0)
    if not (np.ptp(x_mm) > 0 and np.ptp(y_n) > 0):
        return float(x_mm[0])
    fits = []
    for power in (1, 1.25, 1.5, 2) if len(x_mm) > 3 else (1,):
        slope, level = np.polyfit(x_mm, y_n ** (1 / power), 1)
        fits.append((np.sum(((slope * x_mm + level).clip(0) ** power - y_n) ** 2), -level / slope))
    return float(np.clip(min(fits)[1], travel_mm[0], max(travel_mm[0], x_mm[0])))


def _first_yield(recording: Recording) -> int | None:
    """Under force control the force hardly drops. Instead the probe runs on as the fruit gives."""
    if recording.travel_mm is None or not recording.timed or not (stretches := pressing(recording)):
        return None
    time_s, force_n, travel_mm = recording.time_s, despiked(recording.force_n), recording.travel_mm
    touched, stop = (
        int(np.argmax(force_n > force_n[0] + max(least_change_n(recording.force_n), 0.01 * force_n.max()))),
        stretches[-1].stop,
    )
    noise_mm = max(noise(travel_mm), min(resolution(travel_mm), 0.01 * np.ptp(travel_mm)) / 3)
    for row in np.unique(np.linspace(touched, stop - 1, 300).astype(int)):
        # The later half of the loading so far, against a short way ahead.
        lasted_s = time_s[row] - time_s[touched]
        back, ahead = np.searchsorted(time_s, time_s[row] + lasted_s * np.array([-0.5, 0.08]))
        if ahead >= stop or row - back < 2 * _MIN_ROWS or ahead - row < 2:
            continue
        (before_s, after_s), (before_n, after_n), (before_mm, after_mm) = (
            np.diff(column[[back, row, ahead]]) for column in (time_s, force_n, travel_mm)
        )
        # A force command rises evenly, which a test with holds or steps does not.
        middle_n = np.interp(time_s[[back, row]].mean(), time_s[back : row + 1], force_n[back : row + 1])
        if before_n < 0.2 * force_n[row] or abs(middle_n - force_n[[back, row]].mean()) > 0.15 * before_n:
            continue
        runs_on = min(before_mm, after_mm) > 10 * noise_mm and after_mm / after_s > 1.5 * before_mm / before_s
        if not (runs_on and after_n / after_mm < _GIVEN_WAY * before_n / before_mm):
            continue
        # A stumble that the fruit recovers from is no rupture, so look further ahead as well.
        far = slice(ahead, min(stop, int(np.searchsorted(time_s, time_s[row] + 0.4 * lasted_s)) + 1))
        sound_n = force_n[row] + 0.8 * before_n / before_mm * (travel_mm[far] - travel_mm[row])
        if np.mean(force_n[far] < sound_n) > 0.75:
            # The controller rings from here on, so take the first crest and not the highest.
            return int(row + np.argmax(np.diff(force_n[row : ahead + 1], append=0) < 0))
    return None


def _is_clipped(force_n: Floats, row: int) -> bool:
    """Whether the force has come to a dead stop at its highest value by `row`, on a fine sensor."""
    at_top = force_n == force_n.max()
    rising = int(np.argmax(at_top) - np.argmax(force_n > 0.1 * force_n.max()))
    fine = resolution(force_n[: np.argmax(at_top) + 1]) < 0.002 * force_n.max()
    return bool(at_top[: row + 1].any() and at_top.sum() > max(_MIN_ROWS, 0.1 * rising) and fine)
