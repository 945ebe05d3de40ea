"""Gives every softgrip call a deadline, a status code for each error, and metrics."""

import asyncio
import contextlib
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from typing import Any

import grpc
from prometheus_client import Counter, Gauge, Histogram

from softgrip.errors import InputError, OverloadedError, RefusedError, SoftgripError, UnavailableError

Context = grpc.aio.ServicerContext[Any, Any]

log = logging.getLogger(__name__)

_CALLS = Counter("softgrip_rpc_calls", "Finished calls.", ["method", "code"])
_OPEN = Gauge("softgrip_rpc_open_calls", "Calls in progress.", ["method"])
_SECONDS = Histogram("softgrip_rpc_seconds", "Time in a call.", ["method"])

_CODES: list[tuple[type[Exception], grpc.StatusCode]] = [
    (InputError, grpc.StatusCode.INVALID_ARGUMENT),
    (RefusedError, grpc.StatusCode.FAILED_PRECONDITION),
    (OverloadedError, grpc.StatusCode.RESOURCE_EXHAUSTED),
    (UnavailableError, grpc.StatusCode.UNAVAILABLE),
    (SoftgripError, grpc.StatusCode.INTERNAL),
    (TimeoutError, grpc.StatusCode.DEADLINE_EXCEEDED),
]


class Supervisor(grpc.aio.ServerInterceptor):
    def __init__(self, max_deadline_s: float) -> None:
        self._max_deadline_s = max_deadline_s

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        handler, method = await continuation(handler_call_details), handler_call_details.method
        if handler is None or not method.startswith("/softgrip."):
            return handler

        async def unary(request: Any, context: Context) -> Any:
            # gRPC enforces the caller's deadline; this one is for callers who set none.
            async with _supervised(method, context), asyncio.timeout(self._max_deadline_s):
                return await handler.unary_unary(request, context)

        async def stream(requests: Any, context: Context) -> Any:
            # A stream's handler writes through its context, and bounds its own waits.
            async with _supervised(method, context):
                return await getattr(handler, form)(requests, context)

        form = "_".join(
            "stream" if each else "unary" for each in (handler.request_streaming, handler.response_streaming)
        )
        return handler._replace(**{form: unary if form == "unary_unary" else stream})


@contextlib.asynccontextmanager
async def _supervised(method: str, context: Context) -> AsyncIterator[None]:
    code, started = grpc.StatusCode.CANCELLED, time.perf_counter()
    try:
        with _OPEN.labels(method).track_inprogress():
            yield
        code = grpc.StatusCode.OK
    except Exception as error:
        known = next((code for kind, code in _CODES if isinstance(error, kind)), None)
        if known is None:
            log.exception("%s failed", method)
        code = known or grpc.StatusCode.INTERNAL
        await context.abort(code, str(error)[:1000] if known else "internal error; see the log")
    finally:
        _CALLS.labels(method, code.name).inc()
        _SECONDS.labels(method).observe(time.perf_counter() - started)
