"""Stores what gateways report, and tells each gateway what it may now forget."""

import asyncio
import logging

from softgrip.errors import UnavailableError
from softgrip.link import Link
from softgrip.loops import WarnOnce
from softgrip.v1.command_pb2 import Command, Event, Events, Stamp
from softgrip_picker.fleet import Fleet
from softgrip_picker.records import Records

log = logging.getLogger(__name__)

_WAIT_S = 0.5
_GATHER_S = 0.1  # events that wait this long share one transaction
_UNHEARD_S = 30.0  # longer than a grip can take


async def record_events(link: Link, records: Records, fleet: Fleet, *, visiting: bool) -> None:
    """Runs until cancelled. Replicas may store the same event; the second changes nothing.

    A picker that is only `visiting` a robot leaves the events of other databases' picks with it.
    """
    outage = WarnOnce(log, "events are waiting to be recorded: %s")
    while True:
        with outage.tolerated():
            deliveries = await link.events(fleet.robots, _WAIT_S)
            for robot_id, _, event in deliveries:
                event.robot_id = robot_id  # its stream says who sent it, whatever it claims
                fleet.contacts.note(robot_id)
            news = [delivery.event for delivery in deliveries]
            if visiting and news:
                news = await asyncio.to_thread(records.concerning, news)
            await asyncio.to_thread(records.store, news)
            await link.acknowledge(deliveries)
            for robot_id in {event.robot_id for event in news}:
                receipts = [Event(pick_id=e.pick_id, kind=e.kind) for e in news if e.robot_id == robot_id]
                await link.post(robot_id, Command(stored=Events(events=receipts)))
        await asyncio.sleep(_WAIT_S if outage.ongoing else _GATHER_S)


async def settle_lost_grips(link: Link, records: Records, fleet: Fleet) -> None:
    """A Grip that never reached its gateway would stay open for ever. Runs until cancelled."""
    while True:
        await asyncio.sleep(_UNHEARD_S / 3)
        try:
            for pick in await asyncio.to_thread(records.unheard, _UNHEARD_S, fleet.robots):
                await link.post(pick.robot_id, void_grip(pick.pick_id))
        except UnavailableError:
            continue


def void_grip(pick_id: str) -> Command:
    """A grip that no gateway runs. One that knows the pick ignores it; any other records a refusal."""
    command = Command(pick_id=pick_id, stamp=Stamp(epoch=0))
    command.grip.SetInParent()
    return command
