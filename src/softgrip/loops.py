"""For background loops: outlasting the absence of another part, and ending for certain."""

import asyncio
import contextlib
import logging
from collections.abc import Iterator
from typing import Any

from softgrip.errors import UnavailableError


class WarnOnce:
    """Warns once for each outage, not for each try. The `%s` in `warning` takes the cause."""

    def __init__(self, log: logging.Logger, warning: str) -> None:
        self._log, self._warning = log, warning
        self.ongoing = False

    def end(self) -> None:
        self.ongoing = False

    @contextlib.contextmanager
    def tolerated(self) -> Iterator[None]:
        """Around one try."""
        try:
            yield
        except UnavailableError as error:
            if not self.ongoing:
                self._log.warning(self._warning, error)
            self.ongoing = True
        else:
            self.end()


def cancel_until_done(task: asyncio.Task[Any]) -> None:
    """A socket read can swallow a single cancellation."""
    if task.cancel():
        task.get_loop().call_later(0.2, cancel_until_done, task)
