"""Squeezes by width, a safe step at a time, with the sensor's word on each."""

import math

from softgrip.rules import limits
from softgrip.v1 import common_pb2 as why
from softgrip_gateway.control.curve import SqueezeCurve
from softgrip_gateway.control.finding import ScriptFailure
from softgrip_gateway.control.forecast import AHEAD_S, LowForecast
from softgrip_gateway.control.jaws import Jaws, Script
from softgrip_gateway.control.live_order import LiveOrder
from softgrip_gateway.control.sensor import Forces
from softgrip_gateway.control.writer import ResultWriter


class Press:
    """Owns what the first squeeze and the hold share: the fruit's curve, its load and its forecast."""

    def __init__(self, live: LiveOrder, jaws: Jaws, writer: ResultWriter) -> None:
        self.live = live
        self.jaws = jaws
        self._tuned = jaws.tuned
        self.writer = writer
        self.curve = SqueezeCurve(live.order.stiffness_n_mm, jaws.profile.pads_mm_n, jaws.tuned)
        self.contact_mm = live.order.diameter_mm
        self.loaded_n = 0.0  # all the force that was ever put on
        self.forecast: LowForecast | None = None
        self.gave_way: ScriptFailure | None = None  # in the first squeeze; void if it feels sound afterwards
        self._changed_mm = 0.0  # where the readings last changed
        self._changed_n: Forces = ()

    @property
    def stall_is_safe(self) -> bool:
        """If not, only the sensor keeps the limit, and no step may outrun it."""
        safe_n = limits.safe_stall_n(self.jaws.profile, self.live.limit_n, self.live.stiffest_n_mm)
        return self.jaws.setting_n <= safe_n

    def step(self, force_n: float, goal_n: float, unseen_mm: float = 0.0, *, hurried: bool) -> Script[bool]:
        """Close once towards `goal_n`, if that is safe. `force_n` does not show the last `unseen_mm`.

        A step cannot be undone, so unless `hurried` it aims short.
        """
        jaws = self.jaws
        highest_n = self.live.highest_n
        self._check_sensor(unseen_mm)
        deepest_mm = self.contact_mm - self.live.order.max_squeeze_mm - jaws.profile.pads_mm_n * force_n
        safe_mm = min(self.safe_step_mm(force_n, unseen_mm), self.step_on_wood_mm(force_n, unseen_mm))
        if self._holding:  # a longer step would answer a pull too hard
            safe_mm = min(safe_mm, limits.MAX_STEP_MM)
        spent = jaws.reading.stalled and jaws.setting_n >= highest_n
        if spent or min(safe_mm, jaws.width_mm - deepest_mm) < self._tuned.least_step_mm:
            return False
        # A weak gripper must not stall short of the goal.
        jaws.setting_n = min(max(goal_n / (1 - jaws.profile.tolerance), jaws.setting_n), highest_n)
        wanted_mm = self.wanted_mm(force_n, min(goal_n, highest_n), unseen_mm)
        wanted_mm *= 1 if hurried else self._tuned.aim_short
        yield from jaws.close_by(
            min(max(round(wanted_mm, 1), self._tuned.least_step_mm), safe_mm), deepest_mm
        )
        return True

    def wanted_mm(self, force_n: float, goal_n: float, unseen_mm: float) -> float:
        """The step to `goal_n`. What is unseen and what is overshot are uncertain, so each counts by half."""
        return self.curve.travel_mm(force_n, goal_n) - (unseen_mm + self.jaws.overshoot_mm) / 2

    def safe_step_mm(self, force_n: float, unseen_mm: float = 0.0) -> float:
        """The longest step that, overshot, still keeps the limit at the harder pressed finger."""
        profile = self.jaws.profile
        room_mm = self.curve.travel_mm(self._worst_n(force_n), self.live.limit_n, self.live.stiffest_n_mm)
        return min(limits.longest_step_mm(profile), room_mm - unseen_mm - limits.overshoot_mm(profile))

    def step_on_wood_mm(self, force_n: float, unseen_mm: float = 0.0) -> float:
        """The longest step that keeps the limit if only the pads give, as on a branch.

        Nearly rigid or unmeasured pads would leave no useful step, so they get no such bound. A stall
        is no bound either: each further step, and each sway of the branch, adds to it.
        """
        live = self.live
        profile = self.jaws.profile
        overshoot_mm = limits.overshoot_mm(profile)
        if profile.pads_mm_n * live.limit_n < 2 * overshoot_mm:
            return math.inf
        # Fingers strike wood, and measured pads err. A margin for that would leave a held fruit no step.
        feels_hard = live.stiffest_n_mm > limits.stiffest_n_mm(live.order)
        with_margin = feels_hard or not self._holding
        limit_n = live.limit_n / self._tuned.margin if with_margin else live.limit_n
        # Wood does not relax, so a force that has fallen, as it does in a slip, can come back.
        worst_n = max(self._worst_n(force_n), self.writer.result.peak_force_n)
        step_mm = profile.pads_mm_n * (limit_n - worst_n) - unseen_mm - overshoot_mm
        return step_mm if feels_hard and self._holding else max(step_mm, self._tuned.least_step_mm)

    def note_step(self, from_mm: float, before_n: float, after_n: float) -> None:
        """A fit over the whole curve hides that wood, after a soft first touch, gives nothing more."""
        after_n -= self.jaws.sensor.present_error_n
        pads_mm = self.jaws.profile.pads_mm_n * (after_n - before_n)
        flesh_mm = max(from_mm - self.jaws.width_mm - pads_mm, self._tuned.least_step_mm)
        stiffness_n_mm = limits.travel_mm(before_n, after_n, 1.0) / flesh_mm
        self.live.steepest_n_mm = max(self.live.steepest_n_mm, stiffness_n_mm)

    def measure(self, error_n: float) -> Script[float]:
        yield from self.jaws.settle(strictly=not self.stall_is_safe)
        return (yield from self.jaws.measure(error_n))

    def lower_limit(self, limit_n: float) -> None:
        self.live.lower_limit(limit_n)
        self.jaws.setting_n = max(self.jaws.profile.floor_n, min(self.jaws.setting_n, self.live.highest_n))

    def fresh_forecast(self) -> LowForecast | None:
        oldest_s = max(self.jaws.moved_s, self.jaws.time_s - AHEAD_S[0])
        if self.forecast is None or self.forecast.time_s < oldest_s:
            return None
        self.writer.note_forecast_used()
        return self.forecast

    @property
    def _holding(self) -> bool:
        return self.writer.result.HasField("held_from_s")

    def _worst_n(self, force_n: float) -> float:
        """The most that the harder pressed finger may bear."""
        sensor = self.jaws.sensor
        return force_n + sensor.lopsided_n + 2 * max(sensor.present_error_n, sensor.error_n)

    def _check_sensor(self, unseen_mm: float) -> None:
        """A live sensor can repeat itself by chance, but not with what it read at another width."""
        jaws = self.jaws
        if jaws.sensor.repeats < 3 or jaws.reading.forces_n != self._changed_n:
            self._changed_mm = jaws.width_mm
            self._changed_n = jaws.reading.forces_n
        elif self._changed_mm - jaws.width_mm > self._tuned.dead_travel_mm and not unseen_mm:
            raise ScriptFailure(why.REASON_SENSOR_FAULT, "the force does not follow the fingers")
