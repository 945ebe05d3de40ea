"""The controller's senses and smallest moves, as steps that a script can `yield from`.

A script is a generator: `yield` hands over a move, or None, and resumes at the next reading.
"""

import math
from collections import deque
from collections.abc import Callable, Generator, Sequence
from typing import TypeVar

from softgrip.grippers import Move, Reading
from softgrip.rules import limits
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip_gateway.control.finding import ScriptFailure
from softgrip_gateway.control.sensor import Forces, Sensor, noise_of, same_zero
from softgrip_gateway.control.thresholds import Thresholds

T = TypeVar("T")
Script = Generator[Move | None, None, T]


class Jaws:
    """Holds the latest reading, the pick's clock and the force setting, and makes one move at a time."""

    def __init__(self, profile: pb.GripperProfile, tuned: Thresholds) -> None:
        self.profile = profile
        self.tuned = tuned
        stated = profile.HasField("sensor_delay_s")
        self.sensor_delay_s = profile.sensor_delay_s if stated else self.tuned.sensor_delay_s
        self.sensor = Sensor(tuned)
        self.setting_n = profile.floor_n
        self.reading: Reading
        self.time_s = 0.0  # from the start of the pick
        self.moved_s = 0.0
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

    @property
    def _patience(self) -> float:
        """On a quick bus a mean takes all the readings that it needs."""
        return 1.0 if self.slow_bus else math.inf

    def opening_mm(self, order: pb.GripOrder) -> float:
        """How far the fingers open to get round this fruit, and to let go of it."""
        widest_mm = order.diameter_mm + order.diameter_tolerance_mm
        wanted_mm = order.opening_mm or widest_mm + order.diameter_tolerance_mm + self.tuned.clearance_mm
        return min(self.profile.stroke_mm, max(widest_mm, wanted_mm))

    def prepare(self, order: pb.GripOrder, earlier: Sequence[Forces] = ()) -> Script[None]:
        """Whatever can be done before the fruit is between the fingers. `earlier` are a recent tare's."""
        yield from self.move(self.opening_mm(order))
        if self.profile.has_force_sensor:
            yield from self._tare(earlier)

    def move(self, width_mm: float, enough_mm: float = math.inf) -> Script[None]:
        """Fingers that have opened past `enough_mm` are left to go on by themselves."""
        yield from self.until_still()
        from_mm = self.width_mm
        sent_s = self.time_s
        self.goal_mm = width_mm
        self.moving = True
        yield Move(width_mm, self.setting_n)
        self._exchange_s = (self.time_s - sent_s) / 2
        busy_by_s = sent_s + self._exchange_s + self.tuned.busy_lag_s
        yield from self.until_still(busy_by_s - self.time_s, from_mm, enough_mm)
        self.moved_s = self.time_s
        self.moving = False
        self.sensor.forget(keep=2)
        if width_mm < from_mm:
            self._steps.append((self.time_s, max(0.0, from_mm - self.width_mm)))
            if not self.reading.stalled:
                past_mm = max(0.0, width_mm - self.width_mm)
                self.overshoot_mm += (past_mm - self.overshoot_mm) / len(self._steps)

    def close_by(self, step_mm: float, deepest_mm: float, longest_mm: float = 0.0) -> Script[None]:
        """From the last goal, so that backlash cannot swallow step after step."""
        goal_mm = min(self.goal_mm, self.width_mm) - step_mm
        furthest_mm = self.width_mm - max(longest_mm, limits.longest_step_mm(self.profile))
        yield from self.move(max(0.0, goal_mm, furthest_mm, deepest_mm))

    def settle(self, *, strictly: bool) -> Script[None]:
        """Wait until the sensor tells of the present width.

        On a slow bus the fingers stopped some time before they were seen to. Unless `strictly`, that counts.
        """
        stopped_s = self.moved_s if strictly else self.moved_s - self._exchange_s
        yield from self.wait(stopped_s + self.sensor_delay_s - self.time_s)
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
        while not condition():
            if self.time_s >= until_s:
                return False
            yield None
        return True

    def measure(self, error_n: float = 0.0) -> Script[float]:
        count = self.sensor.enough(error_n) if error_n else self.sensor.span
        yield from self.wait_for(lambda: self.sensor.has(count), self.tuned.longest_mean_s * self._patience)
        return self.sensor.mean_n(count)

    def until_still(
        self, at_least_s: float = 0.0, from_mm: float = math.nan, enough_mm: float = math.inf
    ) -> Script[None]:
        """Fingers that are seen at their goal need not wait `at_least_s`."""
        since_s = self.time_s
        while self.reading.busy or (self.time_s < since_s + at_least_s and not self._arrived(from_mm)):
            if self.width_mm > enough_mm:
                return
            if self.time_s > since_s + self.tuned.move_timeout_s:
                raise ScriptFailure(why.REASON_GRIPPER_FAULT, "the gripper stays busy")
            yield None

    def _arrived(self, from_mm: float) -> bool:
        return from_mm > self.width_mm < self.goal_mm + self.tuned.least_step_mm / 2

    def _tare(self, earlier: Sequence[Forces]) -> Script[None]:
        fewest, most = self.tuned.tare_readings
        wanted = fewest
        readings: list[Forces] = []
        while len(readings) < wanted:
            yield None
            readings.append(self.reading.forces_n)
            if not all(
                abs(force_n) < self.tuned.furthest_zero_n for finger in readings[-1] for force_n in finger
            ):
                raise ScriptFailure(why.REASON_SENSOR_FAULT, "the sensor is far from zero with empty fingers")
            if len(readings) == self.tuned.fresh_readings and earlier and same_zero(earlier, readings):
                readings = [*earlier[len(readings) :], *readings]
                break
            if len(readings) == fewest:
                wanted = min(most, round((noise_of(readings) / self.tuned.close_error_n) ** 2))
        self.sensor.tare(readings)
