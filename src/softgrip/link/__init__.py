"""The command link between pickers and gateways.

Commands are delivered at most once, in order, and only to a gateway that was listening when they
were sent. Events are delivered until they are acknowledged, but a link may lose them, so a
gateway repeats each until it hears that the database has it.
"""

from collections.abc import AsyncIterator, Collection
from typing import NamedTuple, Protocol

from softgrip.errors import UnavailableError
from softgrip.v1.command_pb2 import Command, Event, Reply


class Delivery(NamedTuple):
    robot_id: str
    receipt: str
    event: Event


class Link(Protocol):
    """Each method raises UnavailableError when the link or the other end is gone."""

    async def send(self, robot_id: str, command: Command, timeout_s: float) -> Reply:
        """Send a command and wait for its reply."""

    async def post(self, robot_id: str, command: Command) -> None:
        """Send a command, and wait for nothing."""

    async def events(self, robot_ids: Collection[str], wait_s: float) -> list[Delivery]:
        """Unacknowledged events, oldest first. Waits up to `wait_s` if there are none."""

    async def acknowledge(self, deliveries: Collection[Delivery]) -> None: ...

    async def listen(self, robot_id: str) -> AsyncIterator[Command]:
        """The commands sent from now on."""

    async def reply(self, robot_id: str, reply: Reply) -> None: ...

    async def publish(self, event: Event) -> None: ...


class SilentError(UnavailableError):
    """The link works, but no reply came."""


def silent_gateway(robot_id: str, timeout_s: float) -> SilentError:
    return SilentError(f"the gateway of {robot_id} did not answer within {timeout_s:g} s")
