"""What a server counts of its calls."""

import functools

import grpc
from google.protobuf import descriptor_pool
from prometheus_client import Counter, Gauge, Histogram

_CALLS = Counter("softgrip_rpc_calls", "Finished calls.", ["method", "code"])
_OPEN = Gauge("softgrip_rpc_open_calls", "Calls in progress.", ["method"])
_SECONDS = Histogram("softgrip_rpc_seconds", "Time in a call.", ["method"])

# Prometheus sees no rise in a series that first appears at 1, so those that alerts read start at 0.
_FROM_ZERO = (
    grpc.StatusCode.OK,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.INTERNAL,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
    grpc.StatusCode.UNAVAILABLE,
)


class MethodMetrics:
    """One method's series, looked up once and not in each call."""

    def __init__(self, method: str) -> None:
        self._method, self._open, self._seconds = method, _OPEN.labels(method), _SECONDS.labels(method)
        self._calls = {code: _CALLS.labels(method, code.name) for code in _FROM_ZERO}

    def begin(self) -> None:
        self._open.inc()

    def end(self, code: grpc.StatusCode, took_s: float) -> None:
        self._open.dec()
        (self._calls.get(code) or _CALLS.labels(self._method, code.name)).inc()
        self._seconds.observe(took_s)


metrics_of = functools.cache(MethodMetrics)


def start_counting(service: str) -> None:
    for method in descriptor_pool.Default().FindServiceByName(service).methods:
        metrics_of(f"/{service}/{method.name}")
