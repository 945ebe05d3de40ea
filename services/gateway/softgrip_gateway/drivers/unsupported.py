"""A gripper that is known only so that fruit is refused by name. Nothing is ever sent to it."""

from softgrip.grippers import GripperError, Move, Reading, load_profile
from softgrip_gateway.drivers import Address


class Unsupported:
    def __init__(self, address: Address) -> None:
        self.profile = load_profile(address.profile)
        self._error = GripperError(
            f"{self.profile.name} has no driver: at {self.profile.floor_n:g} N or more it crushes soft fruit"
        )

    async def read(self) -> Reading:
        raise self._error

    async def move(self, move: Move) -> None:
        raise self._error

    async def halt(self) -> None:
        pass  # it was never set moving

    def close(self) -> None:
        pass
