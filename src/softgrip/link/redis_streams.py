"""The command link on Redis Streams: softgrip:v1:ROBOT:commands, :replies and :events.

There are no consumer groups, so there is no group state for a failover to lose, and nothing is
ever claimed and redelivered. An event stays in its stream until a picker deletes it.
"""

import asyncio
import contextlib
import copy
import logging
import uuid
from collections.abc import AsyncIterator, Collection, Iterator
from typing import Any, TypeVar

import redis
from google.protobuf.message import DecodeError, Message
from redis.asyncio import Redis
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from softgrip.errors import InputError, UnavailableError
from softgrip.link import Delivery, silent_gateway
from softgrip.v1.command_pb2 import Command, Event, Reply

log = logging.getLogger(__name__)

M = TypeVar("M", bound=Message)

_BLOCK_S = 1.0
_SOCKET_TIMEOUT_S = 3.0  # longer than any blocking read
_KEPT_ENTRIES = 200
_KEPT_S = 3600


class RedisLink:
    def __init__(self, url: str) -> None:
        try:
            self._redis: Any = Redis.from_url(
                url,
                socket_timeout=_SOCKET_TIMEOUT_S,
                socket_connect_timeout=_SOCKET_TIMEOUT_S,
                retry=Retry(NoBackoff(), 0),  # a retried write could deliver a command twice
                max_connections=4096,  # each command in flight holds one
                protocol=2,
            )
        except ValueError as error:
            raise InputError("a Redis URL looks like redis://HOST:PORT") from error
        where = self._redis.connection_pool.connection_kwargs
        # Not the URL, which may hold a password.
        self._name = where.get("path") or f"{where.get('host')}:{where.get('port', 6379)}"

    async def ping(self) -> None:
        with self._reaching():
            await self._redis.ping()

    async def aclose(self) -> None:
        await self._redis.aclose()

    async def send(self, robot_id: str, command: Command, timeout_s: float) -> Reply:
        command = copy.deepcopy(command)
        command.command_id = uuid.uuid4().hex
        try:
            async with asyncio.timeout(timeout_s):
                replies = await self._follow(_key(robot_id, "replies"), Reply)
                await self._append(_key(robot_id, "commands"), command)
                return await anext(r async for r in replies if r.command_id == command.command_id)
        except TimeoutError:
            raise silent_gateway(robot_id, timeout_s) from None

    async def events(self, robot_ids: Collection[str], wait_s: float) -> list[Delivery]:
        if not robot_ids:
            await asyncio.sleep(wait_s)
            return []
        robot_of = {_key(robot_id, "events"): robot_id for robot_id in robot_ids}
        return [
            # An unreadable entry comes as an empty event, so that it too is acknowledged.
            Delivery(robot_of[key], entry_id, _parse(Event, fields) or Event())
            for key, entry_id, fields in await self._read(dict.fromkeys(robot_of, "0"), wait_s)
        ]

    async def acknowledge(self, delivery: Delivery) -> None:
        with self._reaching():
            await self._redis.xdel(_key(delivery.robot_id, "events"), delivery.receipt)

    async def listen(self, robot_id: str) -> AsyncIterator[Command]:
        return await self._follow(_key(robot_id, "commands"), Command)

    async def reply(self, robot_id: str, reply: Reply) -> None:
        await self._append(_key(robot_id, "replies"), reply)

    async def publish(self, event: Event) -> None:
        with self._reaching():
            await self._redis.xadd(_key(event.robot_id, "events"), {"pb": event.SerializeToString()})

    async def _append(self, key: str, message: Message) -> None:
        with self._reaching():
            batch = self._redis.pipeline(transaction=False)
            batch.xadd(key, {"pb": message.SerializeToString()}, maxlen=_KEPT_ENTRIES)
            await batch.expire(key, _KEPT_S).execute()

    async def _follow(self, key: str, kind: type[M]) -> AsyncIterator[M]:
        """Entries after the present last one. Reading from `$` each time would skip some."""
        with self._reaching():
            newest = await self._redis.xrevrange(key, count=1)

        async def messages(last_id: str) -> AsyncIterator[M]:
            while True:
                for _, entry_id, fields in await self._read({key: last_id}, _BLOCK_S):
                    last_id = entry_id
                    if (message := _parse(kind, fields)) is not None:
                        yield message

        return messages(newest[0][0].decode() if newest else "0")

    async def _read(self, after: dict[str, str], wait_s: float) -> list[tuple[str, str, Any]]:
        block_ms = max(1, round(1000 * min(wait_s, _BLOCK_S)))
        with self._reaching():
            streams = await self._redis.xread(after, count=100, block=block_ms)
        return [
            (key.decode(), entry_id.decode(), fields)
            for key, entries in streams
            for entry_id, fields in entries
        ]

    @contextlib.contextmanager
    def _reaching(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            raise UnavailableError(f"cannot use Redis at {self._name}: {error}") from error


def _key(robot_id: str, stream: str) -> str:
    return f"softgrip:v1:{robot_id}:{stream}"


def _parse(kind: type[M], fields: dict[bytes, bytes]) -> M | None:
    try:
        return kind.FromString(fields[b"pb"])
    except (KeyError, DecodeError):
        log.warning("skipped a stream entry that is not a %s", kind.__name__)
        return None
