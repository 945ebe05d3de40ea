"""What the first squeeze tells of a fruit: its stiffness and its size, with the pads taken out."""

import math
from typing import NamedTuple

from softgrip import limits

_WIDTH_ERROR_MM = 0.03
_LEAST_SPAN_MM = 0.25
_USUAL = 1.4  # a sound fruit's stiffness, over the crop's reference
_UNKNOWN_N_MM = 2.5


class Fit(NamedTuple):
    stiffness_n_mm: float  # at limits.STIFFNESS_AT_N
    error_n_mm: float
    diameter_mm: float

    @property
    def credited_n_mm(self) -> float:
        """Most fruit is sound, so a low figure is more often noise, or relaxation, than softness."""
        return min(
            max(self.stiffness_n_mm + self.error_n_mm, 1.1 * self.stiffness_n_mm), 1.2 * self.stiffness_n_mm
        )


class Contact:
    """Owns the widths and forces of one fruit's first squeeze.

    By Hertz, force to the 2/3 is a straight line in the fruit's own width.
    """

    def __init__(self, reference_n_mm: float, pads_mm_n: float) -> None:
        self._pads_mm_n = pads_mm_n
        self._points: dict[float, tuple[float, float]] = {}  # a force and its error, by width
        self.stiffness_n_mm = self._usual_n_mm = _USUAL * reference_n_mm or _UNKNOWN_N_MM  # to aim by

    def add(self, width_mm: float, force_n: float, error_n: float) -> None:
        self._points[width_mm] = max(0.0, force_n), error_n
        if fit := self.fit():  # on the stiff side, because a step cannot be undone
            self.stiffness_n_mm = max(fit.stiffness_n_mm + fit.error_n_mm / 4, self._usual_n_mm / 4)

    def forget(self) -> None:
        self._points, self.stiffness_n_mm = {}, self._usual_n_mm

    def fit(self) -> Fit | None:
        if not self._points or max(self._points) - min(self._points) < _LEAST_SPAN_MM:
            return None
        rows = []
        for width_mm, (force_n, error_n) in self._points.items():
            depth = math.pow(force_n / limits.STIFFNESS_AT_N, 2 / 3)
            error = 2 / 3 * error_n / limits.STIFFNESS_AT_N / math.sqrt(max(depth, 0.3))
            rows.append((1 / (error**2 + _WIDTH_ERROR_MM**2), width_mm + self._pads_mm_n * force_n, depth))
        weight = sum(w for w, _, _ in rows)
        mean_mm, mean_depth = (sum(row[0] * row[n] for row in rows) / weight for n in (1, 2))
        spread = max(1e-9, sum(w * (x - mean_mm) ** 2 for w, x, _ in rows))
        slope = -sum(w * (x - mean_mm) * (y - mean_depth) for w, x, y in rows) / spread
        error = 1 / math.sqrt(spread)
        if slope < 0 and self._pads_mm_n:  # the pads explain all the travel, so the fruit is very stiff
            slope = error
        scale_n = 1.5 * limits.STIFFNESS_AT_N
        return Fit(scale_n * max(0.0, slope), scale_n * error, mean_mm + mean_depth / max(slope, 0.1))

    def travel_mm(self, from_n: float, to_n: float, stiffness_n_mm: float | None = None) -> float:
        """How far the fingers close between two forces."""
        stiffness_n_mm = self.stiffness_n_mm if stiffness_n_mm is None else stiffness_n_mm
        return limits.travel_mm(from_n, to_n, stiffness_n_mm) + self._pads_mm_n * (to_n - from_n)


def soundness(stiffness: float, reference: float) -> float:
    """The share of a sound fruit's strength to expect, at most 1.

    Strength is taken to follow the modulus, and by Hertz the slope at a given force goes as the
    modulus to the 2/3.
    """
    return min(1.0, math.pow(max(0.0, stiffness) / reference, 1.5)) if reference > 0 else 1.0
