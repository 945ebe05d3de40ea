"""Reaches on-board robots by the same commands as thin ones, over the stream that each keeps open."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Mapping

from softgrip.link import FleetLink
from softgrip.link.memory import MemoryLink
from softgrip.v1.command_pb2 import Command, GatewayStatus, Reply

_FRESH_S = 5.0  # after this long in silence, a robot may have gone to another replica
_RECENT_S = 2.5  # a robot reports its status every 2 s
_ANSWER_S = 2.0


class Attachment:
    """One robot's open stream: the commands to write to it, and what was last read from it."""

    def __init__(self, commands: AsyncIterator[Command]) -> None:
        self.commands, self._heard_s = commands, time.monotonic()
        self._status: GatewayStatus | None = None

    def heard(self, status: GatewayStatus | None) -> None:
        self._status, self._heard_s = status, time.monotonic()

    @property
    def fresh(self) -> bool:
        return time.monotonic() < self._heard_s + _FRESH_S

    @property
    def recent_status(self) -> GatewayStatus | None:
        return self._status if time.monotonic() < self._heard_s + _RECENT_S else None


class AttachedLink:
    """A link that goes straight to a robot that is attached here, and to any other over the shared one."""

    def __init__(self, shared: FleetLink) -> None:
        self._shared, self._direct = shared, MemoryLink()
        self._attached: dict[str, Attachment] = {}

    @contextlib.asynccontextmanager
    async def attach(self, robot_id: str) -> AsyncIterator[Attachment]:
        attachment = self._attached[robot_id] = Attachment(await self._direct.listen(robot_id))
        try:
            yield attachment
        finally:
            if self._attached.get(robot_id) is attachment:  # or a newer stream has taken its place
                del self._attached[robot_id]

    async def send(self, robot_id: str, command: Command, timeout_s: float) -> Reply:
        link = self._direct if self._is_here(robot_id) else self._shared
        return self._known_reply(robot_id, command) or await link.send(robot_id, command, timeout_s)

    async def send_all(self, commands: Mapping[str, Command], timeout_s: float) -> dict[str, Reply]:
        replies, here, elsewhere = {}, dict[str, Command](), dict[str, Command]()
        for robot_id, command in commands.items():
            if reply := self._known_reply(robot_id, command):
                replies[robot_id] = reply
            else:
                (here if self._is_here(robot_id) else elsewhere)[robot_id] = command
        far, near = await asyncio.gather(
            self._shared.send_all(elsewhere, timeout_s), self._direct.send_all(here, timeout_s)
        )
        return replies | far | near

    async def listen(self, robot_id: str) -> AsyncIterator[Command]:
        return await self._direct.listen(robot_id)

    async def reply(self, robot_id: str, reply: Reply) -> None:
        await self._direct.reply(robot_id, reply)

    async def bridge(self) -> None:
        """Pass on what other replicas send to the robots that are attached here, until cancelled."""

        async def forward(robot_id: str, command: Command) -> Reply:
            known = self._known_reply(robot_id, command)
            return known or await self._direct.send(robot_id, command, _ANSWER_S)

        await self._shared.bridge(self._attached.keys(), forward)

    def _is_here(self, robot_id: str) -> bool:
        return robot_id in self._attached and self._attached[robot_id].fresh

    def _known_reply(self, robot_id: str, command: Command) -> Reply | None:
        attachment = self._attached.get(robot_id) if command.recent_will_do else None
        return Reply(status=status) if attachment and (status := attachment.recent_status) else None
