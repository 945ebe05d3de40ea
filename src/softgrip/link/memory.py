"""The command link inside one process."""

import asyncio
import contextlib
import copy
import uuid
from collections.abc import AsyncIterator, Collection

from softgrip.link import Delivery, silent_gateway
from softgrip.v1.command_pb2 import Command, Event, Reply


class MemoryLink:
    def __init__(self) -> None:
        self._listeners: dict[str, asyncio.Queue[Command]] = {}
        self._waiting: dict[tuple[str, str], asyncio.Future[Reply]] = {}
        self._events: dict[str, Delivery] = {}
        self._news = asyncio.Condition()

    async def send(self, robot_id: str, command: Command, timeout_s: float) -> Reply:
        command = copy.deepcopy(command)  # as a wire would
        command.command_id = uuid.uuid4().hex
        key = robot_id, command.command_id
        self._waiting[key] = asyncio.get_running_loop().create_future()
        await self.post(robot_id, command)
        try:
            async with asyncio.timeout(timeout_s):
                return await self._waiting[key]
        except TimeoutError:
            raise silent_gateway(robot_id, timeout_s) from None
        finally:
            del self._waiting[key]

    async def post(self, robot_id: str, command: Command) -> None:
        if robot_id in self._listeners:
            self._listeners[robot_id].put_nowait(command)

    async def events(self, robot_ids: Collection[str], wait_s: float) -> list[Delivery]:
        def pending() -> list[Delivery]:
            return [each for each in self._events.values() if each.robot_id in robot_ids]

        async with self._news:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(wait_s):
                    await self._news.wait_for(pending)
        return pending()

    async def acknowledge(self, deliveries: Collection[Delivery]) -> None:
        for delivery in deliveries:
            self._events.pop(delivery.receipt, None)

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

    async def publish(self, event: Event) -> None:
        receipt = f"{event.robot_id}:{event.pick_id}:{event.kind}"  # a repeat takes no more room
        self._events[receipt] = Delivery(event.robot_id, receipt, copy.deepcopy(event))
        async with self._news:
            self._news.notify_all()
