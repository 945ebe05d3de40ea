"""Fingers on a Dynamixel X servo, in current-based position mode.

The motor's current caps the force, but friction in the gears takes an unknown part of it. So the
current is never reported as a sensor's force: a load-cell table says what each setting gives.
"""

import asyncio
import dataclasses
import math
import struct
from pathlib import Path

from softgrip.errors import InputError
from softgrip.grippers import GripperError, Move, NotHomedError, Reading, load_profile
from softgrip_gateway.drivers import Address
from softgrip_gateway.drivers.dynamixel_bus import Servo
from softgrip_gateway.drivers.linkage import Linkage

_MODEL, _DRIVE_MODE, _MODE, _CURRENT_LIMIT = 0, 10, 11, 38  # in EEPROM
_TORQUE, _FAULT, _WATCHDOG, _GOAL_CURRENT, _PROFILE, _GOAL = 64, 70, 98, 102, 108, 116
_FEEDBACK = struct.Struct("<i6xhii")  # from _GOAL: it, and the present current, velocity and position
_CURRENT_BASED_POSITION = 5
_REVERSED = 1  # the drive mode's other bits make profiles times, and let a goal turn the torque on
_TICKS_S = 0.229 * 4096 / 60  # in one unit of velocity

_UNIT_MA = {1020: 2.69, 1030: 2.69, 1190: 1, 1200: 1, 1210: 1, 1220: 1, 1230: 1, 1240: 1}  # by model
_NO_CURRENT_SENSING = {1060: "XL430", 1070: "XC430", 1080: "XC430"}
_FAULTS = {1: "input voltage", 4: "overheating", 8: "encoder", 16: "electrical", 32: "overload"}

_SPEED_MM_S = 25.0
_STILL_MM_S = 4.0  # a fruit creeps more slowly than this
_SHORT_MM = 0.2  # of the goal; friction alone leaves less
_REBOOT_S = 1.0


class Dynamixel:
    """Owns the servo and its linkage. A percentage is of the linkage's `max_current_ma`."""

    def __init__(self, address: Address) -> None:
        options = dict(address.options)
        if address.host or not address.device or "linkage" not in options:
            raise InputError("a Dynamixel is reached as dynamixel:///dev/DEVICE?linkage=FILE")
        self._linkage = Linkage.read(Path(options.pop("linkage")))
        number, baud = dataclasses.replace(address, options=options).numbers(unit=1, baud=57_600)
        self._servo = Servo(address.device, number, baud)
        self.profile = load_profile(address.profile)
        self.profile.stroke_mm = self._linkage.stroke_mm
        self.build = self._linkage.model_dump_json()
        self._max_current = 0  # in the servo's units; zero until its set-up has been checked
        self._started = False

    async def read(self) -> Reading:
        if not self._max_current:
            await self._check_setup()
        goal, current, velocity, position = _FEEDBACK.unpack(await self._servo.read(_GOAL, _FEEDBACK.size))
        if self._servo.alert:
            (bits,) = await self._servo.read(_FAULT, 1)
            faults = " and ".join(name for bit, name in _FAULTS.items() if bits & bit) or "hardware"
            raise NotHomedError(f"the servo reports a fault ({faults}); `softgrip gripper home` reboots it")
        width_at = self._linkage.width_mm
        width_mm = width_at(position)
        busy = abs(width_at(position + velocity * _TICKS_S / 100) - width_mm) * 100 > _STILL_MM_S
        stalled = not busy and current != 0 and width_mm > width_at(goal) + _SHORT_MM
        return Reading(asyncio.get_running_loop().time(), width_mm, (), busy, stalled)

    async def move(self, move: Move) -> None:
        raise GripperError("the gripper has no calibration; run `softgrip gripper calibrate`")

    async def move_at(self, percent: int, width_mm: float) -> None:
        servo, linkage = self._servo, self._linkage
        limp = await servo.read(_TORQUE, 1) == b"\0"
        if limp or not self._started:
            await self._check_setup()
            await servo.write(_WATCHDOG, b"\0")  # whether a hold survives its trip is not known
        # After a power cut the goal current is the limit and the speed is unbounded, so both go
        # with every move, and before the torque.
        goal = linkage.position(width_mm)
        mm_per_tick = abs(linkage.width_mm(goal + 0.5) - linkage.width_mm(goal - 0.5))
        velocity = max(1, round(_SPEED_MM_S / mm_per_tick / _TICKS_S))
        await servo.write(_GOAL_CURRENT, struct.pack("<h", self._max_current * percent // 100))
        await servo.write(_PROFILE, struct.pack("<IIi", 0, velocity, goal))
        if limp:
            await servo.write(_TORQUE, b"\1")
            await servo.write(_GOAL, struct.pack("<i", goal))  # the torque's coming on may reset it
        self._started = True

    async def halt(self) -> None:
        """The torque stays on, and a servo that has stalled on a fruit goes on holding it."""
        _, _, velocity, position = _FEEDBACK.unpack(await self._servo.read(_GOAL, _FEEDBACK.size))
        if velocity:
            await self._servo.write(_GOAL, struct.pack("<i", position))

    async def home(self) -> None:
        """Clears a fault and sets the mode. The fingers go limp, so it is never done unasked."""
        servo, wanted = self._servo, await self._wanted_setup()
        if servo.alert:
            await servo.reboot()
            await asyncio.sleep(_REBOOT_S)
        for address, data in wanted.items():
            if await servo.read(address, len(data)) != data:  # EEPROM wears
                await servo.write(_TORQUE, b"\0")
                await servo.write(address, data)

    def close(self) -> None:
        self._servo.close()

    async def _check_setup(self) -> None:
        wanted = await self._wanted_setup()
        for address, data in wanted.items():
            if await self._servo.read(address, len(data)) != data:
                raise NotHomedError(
                    "the servo's mode or current limit is not set; run `softgrip gripper home`"
                )
        (self._max_current,) = struct.unpack("<H", wanted[_CURRENT_LIMIT])

    async def _wanted_setup(self) -> dict[int, bytes]:
        """The limit in EEPROM is the one cap that survives a power cut."""
        (model,) = struct.unpack("<H", await self._servo.read(_MODEL, 2))
        if model in _NO_CURRENT_SENSING:
            raise GripperError(
                f"an {_NO_CURRENT_SENSING[model]} cannot sense current, so it cannot cap a force"
            )
        if model not in _UNIT_MA:
            raise GripperError(f"Dynamixel model {model} is not an XL330, an XC330 or an XM430")
        (drive_mode,) = await self._servo.read(_DRIVE_MODE, 1)
        return {
            _DRIVE_MODE: bytes([drive_mode & _REVERSED]),
            _MODE: bytes([_CURRENT_BASED_POSITION]),
            _CURRENT_LIMIT: struct.pack("<H", math.floor(self._linkage.max_current_ma / _UNIT_MA[model])),
        }
