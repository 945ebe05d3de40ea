"""Measures a gripper of any make, and puts what was measured between it and the gateway."""

import asyncio
import dataclasses
import math
import statistics
from collections.abc import Awaitable, Callable

from softgrip.errors import InputError
from softgrip.grippers import Gripper, GripperError, Move, Reading, SetInPercent
from softgrip.rules.limits import highest_stall_n
from softgrip.v1.command_pb2 import GripperProfile
from softgrip_gateway.control.sensor import Sensor
from softgrip_gateway.control.thresholds import TUNED
from softgrip_gateway.drivers.calibration import SYMBOLS, ForceTable, Pads, SettingUnit, Stall
from softgrip_gateway.reading import TICK_S, read

_PERCENTS = (20, 40, 60, 80, 100)
_HIGHEST_N = 15.0  # no soft fruit needs more
_REPEATS = 3
_START_S = 0.15
_MOVE_S = 10.0
_LADDER = (3, 5, 7, 10, 13, 17, 22, 28, 35, 42, 50)  # percentages
_FRICTION_MARGIN = 1.4  # cold or worn gears must not pass for a fruit
_FREE_SHARES = (0.9, 0.75)  # of the stroke; a load cell is narrower
_SMALL_STEP_MM = 0.5
_PROBE_MM = 1.0
_SAME_FORCE = 1.25
_LEAST_N = 0.2
_USEFUL = 0.25  # the most that a useful setting's force scatters
_READINGS = 8
_PAD_FORCES_N = (0.5, 5.0)  # about where fruit is gripped
_PAD_STEP_MM = 0.2
_STIFFEST_MM_N = 0.001  # none at all would mean that the pads were never measured
_MAX_OFFSET_MM = 25.0
_MAX_GIVE_MM = 6.0


class Commissioned:
    """A driver whose forces are the load cell's, and whose widths are the gap between its pads."""

    def __init__(self, driver: Gripper, table: ForceTable | None, pads: Pads | None) -> None:
        self._driver = driver
        self._table = table
        self._offset_mm = pads.offset_mm if pads else 0.0
        self.profile = GripperProfile()
        self.profile.CopyFrom(driver.profile)
        self.profile.stroke_mm += self._offset_mm
        if table:
            table.apply_to(self.profile)
        if pads:
            self.profile.pads_mm_n = pads.pads_mm_n
        if pads and pads.stall and pads.stall.floor_n == self.profile.floor_n:
            self.profile.stall_n = pads.stall.highest_n

    async def read(self) -> Reading:
        reading = await self._driver.read()
        return dataclasses.replace(reading, width_mm=reading.width_mm + self._offset_mm)

    async def move(self, move: Move) -> None:
        width_mm = min(max(0.0, move.width_mm - self._offset_mm), self._driver.profile.stroke_mm)
        if self._table:
            await send(self._driver, self._table.setting_for(move.setting_n), width_mm)
        else:
            await self._driver.move(Move(width_mm, move.setting_n))

    async def halt(self) -> None:
        await self._driver.halt()

    def close(self) -> None:
        self._driver.close()


def setting_unit(driver: Gripper) -> SettingUnit:
    return "percent" if isinstance(driver, SetInPercent) else "n"


def build_of(driver: Gripper) -> str:
    return str(getattr(driver, "build", ""))


def suits(table: ForceTable, driver: Gripper) -> bool:
    return table.unit == setting_unit(driver) and table.build == build_of(driver)


def symbol(driver: Gripper) -> str:
    return SYMBOLS[setting_unit(driver)]


def sticks(driver: Gripper) -> bool:
    """Whether only trying can tell which settings are too weak to move the fingers."""
    return bool(getattr(driver, "sticks", False))


def force_unproven(driver: Gripper) -> bool:
    """Whether something on the way to the motor may ignore the setting."""
    return bool(getattr(driver, "force_unproven", False))


async def settings_to_measure(driver: Gripper) -> list[float]:
    """Five, from the weakest useful one. Finding that may move the fingers, near their widest."""
    profile = driver.profile
    if sticks(driver):
        least = math.ceil(_FRICTION_MARGIN * await _weakest_that_moves(driver))
        return [round(least * (100 / least) ** (n / 4)) for n in range(5)]
    if setting_unit(driver) == "percent":
        return list(_PERCENTS)
    highest_n = min(profile.max_n, max(_HIGHEST_N, 2 * profile.floor_n))
    return [round(profile.floor_n + n * (highest_n - profile.floor_n) / 4, 1) for n in range(5)]


