"""Lets a server end with calls in progress, promptly and without a traceback for each."""

import asyncio
import contextlib
import weakref
from collections.abc import Awaitable, Callable
from typing import Any

import grpc

_UNWIND_S = 2.0


class OpenCalls(grpc.aio.ServerInterceptor):
    """Knows each call in progress.

    A two-way stream lasts as long as its client likes, so no grace would see it finish.
    """

    def __init__(self) -> None:
        self._tasks = weakref.WeakSet[asyncio.Task[Any]]()
        self._streams: set[asyncio.Timeout] = set()
        self._ending = False

    async def intercept_service(
        self, continuation: Callable[[Any], Awaitable[Any]], handler_call_details: Any
    ) -> Any:
        if task := asyncio.current_task():
            self._tasks.add(task)
        handler = await continuation(handler_call_details)
        if not (handler and handler.stream_stream and handler_call_details.method.startswith("/softgrip.")):
            return handler

        async def until_ended(requests: Any, context: grpc.aio.ServicerContext[Any, Any]) -> None:
            try:
                async with asyncio.timeout(0 if self._ending else None) as end:
                    self._streams.add(end)
                    await handler.stream_stream(requests, context)
            except TimeoutError:
                with contextlib.suppress(grpc.aio.InternalError):  # the client has gone, or will not read
                    await context.abort(grpc.StatusCode.UNAVAILABLE, "the server is shutting down")
            finally:
                self._streams.discard(end)

        return handler._replace(stream_stream=until_ended)

    def end_streams(self) -> None:
        """So that the clients of two-way streams go to another replica at once."""
        self._ending = True
        for end in self._streams:
            end.reschedule(0)

    async def unwound(self) -> None:
        """gRPC's `stop` returns before the calls that it cancelled have left their handlers."""
        if tasks := [task for task in self._tasks if not task.done()]:
            await asyncio.wait(tasks, timeout=_UNWIND_S)
