"""The command link inside one process."""

import asyncio
import contextlib
import copy
import uuid
import weakref
from collections.abc import AsyncIterator, Collection, Mapping

from softgrip.errors import UnavailableError
from softgrip.link import Forward, silent_gateway
from softgrip.v1.command_pb2 import Command, Reply


class MemoryLink:
    def __init__(self) -> None:
        self._listeners = weakref.WeakValueDictionary[str, asyncio.Queue[Command]]()
        self._waiting: dict[tuple[str, str], asyncio.Future[Reply]] = {}

    async def send(self, robot_id: str, command: Command, timeout_s: float) -> Reply:
        if robot_id not in self._listeners:
            raise UnavailableError(
                f"the gateway of {robot_id} did not answer: none of that name is connected"
            )
        command = copy.deepcopy(command)  # as a wire would
        command.command_id = uuid.uuid4().hex
        key = robot_id, command.command_id
        self._waiting[key] = asyncio.get_running_loop().create_future()
        self._listeners[robot_id].put_nowait(command)
        try:
            async with asyncio.timeout(timeout_s):
                return await self._waiting[key]
        except TimeoutError:
            raise silent_gateway(robot_id, timeout_s) from None
        finally:
            del self._waiting[key]

    async def send_all(self, commands: Mapping[str, Command], timeout_s: float) -> dict[str, Reply]:
        replies = {}

        async def send(robot_id: str) -> None:
            with contextlib.suppress(UnavailableError):
                replies[robot_id] = await self.send(robot_id, commands[robot_id], timeout_s)

        await asyncio.gather(*map(send, commands))
        return replies

    async def bridge(self, robot_ids: Collection[str], forward: Forward) -> None:
        await asyncio.Event().wait()  # there is no other process

    async def listen(self, robot_id: str) -> AsyncIterator[Command]:
        queue = self._listeners[robot_id] = asyncio.Queue()

        async def commands() -> AsyncIterator[Command]:
            while True:
                yield await queue.get()

        return commands()

    async def reply(self, robot_id: str, reply: Reply) -> None:
        answer = self._waiting.get((robot_id, reply.command_id))
        if answer is not None and not answer.done():
            answer.set_result(copy.deepcopy(reply))