async def measure_forces(driver: Gripper, ask: Callable[[float], float]) -> list[tuple[float, float]]:
    """Close on a load cell at each setting in turn. `ask` gives the cell's reading for a setting."""
    settings = await settings_to_measure(driver)
    if force_unproven(driver):
        await _prove_force_is_limited(driver, settings[0], settings[2], ask)
    readings = [
        (setting, await _press(driver, setting, 0, ask)) for _ in range(_REPEATS) for setting in settings
    ]
    return _repeatable(readings) if sticks(driver) else readings


async def _press(driver: Gripper, setting: float, width_mm: float, ask: Callable[[float], float]) -> float:
    try:
        await _go(driver, setting, width_mm)
        return ask(setting)
    finally:
        await _go(driver, setting, driver.profile.stroke_mm)


async def _weakest_that_moves(driver: Gripper) -> int:
    """Free fingers must get to a width, and then take small steps, without seeming to meet anything."""
    outer_mm, inner_mm = (share * driver.profile.stroke_mm for share in _FREE_SHARES)
    steps_mm = [inner_mm + n * _SMALL_STEP_MM for n in (2, 1, 0)]
    for percent in _LADDER:
        for width_mm in (outer_mm, *steps_mm):
            reading = await _go(driver, percent, width_mm)
            if reading.stalled or abs(reading.width_mm - width_mm) > _SMALL_STEP_MM / 2:
                break
        else:
            return percent
    raise GripperError(
        f"at no setting do the fingers follow steps of {_SMALL_STEP_MM} mm: sent to {width_mm:.1f} mm, they "
        f"stopped at {reading.width_mm:.1f}. Nothing between them may be wider than {inner_mm:.0f} mm. "
        "Look for a stiff joint, a low gain, or a goal tolerance in their controller"
    )


async def _prove_force_is_limited(
    driver: Gripper, weak: float, stronger: float, ask: Callable[[float], float]
) -> None:
    """The force must follow the setting, and not the goal. The cell is met gently, in case it does not."""
    reading = await _go(driver, weak, _FREE_SHARES[1] * driver.profile.stroke_mm)
    while not reading.stalled:
        if reading.width_mm < 2 * _PROBE_MM:
            raise InputError("the fingers closed on nothing; put the load cell between them")
        reading = await _go(driver, weak, reading.width_mm - _PROBE_MM)
    shallow_n = await _press(driver, weak, reading.width_mm - _PROBE_MM, ask)
    deep_mm = max(0.0, reading.width_mm - 4 * _PROBE_MM)
    deep_n = await _press(driver, weak, deep_mm, ask)
    if deep_n > _SAME_FORCE * shallow_n:
        found = f"{shallow_n:g} N became {deep_n:g} N when only the goal went deeper"
    elif (stronger_n := await _press(driver, stronger, deep_mm, ask)) <= _SAME_FORCE * deep_n:
        found = f"{weak:g} % gave {deep_n:g} N, and {stronger:g} % gave {stronger_n:g} N"
    else:
        return
    raise InputError(
        f"this gripper's force is not limited by its setting, so it is refused: {found}. Its controller "
        "must pass the effort on to the hardware, as the parallel one does with max_effort_interface"
    )


def _repeatable(readings: list[tuple[float, float]]) -> list[tuple[float, float]]:
    """Without the weakest settings, if friction makes them give little or a different force each time."""
    settings = sorted({setting for setting, _ in readings})
    for least in settings[:-2]:
        forces_n = [force_n for setting, force_n in readings if setting == least]
        if min(forces_n) >= _LEAST_N and 3 * statistics.stdev(forces_n) <= _USEFUL * min(forces_n):
            break
    return [(setting, force_n) for setting, force_n in readings if setting >= least]


