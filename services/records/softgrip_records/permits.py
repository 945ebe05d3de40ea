"""How long an on-board robot may pick out of contact. An operator sets it for the whole fleet."""

import asyncio
import contextlib
import time

import sqlalchemy as sa

from softgrip.db import reading, upsert
from softgrip.db.schema import settings
from softgrip.errors import UnavailableError, require_between

DEFAULT_S = 15 * 60.0
_NAME = "permit_s"
_FRESH_S = 1.0


class Permits:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine, self._read_s = engine, time.monotonic()
        self._duration_s = self.read()

    async def duration_s(self) -> float:
        """While the database is away, the last figure stands."""
        if time.monotonic() > self._read_s + _FRESH_S:
            self._read_s = time.monotonic()
            with contextlib.suppress(UnavailableError):
                self._duration_s = await asyncio.to_thread(self.read)
        return self._duration_s

    def read(self) -> float:
        with reading(self._engine) as db:
            return float(db.scalar(sa.select(settings.c.value).where(settings.c.name == _NAME)) or DEFAULT_S)

    def write(self, duration_s: float) -> None:
        require_between("the permit in seconds", duration_s, 1, 24 * 3600)
        insert = upsert(self._engine, settings).values(name=_NAME, value=duration_s)
        with self._engine.begin() as db:
            db.execute(
                insert.on_conflict_do_update(index_elements=["name"], set_={"value": insert.excluded.value})
            )
        self._duration_s = duration_s
