"""Keeps a pick's force curve and its forecasts in bounded memory."""

from softgrip.v1.command_pb2 import PICK_STATE_HOLDING, PickResult
from softgrip.v1.relaxation_pb2 import ForecastResponse
from softgrip_gateway.control.squeeze import AHEAD_S

MAX_SAMPLES = 1200
MAX_OUTLOOKS = 40
_OUTLOOK_S = 5.0  # between those kept of one squeeze


class Trace:
    def __init__(self, result: PickResult) -> None:
        self._result = result
        self._sum_n, self._count, self._stride = 0.0, 0, 2

    def add(self, time_s: float, force_n: float, width_mm: float) -> None:
        self._sum_n, self._count = self._sum_n + force_n, self._count + 1
        if self._count < self._stride:
            return
        result = self._result
        result.trace.add(time_s=time_s, force_n=self._sum_n / self._count, width_mm=width_mm)
        self._sum_n, self._count = 0.0, 0
        if len(result.trace) >= MAX_SAMPLES:
            del result.trace[1::2]
            self._stride *= 2


class Outlooks:
    def __init__(self, result: PickResult) -> None:
        self._result = result
        self._squeezes = result.resqueezes

    def add(self, forecast: ForecastResponse) -> None:
        result, kept = self._result, self._result.outlooks
        if result.state != PICK_STATE_HOLDING or forecast.time_s < result.held_from_s:
            return
        if kept and result.resqueezes == self._squeezes and forecast.time_s < kept[-1].time_s + _OUTLOOK_S:
            return
        self._squeezes = result.resqueezes
        if len(kept) >= MAX_OUTLOOKS:
            del kept[1::2]
        forces = {name: getattr(forecast, name) for name in ("force_n", "low_n", "high_n")}
        kept.add(time_s=forecast.time_s, ahead_s=AHEAD_S, **forces)
