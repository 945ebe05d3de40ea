"""The robots that pickers have heard from, and the stops that must reach them."""

import asyncio
import contextlib
import logging
import uuid
from collections.abc import Collection
from typing import Any

import sqlalchemy as sa
from prometheus_client import Gauge

from softgrip.db import reading, upsert
from softgrip.db.schema import credentials, robots
from softgrip.errors import SoftgripError, UnavailableError
from softgrip.link import Link
from softgrip.outcomes import raise_if_refused
from softgrip.v1.command_pb2 import Command, GatewayStatus, Signal
from softgrip.v1.picker_pb2 import Robot
from softgrip_records.contacts import Contacts

log = logging.getLogger(__name__)

_UNCONFIRMED = Gauge("softgrip_unconfirmed_stops", "Robots yet to confirm a stop.")
_ANSWER_S = 1.0
_REPEAT_S = 0.5
_AT_ONCE_S = 0.1
_PENDING = sa.select(robots.c.robot_id, robots.c.stop_key).where(robots.c.stop_key.is_not(None))
_PENDING_FOR = _PENDING.where(robots.c.robot_id == sa.bindparam("name"))
_ADMITTED = sa.select(credentials.c.name).where(credentials.c.role == "robot")


class Fleet:
    """Owns the list of robots, and each stop until its gateway confirms it.

    A pending stop is in the database, so it outlives the call and the picker that took it.
    """

    def __init__(self, engine: sa.Engine, link: Link) -> None:
        self._engine, self._link, self.contacts = engine, link, Contacts(engine)
        self._robots: set[str] = set()
        self._saved: dict[str, str] = {}  # each pending stop's key, as the database last gave them
        self._unsaved: dict[str, str] = {}  # pending stops that only this picker knows of

    async def heard(self, robot_id: str, permit_s: float | None = None) -> None:
        self.contacts.note(robot_id, permit_s)
        if robot_id not in self._robots:
            self._robots.add(robot_id)
            with contextlib.suppress(UnavailableError):  # a release must not need the database
                await self._run(
                    upsert(self._engine, robots).values(robot_id=robot_id).on_conflict_do_nothing()
                )

    async def survey(self) -> list[Robot]:
        """Ask every robot how it is."""

        async def ask(robot_id: str) -> Robot:
            robot = Robot(robot_id=robot_id)
            with contextlib.suppress(UnavailableError):
                robot.status.CopyFrom(
                    (await self._link.send(robot_id, Command(status=Signal()), _ANSWER_S)).status
                )
                await self.heard(robot_id)
            return robot

        found = await asyncio.gather(*map(ask, sorted(await self._everyone())))
        contacts = await self.contacts.latest()
        for robot in found:
            robot.stop_pending = robot.robot_id in self._saved | self._unsaved
            if contact := contacts.get(robot.robot_id):
                robot.last_contact_at.FromDatetime(contact.heard_at)
                if contact.permit_ends_at and (
                    robot.status.HasField("permit_s") or not robot.HasField("status")
                ):
                    robot.permit_ends_at.FromDatetime(contact.permit_ends_at)
        return found

    async def stop(self, robot_id: str, key: str) -> GatewayStatus:
        """It goes on if the caller gives up."""
        stopping = asyncio.create_task(self._stop(robot_id, key))
        stopping.add_done_callback(lambda task: task.cancelled() or task.exception())
        return await asyncio.shield(stopping)

    async def stop_all(self, wait_s: float) -> tuple[list[str], list[str]]:
        key, clock, known = uuid.uuid4().hex, asyncio.get_running_loop().time, set(self._robots)
        ends_s, pending = clock() + wait_s, dict.fromkeys(known, key)
        self._unsaved |= pending
        # A stop must not wait for the database.
        first = asyncio.gather(*(self._send(robot_id, key) for robot_id in known), return_exceptions=True)
        with contextlib.suppress(UnavailableError):
            known |= {name for (name,) in await self._run(sa.select(robots.c.robot_id))}
        await self._keep(known, key)
        await first
        while (waiting := await self._repeat()) and clock() < ends_s:
            await asyncio.sleep(_REPEAT_S)
        return sorted(known - waiting), sorted(waiting)

    async def deliver_stop(self, robot_id: str, *, ask_database: bool = True) -> None:
        """Raises if a stop is pending, and its gateway does not confirm it now."""
        pending = self._saved
        if ask_database:
            with contextlib.suppress(UnavailableError):
                pending = dict(await self._run(_PENDING_FOR, name=robot_id))
        if key := self._unsaved.get(robot_id) or pending.get(robot_id):
            await self._deliver(robot_id, key)

    async def follow(self) -> None:
        """Learn of the robots that other pickers have heard, and repeat stops. Runs until cancelled."""
        while True:
            with contextlib.suppress(UnavailableError):
                self._robots = {name for (name,) in await self._run(sa.select(robots.c.robot_id))}
            for _ in range(10):
                _UNCONFIRMED.set(len(await self._repeat()))
                await asyncio.sleep(_REPEAT_S)

    async def _stop(self, robot_id: str, key: str) -> GatewayStatus:
        sending = asyncio.create_task(self._send(robot_id, key))
        if (await asyncio.wait([sending], timeout=_AT_ONCE_S))[0] and not sending.exception():
            return sending.result()
        if kept := robot_id in await self._everyone():
            await self._keep([robot_id], key)
        try:
            status = await sending
        except UnavailableError as error:
            fate = "the stop is repeated until it does" if kept else "this fleet knows no such robot"
            raise UnavailableError(f"{error}; {fate}") from None
        await self._forget(robot_id, key)
        return status

    async def _keep(self, robot_ids: Collection[str], key: str) -> None:
        pending = dict.fromkeys(sorted(robot_ids), key)
        self._unsaved |= pending
        insert = upsert(self._engine, robots).values(
            [{"robot_id": name, "stop_key": key} for name in pending]
        )
        with contextlib.suppress(UnavailableError):
            if pending:
                await self._run(
                    insert.on_conflict_do_update(index_elements=["robot_id"], set_={"stop_key": key})
                )
            self._saved |= pending
            self._unsaved = dict(self._unsaved.items() - pending.items())

    async def _repeat(self) -> set[str]:
        """Gives the robots that still have not confirmed."""
        with contextlib.suppress(UnavailableError):
            self._saved = dict(await self._run(_PENDING))
        pending = self._saved | self._unsaved
        tries = await asyncio.gather(*map(self._deliver, pending, pending.values()), return_exceptions=True)
        for failure in tries:
            if failure and not isinstance(failure, SoftgripError):
                raise failure
        return {robot_id for robot_id, failure in zip(pending, tries, strict=True) if failure}

    async def _deliver(self, robot_id: str, key: str) -> None:
        await self._send(robot_id, key)
        await self._forget(robot_id, key)
        log.warning("%s has confirmed its stop", robot_id)

    async def _send(self, robot_id: str, key: str) -> GatewayStatus:
        reply = await self._link.send(robot_id, Command(stop=Signal(), stop_key=key), _ANSWER_S)
        return raise_if_refused(reply).status

    async def _forget(self, robot_id: str, key: str) -> None:
        """Only this stop: a newer one may be waiting."""
        for pending in (self._saved, self._unsaved):
            if pending.get(robot_id) == key:
                del pending[robot_id]
        with contextlib.suppress(UnavailableError):  # a repeat latches nothing more
            mine = robots.c.robot_id == robot_id, robots.c.stop_key == key
            await self._run(robots.update().where(*mine).values(stop_key=None))

    async def _everyone(self) -> set[str]:
        with contextlib.suppress(UnavailableError):
            self._robots = {name for (name,) in await self._run(sa.select(robots.c.robot_id))}
            return self._robots | {name for (name,) in await self._run(_ADMITTED)}
        return set(self._robots)

    async def _run(self, statement: sa.Executable, **values: str) -> list[Any]:
        # On SQLite a read takes the write lock too, so a grip's check waits for a stop being written.
        plain = statement.is_select and self._engine.name == "postgresql"

        def run() -> list[Any]:
            with reading(self._engine) if plain else self._engine.begin() as db:
                result = db.execute(statement, values)
                return list(map(tuple, result)) if result.returns_rows else []

        return await asyncio.to_thread(run)
