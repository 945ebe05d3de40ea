"""The command link on Redis Streams: softgrip:v1:ROBOT:commands and :replies.

There are no consumer groups, so there is no group state for a failover to lose, and nothing is
ever claimed and redelivered. Every stream is bounded in length, and expires when idle.
"""

import asyncio
import contextlib
import logging
import os
import ssl
from collections.abc import AsyncIterator, Iterator, Mapping
from typing import Any, TypeVar

import redis
from google.protobuf.message import DecodeError, Message
from redis.asyncio.retry import Retry
from redis.backoff import NoBackoff

from softgrip.errors import UnavailableError
from softgrip.link import silent_gateway
from softgrip.link.redis_url import RedisUrl
from softgrip.v1.command_pb2 import Command, Reply

log = logging.getLogger(__name__)

M = TypeVar("M", bound=Message)

_BLOCK_S = 2.5
_SOCKET_TIMEOUT_S = 4.0  # longer than any blocking read
_KEPT_ENTRIES = 100
_KEPT_S = 3600


def tls_options(url: str, ca_pem: str) -> dict[str, Any]:
    """For redis-py: a rediss:// server must prove its name, to `ca_pem` or to the system's authorities."""
    if not url.lower().startswith("rediss"):
        return {}
    return {"ssl_cert_reqs": ssl.CERT_REQUIRED, "ssl_check_hostname": True, "ssl_ca_data": ca_pem or None}


class RedisLink:
    def __init__(self, url: str, ca_pem: str = "") -> None:
        where = RedisUrl.parse(url)
        self._name = where.place
        self._redis: Any = where.open(
            socket_timeout=_SOCKET_TIMEOUT_S,
            socket_connect_timeout=_SOCKET_TIMEOUT_S,
            retry=Retry(NoBackoff(), 0),  # a retried write could deliver a command twice
            max_connections=4096,  # each command in flight holds one
            protocol=2,
            **tls_options(url, ca_pem),
        )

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

    async def admit(self, robots: Mapping[str, tuple[str, str]]) -> None:
        """Make these the only robots' users. Each user has a robot's id and its password's SHA-256."""
        with self._reaching():
            present = {user for user in await self._redis.acl_users() if user.startswith("softgrip-")}
            for user in present - robots.keys():
                await self._redis.acl_deluser(user)  # which also ends its connections
            for user in robots.keys() - present:
                robot_id, sha256 = robots[user]
                reads, writes = _key(robot_id, "commands"), _key(robot_id, "replies")
                rules = ["reset", "on", f"#{sha256}", f"%R~{reads}", f"%W~{writes}"]
                commands = ("+xread", "+xrevrange", "+xadd", "+expire", "+ping", "+select")
                await self._redis.execute_command("ACL", "SETUSER", user, *rules, *commands)

    async def listen(self, robot_id: str) -> AsyncIterator[Command]:
        key = _key(robot_id, "commands")
        with self._reaching():
            newest = await self._redis.xrevrange(key, count=1)
        return self._after(key, newest[0][0].decode() if newest else "0", Command)

    async def reply(self, robot_id: str, reply: Reply) -> None:
        key, batch = _key(robot_id, "replies"), self._redis.pipeline(transaction=False)
        batch.xadd(key, {"pb": reply.SerializeToString()}, maxlen=_KEPT_ENTRIES)
        with self._reaching():
            await batch.expire(key, _KEPT_S).execute()

    async def _after(self, key: str, last_id: str | bytes, kind: type[M]) -> AsyncIterator[M]:
        """Tracks the last id, because reading from `$` each time would skip entries."""
        while True:
            with self._reaching():
                streams = await self._redis.xread({key: last_id}, block=round(1000 * _BLOCK_S))
            for entry_id, fields in streams[0][1] if streams else ():
                last_id = entry_id
                if (message := _parse(kind, fields)) is not None:
                    yield message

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
