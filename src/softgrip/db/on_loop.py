"""The few reads that a command waits for. A thread and SQLAlchemy would cost more than the round trip."""

import asyncio
import contextlib
import itertools
from typing import TYPE_CHECKING, Any

import sqlalchemy as sa

from softgrip.db import CONNECT_OPTIONS, outage, reading
from softgrip.errors import UnavailableError

if TYPE_CHECKING:
    import psycopg

Rows = list[tuple[Any, ...]]


class LoopQuery:
    """Owns one query of text or bytes and, on PostgreSQL, a connection that runs it on the event loop.

    Runs take turns. Each answer is from one that began after its call, and callers who waited
    together share a run, or its failure.
    """

    def __init__(
        self, engine: sa.Engine, query: sa.Select[*tuple[Any, ...]], *, after_writes: bool = False
    ) -> None:
        """With `after_writes`, a read of SQLite waits for a write in progress."""
        self._engine, self._query, self._after_writes = engine, query, after_writes
        self._sql = str(query.compile(engine))
        self._cursor: psycopg.AsyncCursor[Any] | None = None
        self._turn, self._ticks = asyncio.Lock(), itertools.count(1)
        self._last: tuple[int, dict[str, str], Rows | UnavailableError] = 0, {}, []
        sa.event.listen(engine, "engine_disposed", lambda _: self._disconnect())

    async def rows(self, **values: str) -> Rows:
        called = next(self._ticks)
        async with self._turn:
            began, asked, answer = self._last
            if began < called or (asked != values and isinstance(answer, list)):
                began = next(self._ticks)
                try:
                    answer = await self._run(values)
                except UnavailableError as error:
                    answer = error
                self._last = began, values, answer
        if isinstance(answer, UnavailableError):
            raise answer
        return answer

    async def _run(self, values: dict[str, str]) -> Rows:
        if self._engine.name != "postgresql":
            return await asyncio.to_thread(self._read_sqlite, values)
        from psycopg import OperationalError  # slow to import, and SQLite does without

        if self._cursor:
            with contextlib.suppress(OperationalError):  # the server may have closed it meanwhile
                return await self._read_postgresql(values)
        try:
            return await self._read_postgresql(values)
        except OperationalError as error:
            raise outage(self._engine, error) from error

    async def _read_postgresql(self, values: dict[str, str]) -> Rows:
        try:
            self._cursor = cursor = self._cursor or await self._connect()
            await cursor.execute(self._sql, values, prepare=True)
            return await cursor.fetchall()
        except BaseException:
            self._disconnect()
            raise

    def _read_sqlite(self, values: dict[str, str]) -> Rows:
        with self._engine.begin() if self._after_writes else reading(self._engine) as db:
            return list(map(tuple, db.execute(self._query, values)))

    async def _connect(self) -> "psycopg.AsyncCursor[Any]":
        from psycopg import AsyncConnection

        _, place = self._engine.dialect.create_connect_args(self._engine.url)
        options: dict[str, Any] = {**place, **CONNECT_OPTIONS}
        return (await AsyncConnection.connect(autocommit=True, **options)).cursor(binary=True)

    def _disconnect(self) -> None:
        if self._cursor:
            self._cursor.connection.pgconn.finish()
        self._cursor = None
