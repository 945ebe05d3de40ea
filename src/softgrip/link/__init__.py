"""The command link between pickers and gateways.

Commands are delivered at most once, in order, and only to a gateway that was listening when they
were sent.
"""

from collections.abc import AsyncIterator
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


def silent_gateway(robot_id: str, timeout_s: float) -> UnavailableError:
    return UnavailableError(f"the gateway of {robot_id} did not answer within {timeout_s:g} s")
