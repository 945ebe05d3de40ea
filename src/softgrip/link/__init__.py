"""The command link between pickers and gateways.

Commands are delivered at most once, in order, and only to a gateway that was listening when they
were sent.
"""

from collections.abc import AsyncIterator, Awaitable, Callable, Collection, Mapping
from typing import Protocol

from softgrip.errors import UnavailableError
from softgrip.v1.command_pb2 import Command, Reply


class Link(Protocol):
    """Each method raises UnavailableError when the link or the other end is gone."""

    async def send(self, robot_id: str, command: Command, timeout_s: float) -> Reply:
        """Send a command and wait for its reply."""

    async def listen(self, robot_id: str) -> AsyncIterator[Command]:
        """The commands sent from now on."""

    async def reply(self, robot_id: str, reply: Reply) -> None: ...


Forward = Callable[[str, Command], Awaitable[Reply]]


class FleetLink(Link, Protocol):
    """What a picker needs to reach many robots at once."""

    async def send_all(self, commands: Mapping[str, Command], timeout_s: float) -> dict[str, Reply]:
        """A command for each robot. It gives the replies that came in time, and raises nothing."""

    async def bridge(self, robot_ids: Collection[str], forward: Forward) -> None:
        """Answer what other processes send to these robots, until cancelled. The collection may change."""


def silent_gateway(robot_id: str, timeout_s: float) -> UnavailableError:
    return UnavailableError(f"the gateway of {robot_id} did not answer within {timeout_s:g} s")
