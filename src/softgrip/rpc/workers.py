"""Heavy work, kept off the event loop and never queued."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from softgrip.errors import OverloadedError

T = TypeVar("T")


class Workers:
    def __init__(self, name: str, count: int) -> None:
        self._name = name
        self._free = threading.Semaphore(count)
        self._threads = ThreadPoolExecutor(count, thread_name_prefix=name)

    async def run(self, work: Callable[[], T]) -> T:
        # An answer that waited in a queue would describe a scene that has moved on.
        if not self._free.acquire(blocking=False):
            raise OverloadedError(f"{self._name} is busy; try again")
        future = self._threads.submit(work)
        # Freed when the work ends, not when its caller gives up.
        future.add_done_callback(lambda _: self._free.release())
        return await asyncio.wrap_future(future)
