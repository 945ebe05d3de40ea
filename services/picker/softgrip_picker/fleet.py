"""The robots that pickers have served, and the stop that must reach them all."""

import asyncio
import contextlib
import logging
from collections.abc import Collection

import sqlalchemy as sa
from prometheus_client import Gauge
from sqlalchemy.exc import IntegrityError

from softgrip.db.schema import credentials, robots
from softgrip.errors import UnavailableError
from softgrip.link import Link
from softgrip.v1.command_pb2 import Command, Signal
from softgrip.v1.picker_pb2 import Robot
from softgrip_picker.contacts import Contacts

log = logging.getLogger(__name__)

_UNCONFIRMED = Gauge("softgrip_unconfirmed_stops", "Robots yet to confirm a fleet-wide stop.")
_ANSWER_S = 1.0
_REPEAT_S = 0.5


class Fleet:
    """A pending stop is in the database, so it outlives the call and the picker that took it."""

    def __init__(self, engine: sa.Engine, link: Link, passing: Collection[str] = ()) -> None:
        """A picker with `passing` robots serves only those, and leaves the rest of a fleet alone."""
        self._engine, self._link, self._passing = engine, link, bool(passing)
        self.robots, self.contacts = set(passing), Contacts(engine)
        self._saved: set[str] = set()  # pending stops, as the database last gave them
        self._unsaved: set[str] = set()  # pending stops that only this picker knows of

    async def enrol(self, robot_id: str) -> None:
        if not self._passing and robot_id not in self.robots:
            with contextlib.suppress(IntegrityError):  # known already
                await self._run(robots.insert().values(robot_id=robot_id, stop_pending=False))
            self.robots.add(robot_id)

    async def survey(self) -> list[Robot]:
        """Ask every robot how it is. One that answers is enrolled, so that a stop of all reaches it."""
        contacts, admitted = await self.contacts.latest(), []
        with contextlib.suppress(UnavailableError):
            admitted = await self._run(sa.select(credentials.c.name).where(credentials.c.role == "robot"))

        async def ask(robot_id: str) -> Robot:
            robot = Robot(robot_id=robot_id)
            if robot_id in contacts:
                robot.last_contact_at.FromDatetime(contacts[robot_id])
            with contextlib.suppress(UnavailableError):
                reply = await self._link.send(robot_id, Command(status=Signal()), _ANSWER_S)
                robot.status.CopyFrom(reply.status)
                robot.last_contact_at.GetCurrentTime()
                self.contacts.note(robot_id)
                await self.enrol(robot_id)
            robot.stop_pending = robot_id in self._saved | self._unsaved
            return robot

        return await asyncio.gather(*map(ask, sorted(self.robots.union(admitted))))

    async def stop_all(self, wait_s: float) -> tuple[list[str], list[str]]:
        """The robots that have confirmed, and those that have not."""
        try:
            everyone = set(
                await self._run(robots.update().values(stop_pending=True).returning(robots.c.robot_id))
            )
        except UnavailableError:  # a stop must not need the database
            everyone = set(self.robots)
            self._unsaved |= everyone
        ends_s = asyncio.get_running_loop().time() + wait_s
        while (pending := await self._round()) and asyncio.get_running_loop().time() < ends_s:
            await asyncio.sleep(_REPEAT_S)
        return sorted(everyone - set(pending)), sorted(pending)

    async def settle(self, robot_id: str) -> None:
        """Deliver a pending stop, so that no grip overtakes it."""
        if robot_id in self._unsaved or await self._pending(robots.c.robot_id == robot_id):
            await self._stop(robot_id)

    async def follow(self, resident: str | None = None) -> None:
        """Learn of the robots that other pickers enrol, and repeat stops. Runs until cancelled.

        The `resident` robot's gateway is in this process, so it belongs to the fleet from the start.
        """
        while True:
            with contextlib.suppress(UnavailableError):
                if resident:
                    await self.enrol(resident)
                self.robots = set(await self._run(sa.select(robots.c.robot_id)))
            _UNCONFIRMED.set(len(await self._round()))
            await asyncio.sleep(_REPEAT_S)

    async def _round(self) -> list[str]:
        pending = set(self._unsaved)
        with contextlib.suppress(UnavailableError):
            self._saved = set(await self._pending())
        pending |= self._saved
        tries = await asyncio.gather(*map(self._stop, pending), return_exceptions=True)
        return [robot_id for robot_id, failure in zip(pending, tries, strict=True) if failure]

    async def _stop(self, robot_id: str) -> None:
        reply = await self._link.send(robot_id, Command(stop=Signal()), _ANSWER_S)
        if reply.refusal:
            raise UnavailableError(f"{robot_id}: {reply.detail}")
        self._unsaved.discard(robot_id)
        self._saved.discard(robot_id)
        with contextlib.suppress(UnavailableError):  # at worst the robot is stopped once more
            await self._run(robots.update().where(robots.c.robot_id == robot_id).values(stop_pending=False))
        log.warning("%s has confirmed the fleet-wide stop", robot_id)

    async def _pending(self, *conditions: sa.ColumnElement[bool]) -> list[str]:
        return await self._run(sa.select(robots.c.robot_id).where(robots.c.stop_pending, *conditions))

    async def _run(self, statement: sa.Executable) -> list[str]:
        def run() -> list[str]:
            with self._engine.begin() as db:
                result = db.execute(statement)
                return list(result.scalars()) if result.returns_rows else []

        return await asyncio.to_thread(run)
