"""Connects a gateway to the command link, and keeps trying while the link is down."""

import asyncio
import contextlib
import logging
from collections.abc import AsyncIterator

from prometheus_client import Gauge

from softgrip.errors import UnavailableError
from softgrip.link import Link
from softgrip.v1.command_pb2 import Command
from softgrip_gateway.gateway import Gateway

log = logging.getLogger(__name__)

_RETRY_S = 0.25
_ALARM = Gauge("softgrip_gateway_alarm", "1 while the gateway's status has an alarm.")


async def relay(gateway: Gateway, link: Link, listening: asyncio.Event) -> None:
    """Run `gateway` until cancelled. Sets `listening` once commands can reach it."""
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(gateway.run())
        tasks.create_task(_publish(gateway, link))
        tasks.create_task(_raise_alarms(gateway))
        async for command in _commands(gateway.robot_id, link, listening):
            # A task each, so that a stop never waits for a grip to finish.
            tasks.create_task(_answer(gateway, link, command))


async def _commands(robot_id: str, link: Link, listening: asyncio.Event) -> AsyncIterator[Command]:
    warned = False
    while True:
        try:
            commands = await link.listen(robot_id)  # what was sent meanwhile is never run
            listening.set()
            warned = False
            async for command in commands:
                yield command
        except UnavailableError as error:
            if not warned:
                log.warning("%s; no commands until it is back", error)
            warned = True
            await asyncio.sleep(_RETRY_S)


async def _answer(gateway: Gateway, link: Link, command: Command) -> None:
    if not command.HasField("stop"):
        await asyncio.sleep(0)  # lets any stop that arrived with it go first
    reply = await gateway.handle(command)
    reply.command_id = command.command_id
    with contextlib.suppress(UnavailableError):  # the sender times out, and may ask again
        await link.reply(gateway.robot_id, reply)


async def _publish(gateway: Gateway, link: Link) -> None:
    while True:
        gateway.news.clear()
        while oldest := gateway.journal.oldest_event():
            number, event = oldest
            try:
                await link.publish(event)
                gateway.journal.forget_event(number)
            except UnavailableError:
                await asyncio.sleep(_RETRY_S)
        await gateway.news.wait()


async def _raise_alarms(gateway: Gateway) -> None:
    raised = ""
    while True:
        if (alarm := gateway.status().alarm) and alarm != raised:
            log.error("alarm: %s", alarm)
        raised = alarm
        _ALARM.set(bool(alarm))
        await asyncio.sleep(_RETRY_S)
