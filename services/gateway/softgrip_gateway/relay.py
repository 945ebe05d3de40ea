"""Connects a gateway to the command link, and keeps trying while the link is down."""

import asyncio
import contextlib
import logging
import weakref
from collections.abc import AsyncIterator

from prometheus_client import Gauge

from softgrip.errors import UnavailableError
from softgrip.link import Link
from softgrip.loops import WarnOnce, cancel_until_done
from softgrip.v1.command_pb2 import Command
from softgrip_gateway.gateway import Gateway

log = logging.getLogger(__name__)

_RETRY_S = 0.25
_REPEAT_S = 3.0
_IN_FLIGHT = 40
_SPOOLED = Gauge("softgrip_gateway_spooled_events", "Events that the database does not have yet.")
_ALARM = Gauge("softgrip_gateway_alarm", "1 while the gateway's status has an alarm.")


async def relay(gateway: Gateway, link: Link, listening: asyncio.Event) -> None:
    """Run `gateway` until cancelled. Sets `listening` once commands can reach it."""
    async with asyncio.TaskGroup() as group:
        loops = gateway.run(), _publish(gateway, link), _raise_alarms(gateway)
        tasks = weakref.WeakSet(group.create_task(loop) for loop in loops)
        try:
            async for command in _commands(gateway.robot_id, link, listening):
                # A task each, so that a stop never waits for a grip to finish.
                tasks.add(group.create_task(_answer(gateway, link, command)))
        finally:
            for task in tasks:  # the group would ask only once, and then wait for ever
                cancel_until_done(task)


async def _commands(robot_id: str, link: Link, listening: asyncio.Event) -> AsyncIterator[Command]:
    outage = WarnOnce(log, "%s; no commands until it is back")
    while True:
        with outage.tolerated():
            commands = await link.listen(robot_id)  # what was sent meanwhile is never run
            listening.set()
            outage.end()
            async for command in commands:
                yield command
        await asyncio.sleep(_RETRY_S)


async def _answer(gateway: Gateway, link: Link, command: Command) -> None:
    if not command.HasField("stop"):
        await asyncio.sleep(0)  # lets any stop that arrived with it go first
    reply = await gateway.handle(command)
    if not command.command_id:  # nobody is waiting
        return
    reply.command_id = command.command_id
    with contextlib.suppress(UnavailableError):  # the sender times out, and may ask again
        await link.reply(gateway.robot_id, reply)


async def _publish(gateway: Gateway, link: Link) -> None:
    """Send each spooled event, and again from time to time until the database has it."""
    clock = asyncio.get_running_loop().time
    sent_s: dict[tuple[str, int], float] = {}
    while True:
        gateway.news.clear()
        spooled = {(event.pick_id, event.kind): event for event in gateway.journal.oldest_events(_IN_FLIGHT)}
        sent_s = {key: at_s for key, at_s in sent_s.items() if key in spooled and clock() < at_s + _REPEAT_S}
        with contextlib.suppress(UnavailableError):
            for key in [key for key in spooled if key not in sent_s]:
                await link.publish(spooled[key])
                sent_s[key] = clock()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_REPEAT_S / 3 if spooled else None):
                await gateway.news.wait()


async def _raise_alarms(gateway: Gateway) -> None:
    raised = ""
    while True:
        status = gateway.status()
        if status.alarm and status.alarm != raised:
            log.error("pick %s: alarm: %s", status.active_pick_id, status.alarm)
        raised = status.alarm
        _ALARM.set(bool(raised))
        _SPOOLED.set(status.spooled)
        await asyncio.sleep(1)
