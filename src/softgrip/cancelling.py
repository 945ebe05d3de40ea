"""Ends a task for certain."""

import asyncio
from typing import Any


def insist(task: asyncio.Task[Any]) -> None:
    """Cancel until it has ended, because a socket read can swallow a cancellation."""
    if task.cancel():
        task.get_loop().call_later(0.2, insist, task)
