"""Measures a gripper of any make, and puts what was measured between it and the gateway."""

import asyncio
import dataclasses
import statistics
from collections.abc import Callable

from softgrip.errors import InputError
from softgrip.grippers import Gripper, GripperError, Move, Reading, SetInPercent
from softgrip.v1.command_pb2 import GripperProfile
from softgrip_gateway.control.sensor import Sensor
from softgrip_gateway.drivers.calibration import ForceTable, Pads, SettingUnit
from softgrip_gateway.reading import TICK_S, read

_PERCENTS = (20, 40, 60, 80, 100)
_HIGHEST_N = 15.0  # no soft fruit needs more
_REPEATS = 3
_START_S, _MOVE_S = 0.15, 10.0
_READINGS = 8
_PAD_FORCES_N = (0.5, 5.0)  # about where fruit is gripped
_PAD_STEP_MM = 0.2
_MAX_OFFSET_MM, _MAX_GIVE_MM = 25.0, 6.0


class Commissioned:
    """A driver whose forces are the load cell's, and whose widths are the gap between its pads."""

    def __init__(self, driver: Gripper, table: ForceTable | None, pads: Pads | None) -> None:
        self._driver, self._table = driver, table
        self._offset_mm = pads.offset_mm if pads else 0.0
        self.profile = GripperProfile()
        self.profile.CopyFrom(driver.profile)
        self.profile.stroke_mm += self._offset_mm
        if table:
            table.apply_to(self.profile)
        if pads:
            self.profile.pads_mm_n = pads.pads_mm_n

    async def read(self) -> Reading:
        reading = await self._driver.read()
        return dataclasses.replace(reading, width_mm=reading.width_mm + self._offset_mm)

    async def move(self, move: Move) -> None:
        width_mm = min(max(0.0, move.width_mm - self._offset_mm), self._driver.profile.stroke_mm)
        setting = self._table.setting_for(move.setting_n) if self._table else move.setting_n
        await _send(self._driver, self._table.unit if self._table else "n", setting, width_mm)

    async def halt(self) -> None:
        await self._driver.halt()

    def close(self) -> None:
        self._driver.close()


def setting_unit(driver: Gripper) -> SettingUnit:
    return "percent" if isinstance(driver, SetInPercent) else "n"


def build_of(driver: Gripper) -> str:
    return str(getattr(driver, "build", ""))


def suits(table: ForceTable, driver: Gripper) -> bool:
    return not reads_own_table(driver) and (table.unit, table.build) == (
        setting_unit(driver),
        build_of(driver),
    )


def reads_own_table(driver: Gripper) -> bool:
    return driver.profile.set_in_percent and driver.profile.calibrated


async def measure_forces(driver: Gripper, ask: Callable[[float], float]) -> list[tuple[float, float]]:
    """Close on a load cell at each setting in turn. `ask` gives the cell's reading for a setting."""
    profile, unit = driver.profile, setting_unit(driver)
    highest_n = min(profile.max_n, max(_HIGHEST_N, 2 * profile.floor_n))
    newtons = tuple(round(profile.floor_n + n * (highest_n - profile.floor_n) / 4, 1) for n in range(5))
    readings: list[tuple[float, float]] = []
    for setting in (_PERCENTS if unit == "percent" else newtons) * _REPEATS:
        await _send(driver, unit, setting, 0)
        try:
            await _settled(driver)
            readings.append((setting, ask(setting)))
        finally:
            await _send(driver, unit, setting, profile.stroke_mm)
        await _settled(driver)
    return readings


async def measure_pads(gripper: Gripper, gauge_mm: float) -> Pads:
    """Squeeze a rigid gauge of known width. All that gives is the pads and the fingers."""
    profile = gripper.profile

    async def go(width_mm: float, setting_n: float = profile.floor_n) -> Reading:
        await gripper.move(Move(min(max(0, width_mm), profile.stroke_mm), setting_n))
        return await _settled(gripper)

    try:
        if not (met := await go(0)).stalled:
            raise InputError("the fingers closed on nothing; put the gauge between them")
        if profile.has_force_sensor:
            await _open(gripper, met.width_mm + _MAX_GIVE_MM)
            points = await _sensed_points(gripper, met.width_mm)
        else:
            harder_n = min(profile.max_n, 2 * profile.floor_n)
            points = [(profile.floor_n, met.width_mm), (harder_n, (await go(0, harder_n)).width_mm)]
    finally:
        await _open(gripper, profile.stroke_mm)
    forces_n, widths_mm = zip(*points, strict=True)
    slope = statistics.linear_regression(forces_n, widths_mm).slope if len(set(forces_n)) > 1 else 0.0
    give_mm_n = max(0.0, -slope)
    offset_mm = gauge_mm - statistics.fmean(widths_mm) - give_mm_n * statistics.fmean(forces_n)
    if abs(offset_mm) > _MAX_OFFSET_MM:
        raise InputError(
            f"the fingers met something at {met.width_mm:.1f} mm; is it the {gauge_mm:g} mm gauge?"
        )
    return Pads(offset_mm=offset_mm, pads_mm_n=give_mm_n)


async def _sensed_points(gripper: Gripper, met_mm: float) -> list[tuple[float, float]]:
    """Forces and widths, closing in small steps as on a fruit."""
    profile, sensor, (least_n, most_n) = gripper.profile, Sensor(), _PAD_FORCES_N
    sensor.tare([(await _read(gripper)).forces_n for _ in range(2 * _READINGS)])
    setting_n = max(profile.floor_n, min(profile.max_n, 1.5 * most_n))
    points, width_mm, force_n = [], met_mm + _MAX_GIVE_MM / 2, 0.0
    while force_n < most_n and width_mm > max(0, met_mm - _MAX_GIVE_MM):
        await gripper.move(Move(min(width_mm, profile.stroke_mm) - _PAD_STEP_MM, setting_n))
        reading = await _settled(gripper)
        forces_n = [sensor.read((await _read(gripper)).forces_n) for _ in range(_READINGS)]
        width_mm, force_n = min(width_mm - _PAD_STEP_MM, reading.width_mm), statistics.fmean(forces_n[2:])
        if force_n > least_n:
            points.append((force_n, reading.width_mm))
        if reading.stalled:
            break
    if not points:
        raise GripperError("the fingers met the gauge, but their sensor felt nothing")
    return points


async def _open(gripper: Gripper, width_mm: float) -> None:
    """A gripper drops a move that finds it busy, and a tare on the gauge would spoil every figure."""
    from_mm, profile = (await _settled(gripper)).width_mm, gripper.profile
    width_mm = min(width_mm, profile.stroke_mm)
    for _ in range(_REPEATS):
        await gripper.move(Move(width_mm, profile.floor_n))
        if (await _settled(gripper)).width_mm > min(width_mm - 1, from_mm + _MAX_GIVE_MM):
            return
    raise GripperError("the fingers did not open")


async def _send(driver: Gripper, unit: SettingUnit, setting: float, width_mm: float) -> None:
    if unit == "percent":
        assert isinstance(driver, SetInPercent)
        await driver.move_at(int(setting), width_mm)
    else:
        await driver.move(Move(width_mm, setting))


async def _settled(gripper: Gripper) -> Reading:
    await asyncio.sleep(_START_S)
    until_s = asyncio.get_running_loop().time() + _MOVE_S
    while (reading := await _read(gripper)).busy:
        if asyncio.get_running_loop().time() > until_s:
            raise GripperError("the gripper stays busy")
    return reading


async def _read(gripper: Gripper) -> Reading:
    await asyncio.sleep(TICK_S / 2)
    return await read(gripper)
