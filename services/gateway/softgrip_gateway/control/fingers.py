"""The controller's senses and smallest moves, as steps that a script can `yield from`.

A script is a generator: `yield` hands over a move, or None, and resumes at the next reading.
"""

import math
from collections.abc import Callable, Generator
from typing import TypeVar

from softgrip.grippers import Move, Reading
from softgrip.outcomes import Refusal
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip_gateway.control.sensor import FINE_N, Forces, Sensor, noise_of

T = TypeVar("T")
Script = Generator[Move | None, None, T]

_MOVE_TIMEOUT_S = 4.0
_BUSY_LAG_S = 0.05  # a gripper reports busy only after a while
_TARE_READINGS = (12, 40)
_TARE_ERROR_N = 0.05
_MAX_OFFSET_N = 15.0


class Failure(Exception):
    """Ends a script."""

    def __init__(
        self, reason: why.Reason.ValueType, detail: str, state: pb.PickState.ValueType = pb.PICK_STATE_MISSED
    ) -> None:
        self.refusal, self.state = Refusal(reason, detail), state


class Fingers:
    """Holds the latest reading, the pick's clock and the force setting, and makes one move at a time."""

    def __init__(self, setting_n: float, sensor_delay_s: float) -> None:
        self.sensor_delay_s = sensor_delay_s
        self.sensor = Sensor()
        self.setting_n = setting_n
        self.reading: Reading
        self.time_s = self.moved_s = 0.0  # from the start of the pick
        self.goal_mm = math.inf
        self.moving = False

    @property
    def width_mm(self) -> float:
        return self.reading.width_mm

    def move(self, width_mm: float) -> Script[None]:
        yield from self.until_still()
        self.goal_mm, self.moving = width_mm, True
        yield Move(width_mm, self.setting_n)
        yield from self.until_still(_BUSY_LAG_S)
        self.moved_s, self.moving = self.time_s, False
        self.sensor.forget(keep=2)

    def settle(self) -> Script[None]:
        """Wait until the sensor tells of the present width."""
        yield from self.wait(self.moved_s + self.sensor_delay_s - self.time_s)
        self.sensor.forget(keep=1)

    def wait(self, seconds: float) -> Script[None]:
        until_s = self.time_s + seconds
        while self.time_s < until_s:
            yield None

    def wait_for(self, condition: Callable[[], bool], at_most_s: float) -> Script[bool]:
        until_s = self.time_s + at_most_s
        while not (met := condition()) and self.time_s < until_s:
            yield None
        return met

    def measure(self, error_n: float = 0.0) -> Script[float]:
        count = self.sensor.enough(error_n) if error_n > FINE_N else self.sensor.span
        while not self.sensor.has(count):
            yield None
        return self.sensor.mean_n(count)

    def tare(self) -> Script[None]:
        least, most = _TARE_READINGS
        readings: list[Forces] = []
        while len(readings) < least:
            yield None
            readings.append(self.reading.forces_n)
            if not all(abs(force_n) < _MAX_OFFSET_N for finger in readings[-1] for force_n in finger):
                raise Failure(why.REASON_SENSOR_FAULT, "the sensor is far from zero with empty fingers")
            if len(readings) == _TARE_READINGS[0]:
                least = min(most, round((noise_of(readings) / _TARE_ERROR_N) ** 2))
        self.sensor.tare(readings)

    def until_still(self, at_least_s: float = 0.0) -> Script[None]:
        since_s = self.time_s
        while self.reading.busy or self.time_s < since_s + at_least_s:
            if self.time_s > since_s + _MOVE_TIMEOUT_S:
                raise Failure(why.REASON_GRIPPER_FAULT, "the gripper stays busy")
            yield None
