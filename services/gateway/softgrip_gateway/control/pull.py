"""Tells from the pull on a fruit whether its stem broke.

A stem lets go at once. A fruit that slides out of the fingers, or an arm that turns back, lets the
pull down gradually. The same code judges a live hold and a recorded trace.
"""

import bisect
import math
from collections import deque
from collections.abc import Sequence
from itertools import pairwise
from statistics import fmean, median, variance
from typing import NamedTuple

Vector = Sequence[float]

SUDDEN_S = 0.025  # to fall from _HIGH to _LOW
LEAST_N = 0.2
PULLED_AGAIN = 0.9  # of a fall's peak: what gave way then was a leaf or a twig
_HIGH, _LOW = 0.8, 0.4  # of the peak
_BRIEF = 0.3  # of the time that the pull took to rise from _LOW to _HIGH
_DWELL_S = 0.08
_SMOOTH_S = 0.03
_CONFIRM_S = 0.1  # the branch and the arm ring, so a fall must last
_MEMORY_S = 3.0
_REST_S, _REST_SAMPLES = 0.1, 3
_LEAST_STEPS = 3.0  # a trace's noise is its usual step from sample to sample


class Fall(NamedTuple):
    """The end of a pull."""

    time_s: float
    peak_n: float
    sudden: bool


class Pull:
    """Follows one fruit's pull, sample by sample. It owns the peak and the last few seconds.

    Forces are tared, and may have any axes. A fall is measured along the direction of the peak,
    where the fruit's weight and a swinging branch count for little.
    """

    def __init__(self, least_n: float, sudden_s: float = SUDDEN_S) -> None:
        """A force under `least_n` is noise or weight, and no pull."""
        self.least_n, self._sudden_s = least_n, sudden_s
        self.now_n = 0.0  # smoothed
        self.peak_n = 0.0  # since the last fall
        self._smooth: Vector = ()
        self._direction: Vector = ()
        self._samples: deque[tuple[float, Vector]] = deque()
        self._low: list[tuple[float, float]] = []  # times and forces since it fell

    @property
    def falling(self) -> bool:
        """A fall has begun, and is not confirmed yet."""
        return bool(self._low)

    def add(self, time_s: float, force_n: Vector) -> Fall | None:
        samples = self._samples
        share = -math.expm1((samples[-1][0] - time_s) / _SMOOTH_S) if samples else 1.0
        self._smooth = [s + share * (f - s) for s, f in zip(self._smooth or force_n, force_n, strict=True)]
        self.now_n = math.hypot(*self._smooth)
        samples.append((time_s, force_n))
        while len(samples) > 2 and samples[0][0] < time_s - _MEMORY_S:
            samples.popleft()

        if self.peak_n >= self.least_n:
            along_n = self._along_n(force_n)
            if self._low and self._along_n(self._smooth) > _HIGH * self.peak_n:
                self._low = []  # it was noise
            if self._low or along_n < _LOW * self.peak_n:
                self._low.append((time_s, along_n))
                return self._confirm()
        if self.now_n > self.peak_n:
            self.peak_n, self._direction = self.now_n, [each / self.now_n for each in self._smooth]
        return None

    def _confirm(self) -> Fall | None:
        times_s, forces_n = zip(*self._low, strict=True)
        if times_s[-1] < times_s[0] + _CONFIRM_S:
            return None
        self._low = []
        if fmean(forces_n) > (_HIGH + _LOW) / 2 * self.peak_n:
            return None
        before = [(time_s, self._along_n(f)) for time_s, f in self._samples if time_s <= times_s[0]]
        # Smoothing clips a sharp peak, so the readings themselves give its height.
        tops_n = [(first_n + second_n) / 2 for (_, first_n), (_, second_n) in pairwise(before)]
        fall = Fall(times_s[0], max([self.peak_n, *tops_n]), self._is_sudden(before))
        self.peak_n = 0.0
        self._samples = deque(sample for sample in self._samples if sample[0] >= times_s[0])
        return fall

    def _is_sudden(self, samples: list[tuple[float, float]]) -> bool:
        """A fall no longer than the wait for a sample counts, however long that was."""
        steps = list(pairwise(samples))
        high_n, low_n = _HIGH * self.peak_n, _LOW * self.peak_n
        top = max((n for n, step in enumerate(steps) if step[0][1] >= high_n), default=None)
        if top is None:
            return False
        bottom = next((step for step in steps[top:] if step[1][1] < low_n), steps[-1])
        fall_s = _crossing_s(bottom, low_n) - _crossing_s(steps[top], high_n)
        if fall_s > max(self._sudden_s, *(after[0] - before[0] for before, after in steps[top:])):
            return False
        # A stem breaks while the pull still grows. An arm that turns back dwells at the top, and lets
        # the pull down about as fast as it built it up.
        low, high = (next((s for s in steps[:top] if s[0][1] < n <= s[1][1]), None) for n in (low_n, high_n))
        if not (low and high):
            return True
        brief_s = _BRIEF * (_crossing_s(high, high_n) - _crossing_s(low, low_n))
        return fall_s < brief_s or steps[top][0][0] - _crossing_s(high, high_n) < brief_s + _DWELL_S

    def _along_n(self, force_n: Vector) -> float:
        return sum(f * d for f, d in zip(force_n, self._direction, strict=True))


def judge(times_s: Sequence[float], forces_n: Sequence[Vector]) -> tuple[str, float]:
    """What a whole trace shows (detached, slipped or none) and its peak. It must begin at rest."""
    rest = forces_n[: max(_REST_SAMPLES, bisect.bisect(times_s, times_s[0] + _REST_S))]
    zero_n, _ = at_rest(rest)
    steps_n = [math.dist(before, after) for before, after in pairwise(forces_n)]
    pull = Pull(max(LEAST_N, _LEAST_STEPS * median(steps_n)))
    tared = ([f - zero for f, zero in zip(force_n, zero_n, strict=True)] for force_n in forces_n)
    falls = [fall for fall in map(pull.add, times_s, tared) if fall]
    main = max(falls, key=lambda fall: fall.peak_n, default=None)
    if main is None or pull.peak_n > PULLED_AGAIN * main.peak_n:
        return "none", max(pull.peak_n, main.peak_n if main else 0.0)
    return "detached" if main.sudden else "slipped", main.peak_n


def at_rest(forces_n: Sequence[Vector]) -> tuple[Vector, float]:
    """The zero of each axis, and the noise of one."""
    axes = list(zip(*forces_n, strict=True))
    return [median(axis) for axis in axes], math.sqrt(fmean(map(variance, axes)))


def _crossing_s(step: tuple[tuple[float, float], tuple[float, float]], level_n: float) -> float:
    (from_s, from_n), (to_s, to_n) = step
    return from_s + (to_s - from_s) * (from_n - level_n) / (from_n - to_n) if from_n != to_n else to_s
