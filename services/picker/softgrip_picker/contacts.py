"""When each robot's gateway was last heard from."""

import asyncio
import contextlib
from datetime import UTC, datetime

import sqlalchemy as sa

from softgrip.db import as_utc, reading, upsert
from softgrip.db.schema import contacts
from softgrip.errors import UnavailableError

_SAVE_S = 5.0


class Contacts:
    """Noted in memory and saved in batches, so that no command waits for the database."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine
        self._heard: dict[str, datetime] = {}

    def note(self, robot_id: str) -> None:
        self._heard[robot_id] = datetime.now(UTC)

    async def latest(self) -> dict[str, datetime]:
        """By any picker."""
        stored = {}
        with contextlib.suppress(UnavailableError):
            stored = await asyncio.to_thread(self._load)
        return stored | {name: max(at, stored.get(name, at)) for name, at in self._heard.items()}

    async def keep_saved(self) -> None:
        """Runs until cancelled."""
        saved: dict[str, datetime] = {}
        while True:
            await asyncio.sleep(_SAVE_S)
            if news := dict(self._heard.items() - saved.items()):
                with contextlib.suppress(UnavailableError):
                    await asyncio.to_thread(self._save, news)
                    saved |= news

    def _load(self) -> dict[str, datetime]:
        with reading(self._engine) as db:
            return {row.robot_id: as_utc(row.heard_at) for row in db.execute(contacts.select())}

    def _save(self, news: dict[str, datetime]) -> None:
        insert = upsert(self._engine, contacts)
        later = insert.on_conflict_do_update(
            index_elements=["robot_id"],
            set_={"heard_at": insert.excluded.heard_at},
            where=contacts.c.heard_at < insert.excluded.heard_at,
        )
        with self._engine.begin() as db:  # in one order, so that two replicas cannot deadlock
            db.execute(later, [{"robot_id": name, "heard_at": at} for name, at in sorted(news.items())])
