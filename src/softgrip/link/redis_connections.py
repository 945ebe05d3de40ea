"""Redis commands without redis-py's client, whose bookkeeping costs more than a round trip does."""

import asyncio
import contextlib
from typing import Any

import redis


class RedisConnections:
    """Keeps connections out of the pool between commands. The pool still dials and closes them."""

    def __init__(self, pool: Any, timeout_s: float) -> None:
        self._pool, self._timeout_s = pool, timeout_s
        self._idle: list[Any] = []

    async def call(self, *commands: tuple[str | bytes | int, ...]) -> Any:
        """Send them in one write, once, and give the last one's answer."""
        connection = await self._take()
        try:
            async with asyncio.timeout(self._timeout_s):
                wire = b"".join(connection.pack_commands(commands))
                await connection.send_packed_command(wire, check_health=False)
                for _ in commands:
                    answer = await connection.read_response()
        except BaseException as error:
            await self._give_back(connection)  # an answer may still be on its way
            if isinstance(error, TimeoutError):
                raise redis.TimeoutError(f"no answer within {self._timeout_s:g} s") from None
            raise
        self._idle.append(connection)
        return answer

    async def _take(self) -> Any:
        while self._idle:
            connection = self._idle.pop()
            # An idle connection has something to read only if the server has closed it.
            with contextlib.suppress(redis.RedisError):
                if connection.is_connected and not await connection.can_read():
                    return connection
            await self._give_back(connection)
        connection = await self._pool.get_connection()
        connection.socket_timeout = None  # which would start a task for each write; `call` keeps the time
        return connection

    async def _give_back(self, connection: Any) -> None:
        connection.socket_timeout = self._timeout_s
        try:
            await connection.disconnect(nowait=True)
        finally:
            await self._pool.release(connection)
