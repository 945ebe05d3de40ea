"""OnRobot RG2 and RG2-FT, through a Compute Box.

Their register maps clash: address 0 is the force on one and zeroes the sensors on the other, and
neither says which it is. The URL must name the right model.
"""

import asyncio
import math

from softgrip.grippers import GripperError, Move, Reading, load_profile
from softgrip_gateway.drivers import Address
from softgrip_gateway.drivers.modbus import Unit

_UNIT = 65


class _OnRobot:
    """Both take force, width and a control word in three adjacent registers, in tenths."""

    _FORCE: int
    _GRIP: int
    _STOP: int

    def __init__(self, address: Address) -> None:
        self.profile = load_profile(address.profile)
        self._unit = Unit.over_tcp(address, _UNIT)
        self._goal_mm = 0.0

    async def move(self, move: Move) -> None:
        force = math.floor(10 * move.setting_n * self.profile.convention + 1e-6)  # never up
        self._goal_mm = move.width_mm
        await self._unit.write(self._FORCE, force, round(10 * move.width_mm), self._GRIP)

    async def halt(self) -> None:
        await self._unit.write(self._FORCE + 2, self._STOP)

    def close(self) -> None:
        self._unit.close()

    def _width_mm(self, tenths: int) -> float:
        if not -50 <= tenths <= 10 * self.profile.stroke_mm + 50:
            raise GripperError(f"a width of {tenths / 10:g} mm is impossible; is it an {self.profile.name}?")
        return tenths / 10


class RG2(_OnRobot):
    _FORCE, _GRIP, _STOP = 0, 16, 8  # 16 allows for the fingertips, as the width at 275 does

    async def read(self) -> Reading:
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
        registers = dict(enumerate(await self._unit.read(257, 26), start=257))
        forces_n = tuple(
            tuple(math.nan if registers[status] else registers[status + 2 + axis] / 10 for axis in range(3))
            for status in (257, 266)
        )
        width_mm, busy = self._width_mm(registers[280]), bool(registers[281])
        # "Grip detected" may mean any contact; a stall also leaves the fingers short of their goal.
        stalled = bool(registers[282]) and not busy and width_mm > self._goal_mm + 0.15
        return Reading(asyncio.get_running_loop().time(), width_mm, forces_n, busy, stalled)
