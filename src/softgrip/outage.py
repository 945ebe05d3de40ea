"""For a loop that outlasts the absence of another part."""

import contextlib
import logging
from collections.abc import Iterator

from softgrip.errors import UnavailableError


class Outage:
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
