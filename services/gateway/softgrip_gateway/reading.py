"""How the gateway talks to a driver."""

import asyncio
import contextlib

from softgrip.grippers import Gripper, GripperError, Move, Reading

TICK_S = 0.02
_READ_RETRIES = 2


class OneCallAtATime:
    """Makes calls take turns, so that no driver has to."""

    def __init__(self, driver: Gripper) -> None:
        self.profile, self._driver, self._turn = driver.profile, driver, asyncio.Lock()

    async def read(self) -> Reading:
        async with self._turn:
            return await self._driver.read()

    async def move(self, move: Move) -> None:
        async with self._turn:
            await self._driver.move(move)

    async def halt(self) -> None:
        async with self._turn:
            await self._driver.halt()

    def close(self) -> None:
        self._driver.close()


async def read(gripper: Gripper) -> Reading:
    """A lost answer is no fault yet: buses lose some, and a read can be repeated without harm."""
    for _ in range(_READ_RETRIES):
        with contextlib.suppress(GripperError):
            return await gripper.read()
    return await gripper.read()
