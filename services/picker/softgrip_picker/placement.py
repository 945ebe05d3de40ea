"""What a picker needs from wherever it runs: a place for plans, and a way to stop its robots."""

from collections.abc import Sequence
from typing import Protocol

from softgrip.errors import InputError, UnavailableError
from softgrip.link import Link
from softgrip.outcomes import raise_if_refused
from softgrip.v1.command_pb2 import Command, GatewayStatus, Signal
from softgrip.v1.picker_pb2 import Pick, Robot

_ANSWER_S = 2.0


class Plans(Protocol):
    """The database in the cluster, and the journal on board."""

    async def add(self, planned: Sequence[Pick]) -> None: ...

    async def revise(self, planned: Sequence[Pick]) -> None:
        """Replace plans with better ones, but none that the gateway has written of."""

    async def get(self, pick_id: str) -> Pick:
        """Its result may be behind the gateway's."""


class NoPlans:
    """For a picker whose database cannot be opened, and which is there only to stop and release."""

    def __init__(self, cause: str) -> None:
        self._cause = cause

    async def add(self, planned: Sequence[Pick]) -> None:
        raise UnavailableError(self._cause)

    async def revise(self, planned: Sequence[Pick]) -> None:
        raise UnavailableError(self._cause)

    async def get(self, pick_id: str) -> Pick:
        raise UnavailableError(self._cause)


class Robots(Protocol):
    async def heard(self, robot_id: str) -> None:
        """Its gateway has answered, so a stop of all must cover it."""

    async def deliver_stop(self, robot_id: str) -> None:
        """Any stop that still waits for it, so that no grip or reset overtakes that."""

    async def stop(self, robot_id: str, key: str) -> GatewayStatus: ...

    async def stop_all(self, wait_s: float) -> tuple[list[str], list[str]]:
        """Those that have confirmed, and those that have not."""

    async def survey(self) -> list[Robot]: ...


class OneRobot:
    """For a picker in the same process as its only gateway, where no stop has to wait."""

    def __init__(self, link: Link, robot_id: str) -> None:
        self._link, self._robot_id = link, robot_id

    async def heard(self, robot_id: str) -> None:
        pass

    async def deliver_stop(self, robot_id: str) -> None:
        pass

    async def stop(self, robot_id: str, key: str) -> GatewayStatus:
        reply = await self._link.send(robot_id, Command(stop=Signal(), stop_key=key), _ANSWER_S)
        return raise_if_refused(reply).status

    async def stop_all(self, wait_s: float) -> tuple[list[str], list[str]]:
        await self.stop(self._robot_id, "")
        raise InputError(f"only {self._robot_id} was stopped: this picker serves no other. Ask the fleet's")

    async def survey(self) -> list[Robot]:
        status = (await self._link.send(self._robot_id, Command(status=Signal()), _ANSWER_S)).status
        return [Robot(robot_id=self._robot_id, status=status)]