async def measure_pads(gripper: Gripper, gauge_mm: float) -> Pads:
    """Squeeze a rigid gauge of known width. All that gives is the pads and the fingers."""
    profile = gripper.profile

    async def go(width_mm: float, setting_n: float = profile.floor_n) -> Reading:
        await gripper.move(Move(min(max(0, width_mm), profile.stroke_mm), setting_n))
        return await _settled(gripper)

    stall = None
    try:
        if not (met := await go(0)).stalled:
            raise InputError("the fingers closed on nothing; put the gauge between them")
        if profile.has_force_sensor:
            await _open(gripper, met.width_mm + _MAX_GIVE_MM)
            sensor = Sensor(TUNED)
            sensor.tare([(await _read(gripper)).forces_n for _ in range(2 * _READINGS)])
            stalls_n = [await _stall_n(gripper, sensor) for _ in range(_REPEATS)]
            stall = Stall(floor_n=profile.floor_n, highest_n=highest_stall_n(stalls_n))
            points = await _sensed_points(gripper, sensor, met.width_mm)
        else:
            harder_n = min(profile.max_n, 2 * profile.floor_n)
            points = [(profile.floor_n, met.width_mm), (harder_n, (await go(0, harder_n)).width_mm)]
    finally:
        await _open(gripper, profile.stroke_mm)
    forces_n, widths_mm = zip(*points, strict=True)
    slope = statistics.linear_regression(forces_n, widths_mm).slope if len(set(forces_n)) > 1 else 0.0
    give_mm_n = max(_STIFFEST_MM_N, -slope)
    offset_mm = gauge_mm - statistics.fmean(widths_mm) - give_mm_n * statistics.fmean(forces_n)
    if abs(offset_mm) > _MAX_OFFSET_MM:
        raise InputError(
            f"the fingers met something at {met.width_mm:.1f} mm; is it the {gauge_mm:g} mm gauge?"
        )
    return Pads(offset_mm=offset_mm, pads_mm_n=give_mm_n, stall=stall)


async def _stall_n(gripper: Gripper, sensor: Sensor) -> float:
    """Of the harder pressed finger, when they run on to the gauge at their floor."""
    await gripper.move(Move(0, gripper.profile.floor_n))
    met = await _settled(gripper)
    forces_n = [sensor.read((await _read(gripper)).forces_n) + sensor.lopsided_n for _ in range(_READINGS)]
    await _open(gripper, met.width_mm + _MAX_GIVE_MM)
    return statistics.fmean(forces_n[2:])


async def _sensed_points(gripper: Gripper, sensor: Sensor, met_mm: float) -> list[tuple[float, float]]:
    """Forces and widths, closing in small steps as on a fruit."""
    profile = gripper.profile
    least_n, most_n = _PAD_FORCES_N
    setting_n = max(profile.floor_n, min(profile.max_n, 1.5 * most_n))
    points = []
    width_mm = met_mm + _MAX_GIVE_MM / 2
    force_n = 0.0
    while force_n < most_n and width_mm > max(0, met_mm - _MAX_GIVE_MM):
        await gripper.move(Move(min(width_mm, profile.stroke_mm) - _PAD_STEP_MM, setting_n))
        reading = await _settled(gripper)
        forces_n = [sensor.read((await _read(gripper)).forces_n) for _ in range(_READINGS)]
        width_mm = min(width_mm - _PAD_STEP_MM, reading.width_mm)
        force_n = statistics.fmean(forces_n[2:])
        if force_n > least_n:
            points.append((force_n, reading.width_mm))
        if reading.stalled:
            break
    if not points:
        raise GripperError("the fingers met the gauge, but their sensor felt nothing")
    return points


async def _open(gripper: Gripper, width_mm: float) -> None:
    """A gripper drops a move that finds it busy, and a tare on the gauge would spoil every figure."""
    profile = gripper.profile
    from_mm = (await _settled(gripper)).width_mm
    width_mm = min(width_mm, profile.stroke_mm)
    for _ in range(_REPEATS):
        await gripper.move(Move(width_mm, profile.floor_n))
        if (await _settled(gripper)).width_mm > min(width_mm - 1, from_mm + _MAX_GIVE_MM):
            return
    raise GripperError("the fingers did not open")


async def send(driver: Gripper, setting: float, width_mm: float) -> None:
    """`setting` is in the driver's own unit."""
    if isinstance(driver, SetInPercent):
        await driver.move_at(int(setting), width_mm)
    else:
        await driver.move(Move(width_mm, setting))


async def settled(next_reading: Callable[[], Awaitable[Reading]]) -> Reading:
    await asyncio.sleep(_START_S)
    until_s = asyncio.get_running_loop().time() + _MOVE_S
    while (reading := await next_reading()).busy:
        if asyncio.get_running_loop().time() > until_s:
            raise GripperError("the gripper stays busy")
    return reading


async def _go(driver: Gripper, setting: float, width_mm: float) -> Reading:
    await send(driver, setting, width_mm)
    return await _settled(driver)


async def _settled(gripper: Gripper) -> Reading:
    return await settled(lambda: _read(gripper))


async def _read(gripper: Gripper) -> Reading:
    await asyncio.sleep(TICK_S / 2)
    return await read(gripper)
