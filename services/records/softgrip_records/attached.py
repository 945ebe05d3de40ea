"""Reaches on-board robots by the same commands as thin ones, over the stream that each keeps open."""

import asyncio
import time
from collections.abc import AsyncIterator

from softgrip.link import Link
from softgrip.link.memory import MemoryLink
from softgrip.link.relay import relay
from softgrip.v1.command_pb2 import Command, Reply

_FRESH_S = 5.0  # after this long in silence, a robot may have gone to another replica
_ANSWER_S = 2.0


class AttachedLink:
    """A link that goes straight to a robot that is attached here, and to any other over the shared one."""

    def __init__(self, shared: Link) -> None:
        self._shared, self._direct = shared, MemoryLink()
        self._heard_s: dict[str, float] = {}

    async def send(self, robot_id: str, command: Command, timeout_s: float) -> Reply:
        here = time.monotonic() < self._heard_s.get(robot_id, -_FRESH_S) + _FRESH_S
        return await (self._direct if here else self._shared).send(robot_id, command, timeout_s)

    async def listen(self, robot_id: str) -> AsyncIterator[Command]:
        """For the robot's stream, which must call `heard` for as long as it lasts."""
        return await self._direct.listen(robot_id)

    async def reply(self, robot_id: str, reply: Reply) -> None:
        await self._direct.reply(robot_id, reply)

    def heard(self, robot_id: str) -> None:
        self._heard_s[robot_id] = time.monotonic()

    async def bridge(self, robot_id: str) -> None:
        """Pass on what other replicas send to this robot, until cancelled."""
        try:
            await relay(
                robot_id,
                lambda sent: self._direct.send(robot_id, sent, _ANSWER_S),
                self._shared,
                asyncio.Event(),
            )
        finally:
            self._heard_s.pop(robot_id, None)
