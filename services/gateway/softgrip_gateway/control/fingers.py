"""The controller's senses and smallest moves, as steps that a script can `yield from`.

A script is a generator: `yield` hands over a move, or None, and resumes at the next reading.
"""

import math
from collections import deque
from collections.abc import Callable, Generator
from typing import TypeVar

from softgrip.grippers import Move, Reading
from softgrip.limits import MAX_STEP_MM
from softgrip.outcomes import Refusal
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip_gateway.control.sensor import Forces, Sensor, noise_of

T = TypeVar("T")
Script = Generator[Move | None, None, T]

MIN_STEP_MM = 0.1

_SENSOR_DELAY_S = 0.1
_SLOWEST_BUS_S = 0.1
_MOVE_TIMEOUT_S = 4.0
_BUSY_LAG_S = 0.05  # a gripper reports busy only after a while
_TARE_READINGS = (10, 40)
_TARE_ERROR_N = 0.05
_MAX_OFFSET_N = 15.0


class Failure(Exception):
    """Ends a script."""

    fingers_ran = False  # nothing stalls them any more, though that alone does not show a fall

    def __init__(
        self, reason: why.Reason.ValueType, detail: str, state: pb.PickState.ValueType = pb.PICK_STATE_MISSED
    ) -> None:
        self.refusal, self.state = Refusal(reason, detail), state


class Fingers:
    """Holds the latest reading, the pick's clock and the force setting, and makes one move at a time."""

    def __init__(self, profile: pb.GripperProfile) -> None:
        self.sensor_delay_s = (
            profile.sensor_delay_s if profile.HasField("sensor_delay_s") else _SENSOR_DELAY_S
        )
        self.sensor = Sensor()
        self.setting_n = profile.floor_n
        self.reading: Reading
        self.time_s = self.moved_s = 0.0  # from the start of the pick
        self.goal_mm = math.inf
        self.moving = False
        self.overshoot_mm = 0.0  # as the last closing moves showed it
        self._exchange_s = 0.0  # on the gripper's bus
        self._steps: deque[tuple[float, float]] = deque(maxlen=8)  # when each ended, and how far it closed

    @property
    def width_mm(self) -> float:
        return self.reading.width_mm

    @property
    def slow_bus(self) -> bool:
        """Whether a move and a reading take about as long as the sensor does."""
        return 3 * self._exchange_s > self.sensor_delay_s

    def move(self, width_mm: float) -> Script[None]:
        yield from self.until_still()
        from_mm, sent_s = self.width_mm, self.time_s
        self.goal_mm, self.moving = width_mm, True
        yield Move(width_mm, self.setting_n)
        self._exchange_s = min((self.time_s - sent_s) / 2, _SLOWEST_BUS_S)
        yield from self.until_still(sent_s + self._exchange_s + _BUSY_LAG_S - self.time_s, from_mm)
        self.moved_s, self.moving = self.time_s, False
        self.sensor.forget(keep=2)
        if width_mm < from_mm:
            self._steps.append((self.time_s, max(0.0, from_mm - self.width_mm)))
            if not self.reading.stalled:
                self.overshoot_mm += (max(0.0, width_mm - self.width_mm) - self.overshoot_mm) / len(
                    self._steps
                )

    def close_by(self, step_mm: float, deepest_mm: float) -> Script[None]:
        """From the last goal, so that backlash cannot swallow step after step."""
        goal_mm = min(self.goal_mm, self.width_mm) - step_mm
        yield from self.move(max(0.0, goal_mm, self.width_mm - MAX_STEP_MM, deepest_mm))

    def settle(self, *, strictly: bool) -> Script[None]:
        """Wait until the sensor tells of the present width.

        On a slow bus the fingers stopped some time before they were seen to. Unless `strictly`, that counts.
        """
        yield from self.wait(
            self.moved_s + self.sensor_delay_s - self.time_s - (not strictly) * self._exchange_s
        )
        self.sensor.forget(keep=1)

    def unseen_mm(self) -> float:
        """How much of the latest closing the sensor may not show yet."""
        return sum(step_mm for time_s, step_mm in self._steps if time_s > self.time_s - self.sensor_delay_s)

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
        count = self.sensor.enough(error_n) if error_n else self.sensor.span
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

    def until_still(self, at_least_s: float = 0.0, from_mm: float = math.nan) -> Script[None]:
        """Fingers that are seen at their goal need not wait `at_least_s`."""
        since_s = self.time_s
        while self.reading.busy or (self.time_s < since_s + at_least_s and not self._arrived(from_mm)):
            if self.time_s > since_s + _MOVE_TIMEOUT_S:
                raise Failure(why.REASON_GRIPPER_FAULT, "the gripper stays busy")
            yield None

    def _arrived(self, from_mm: float) -> bool:
        return from_mm > self.width_mm < self.goal_mm + MIN_STEP_MM / 2
