"""OnRobot RG2 and RG2-FT, through a Compute Box.

Their register maps clash: address 0 is the force on one and zeroes the sensors on the other, and an
RG6 takes an RG2's commands and crushes. So the gripper is asked what it is before anything else.
"""

import asyncio
import math

from softgrip.grippers import GripperError, Move, Reading, load_profile
from softgrip_gateway.drivers import Address
from softgrip_gateway.drivers.modbus import Unit

_UNIT = 65
_WIDEST_MM = 115  # bare fingers open 110
_PRODUCT = 0x0600
_PRODUCTS = {0x20: "RG2", 0x21: "RG6", 0x22: "RG2-FT"}


class _OnRobot:
    """Both take force, width and a control word in three adjacent registers, in tenths."""

    _FORCE: int
    _GRIP: int
    _STOP: int

    def __init__(self, address: Address) -> None:
        self.profile = load_profile(address.profile)
        self._unit = Unit.over_tcp(address, _UNIT)
        self.endpoint = self._unit.endpoint
        self._goal_mm = 0.0
        self._identified_on: int | None = None

    async def move(self, move: Move) -> None:
        force = math.floor(10 * move.setting_n * self.profile.convention + 1e-6)  # never up
        self._goal_mm = move.width_mm
        await self._identify()
        await self._unit.write(self._FORCE, force, round(10 * move.width_mm), self._GRIP)

    async def halt(self) -> None:
        await self._identify()
        await self._unit.write(self._FORCE + 2, self._STOP)

    def close(self) -> None:
        self._unit.close()

    async def _identify(self) -> None:
        """Again after any break in the talk, in which a tool changer may have swapped the gripper."""
        if self._identified_on == self._unit.breaks and self._unit.connected:
            return
        (code,) = await self._unit.read(_PRODUCT)
        if (found := _PRODUCTS.get(code)) != self.profile.name.upper():
            what = f"an OnRobot {found}" if found else f"an unknown product (code {code:#x})"
            raise GripperError(
                f"the gripper at {self._unit.name} is {what}, not an {self.profile.name.upper()}"
            )
        self._identified_on = self._unit.breaks

    def _width_mm(self, tenths: int) -> float:
        if not -50 <= tenths <= 10 * _WIDEST_MM:
            raise GripperError(f"a width of {tenths / 10:g} mm is impossible")
        return tenths / 10


class RG2(_OnRobot):
    _FORCE, _GRIP, _STOP = 0, 16, 8  # 16 allows for the fingertips, as the width at 275 does

    async def read(self) -> Reading:
        await self._identify()
        registers = dict(enumerate(await self._unit.read(258, 18), start=258))
        status = registers[268]
        if status & 0b1111100:
            raise GripperError(
                "a safety switch of the RG2 is pressed or has tripped; a trip needs a power cycle"
            )
        now_s = asyncio.get_running_loop().time()
        return Reading(now_s, self._width_mm(registers[275]), (), bool(status & 1), bool(status & 2))


class RG2FT(_OnRobot):
    """The gateway tares in software, so the sensors' own zero is never touched."""

    _FORCE, _GRIP, _STOP = 2, 1, 0

    async def read(self) -> Reading:
        await self._identify()
        registers = dict(enumerate(await self._unit.read(257, 26), start=257))
        forces_n = tuple(
            tuple(math.nan if registers[status] else registers[status + 2 + axis] / 10 for axis in range(3))
            for status in (257, 266)
        )
        width_mm, busy = self._width_mm(registers[280]), bool(registers[281])
        # "Grip detected" may mean any contact; a stall also leaves the fingers short of their goal.
        stalled = bool(registers[282]) and not busy and width_mm > self._goal_mm + 0.15
        return Reading(asyncio.get_running_loop().time(), width_mm, forces_n, busy, stalled)
