"""Keeps a pick's force curve and its peak in bounded memory."""

from collections import deque

from softgrip.v1.command_pb2 import PickResult

MAX_SAMPLES = 1200
_PEAK_OVER = 3  # readings; the highest single one is mostly noise


class Trace:
    def __init__(self, result: PickResult) -> None:
        self._result = result
        self._latest_n: deque[float] = deque(maxlen=_PEAK_OVER)
        self._unwritten_n: list[float] = []
        self._stride = 2

    def add(self, time_s: float, force_n: float, width_mm: float) -> None:
        result = self._result
        self._latest_n.append(force_n)
        result.peak_force_n = max(result.peak_force_n, sum(self._latest_n) / _PEAK_OVER)
        self._unwritten_n.append(force_n)
        if len(self._unwritten_n) < self._stride:
            return
        mean_n = sum(self._unwritten_n) / len(self._unwritten_n)
        result.trace.add(time_s=round(time_s, 3), force_n=round(mean_n, 3), width_mm=width_mm)
        self._unwritten_n.clear()
        if len(result.trace) >= MAX_SAMPLES:
            del result.trace[1::2]
            self._stride *= 2
