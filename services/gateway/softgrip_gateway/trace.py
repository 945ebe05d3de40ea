"""Keeps a pick's force curve and its peak in bounded memory."""

from collections.abc import Callable

from softgrip.v1.command_pb2 import PickResult

MAX_SAMPLES = 1200


class Trace:
    def __init__(self, result: PickResult) -> None:
        self._result = result
        self._sum_n, self._count, self._stride = 0.0, 0, 2

    def add(self, time_s: float, force_n: float, width_mm: float, smooth_n: Callable[[], float]) -> None:
        """The peak is of `smooth_n`, because the highest single reading is mostly noise."""
        self._sum_n, self._count = self._sum_n + force_n, self._count + 1
        if self._count < self._stride:
            return
        result = self._result
        result.peak_force_n = max(result.peak_force_n, smooth_n())
        result.trace.add(time_s=time_s, force_n=self._sum_n / self._count, width_mm=width_mm)
        self._sum_n, self._count = 0.0, 0
        if len(result.trace) >= MAX_SAMPLES:
            del result.trace[1::2]
            self._stride *= 2
