"""A second copy of the stop, which a full disk cannot lose: an empty file that is only ever renamed."""

import contextlib
from pathlib import Path

from softgrip.durable import sync


class StopMark:
    """ROBOT.running or ROBOT.stopped, beside the journal. Either also shows that a journal has existed."""

    def __init__(self, journal: Path) -> None:
        self._paths = {False: journal.with_suffix(".running"), True: journal.with_suffix(".stopped")}

    @property
    def exists(self) -> bool:
        return any(path.exists() for path in self._paths.values())

    @property
    def stopped(self) -> bool:
        return self._paths[True].exists()

    def set(self, stopped: bool) -> None:
        """On a disk that refuses even this, the journal cannot be written either, which stops a restart."""
        wanted, other = self._paths[stopped], self._paths[not stopped]
        with contextlib.suppress(OSError):
            if other.exists():
                other.replace(wanted)
            elif wanted.exists():
                return
            else:
                wanted.touch()
            sync(wanted.parent)
