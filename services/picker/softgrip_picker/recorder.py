"""Stores what gateways report by themselves, such as a drop that no caller is waiting for."""

import asyncio
import logging
import time
from collections.abc import Collection

from sqlalchemy.exc import OperationalError

from softgrip.errors import UnavailableError
from softgrip.link import Link
from softgrip_picker.records import Records

log = logging.getLogger(__name__)

_WAIT_S = 0.5
_FOLLOW_S = 600.0  # a robot's last events come just after its last pick is closed


async def record_events(link: Link, records: Records, only: Collection[str] = ()) -> None:
    """Follow `only` those robots, or else each one with a pick under way. Runs until cancelled."""
    last_seen_s: dict[str, float] = {}
    warned = False
    while True:
        try:
            now_s = time.monotonic()
            at_work = only or await asyncio.to_thread(records.robots_at_work)
            last_seen_s |= dict.fromkeys(at_work, now_s)
            last_seen_s = {robot: at for robot, at in last_seen_s.items() if now_s < at + _FOLLOW_S}
            for delivery in await link.events(last_seen_s, _WAIT_S):
                event = delivery.event
                await asyncio.to_thread(records.advance, delivery.robot_id, event.pick_id, event.result)
                await link.acknowledge(delivery)
            warned = False
        except (UnavailableError, OperationalError) as error:
            if not warned:
                log.warning("events are waiting to be recorded: %s", error)
            warned = True
            await asyncio.sleep(_WAIT_S)
