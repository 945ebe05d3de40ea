"""The command link on Redis Streams: softgrip:v1:ROBOT:commands, :replies and :events.

There are no consumer groups, so there is no group state for a failover to lose, and nothing is
ever claimed and redelivered. Every stream is bounded in length, and expires when idle.
"""

import asyncio
import contextlib
import logging
import os
from collections.abc import AsyncIterator, Collection, Iterator, Mapping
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
_KEPT_ENTRIES = 100
_KEPT_S = 3600


class RedisLink:
    def __init__(self, url: str, ca_pem: str = "") -> None:
        trust: dict[str, Any] = {"ssl_ca_data": ca_pem} if ca_pem and url.startswith("rediss") else {}
        try:
            self._redis: Any = Redis.from_url(
                url,
                socket_timeout=_SOCKET_TIMEOUT_S,
                socket_connect_timeout=_SOCKET_TIMEOUT_S,
                retry=Retry(NoBackoff(), 0),  # a retried write could deliver a command twice
                max_connections=4096,  # each command in flight holds one
                protocol=2,
                **trust,
            )
        except ValueError:
            raise InputError("a Redis URL looks like redis://HOST:PORT") from None
        where = self._redis.connection_pool.connection_kwargs
        # Not the URL, which may hold a password.
        self._name = where.get("path") or f"{where.get('host')}:{where.get('port', 6379)}"

    async def ping(self) -> None:
        with self._reaching():
            await self._redis.ping()

    async def aclose(self) -> None:
        await self._redis.aclose()

    async def send(self, robot_id: str, command: Command, timeout_s: float) -> Reply:
        command_id, key = os.urandom(12).hex(), _key(robot_id, "commands")
        # Two messages, one after the other, parse as their merge.
        wire = command.SerializeToString() + Command(command_id=command_id).SerializeToString()
        with self._reaching():
            entry_id = await self._redis.xadd(key, {"pb": wire}, maxlen=_KEPT_ENTRIES)
        # An entry's id starts with the server's time, so the reply's id cannot come before this one.
        replies = self._after(_key(robot_id, "replies"), f"{int(entry_id.split(b'-')[0]) - 1}-0", Reply)
        try:
            async with asyncio.timeout(timeout_s):
                return await anext(r async for r in replies if r.command_id == command_id)
        except TimeoutError:
            with self._reaching():  # it may be nobody's name
                await self._redis.expire(key, _KEPT_S)
            raise silent_gateway(robot_id, timeout_s) from None

    async def post(self, robot_id: str, command: Command) -> None:
        await self._append(_key(robot_id, "commands"), command)

    async def admit(self, robots: Mapping[str, tuple[str, str]]) -> None:
        """Make these the only robots' users. Each user has a robot's id and its password's SHA-256."""
        with self._reaching():
            present = {user for user in await self._redis.acl_users() if user.startswith("softgrip-")}
            for user in present - robots.keys():
                await self._redis.acl_deluser(user)  # which also ends its connections
            for user in robots.keys() - present:
                robot_id, sha256 = robots[user]
                reads, *writes = (_key(robot_id, stream) for stream in ("commands", "replies", "events"))
                rules = ["reset", "on", f"#{sha256}", f"%R~{reads}", *(f"%W~{key}" for key in writes)]
                commands = ("+xread", "+xrevrange", "+xadd", "+expire", "+ping", "+select")
                await self._redis.execute_command("ACL", "SETUSER", user, *rules, *commands)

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

    async def acknowledge(self, deliveries: Collection[Delivery]) -> None:
        batch = self._redis.pipeline(transaction=False)
        for delivery in deliveries:
            batch.xdel(_key(delivery.robot_id, "events"), delivery.receipt)
        with self._reaching():
            await batch.execute()

    async def listen(self, robot_id: str) -> AsyncIterator[Command]:
        key = _key(robot_id, "commands")
        with self._reaching():
            newest = await self._redis.xrevrange(key, count=1)
        return self._after(key, newest[0][0].decode() if newest else "0", Command)

    async def reply(self, robot_id: str, reply: Reply) -> None:
        await self._append(_key(robot_id, "replies"), reply)

    async def publish(self, event: Event) -> None:
        await self._append(_key(event.robot_id, "events"), event)

    async def _append(self, key: str, message: Message) -> None:
        batch = self._redis.pipeline(transaction=False)
        batch.xadd(key, {"pb": message.SerializeToString()}, maxlen=_KEPT_ENTRIES)
        with self._reaching():
            await batch.expire(key, _KEPT_S).execute()

    async def _after(self, key: str, last_id: str, kind: type[M]) -> AsyncIterator[M]:
        """Tracks the last id, because reading from `$` each time would skip entries."""
        while True:
            for _, entry_id, fields in await self._read({key: last_id}, _BLOCK_S):
                last_id = entry_id
                if (message := _parse(kind, fields)) is not None:
                    yield message

    async def _read(self, after: dict[str, str], wait_s: float) -> list[tuple[str, str, Any]]:
        block_ms = max(1, round(1000 * min(wait_s, _BLOCK_S)))
        with self._reaching():
            streams = await self._redis.xread(after, count=2 * _KEPT_ENTRIES, block=block_ms)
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
