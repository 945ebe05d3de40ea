"""From the first touch to the target force, judging on the way whether the fruit is too soft."""

import math
from typing import TYPE_CHECKING

from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip_gateway.control import squeeze
from softgrip_gateway.control.contact import Fit, soundness
from softgrip_gateway.control.fingers import MIN_STEP_MM, Failure, Script
from softgrip_gateway.control.watch import GAVE_WAY

if TYPE_CHECKING:
    from softgrip_gateway.control.sensing import SensingGrasp

CONTACT_N = 0.25
ROUGH_N = 0.12  # a figure that only aims the next step

_CLOSE_N = 0.045
_SURELY_FRUIT_N = 0.7
_JUDGED_BY_N = 2.5  # no fruit is squeezed harder before its stiffness is known
_NEAR_ENOUGH = 0.93  # of the target
_CLOSE_STEP_N = 0.45
_FROZEN_READINGS = 6
_WATCH_S = (0.3, 3.0)  # before the one squeeze of a fixed-width hold


class InDoubt(Exception):
    """A quick squeeze did not show that the fruit can be held, and was too rough to refuse it."""


class FirstSqueeze:
    """Owns one attempt. With `closely` it takes shorter steps and more readings, and its verdict stands."""

    def __init__(self, grasp: "SensingGrasp", *, closely: bool) -> None:
        self._grasp, self._closely = grasp, closely
        self._fingers, self._sensor, self._contact = grasp.fingers, grasp.fingers.sensor, grasp.contact

    def run(self) -> Script[float]:
        """Returns the force reached."""
        grasp, window, order = self._grasp, self._grasp.window, self._grasp.order
        if order.firm or not order.fixed_width:
            return (yield from self._squeeze(window.target_n))
        # Take a light hold, watch this fruit relax, then squeeze once for the whole hold.
        yield from self._squeeze(min(window.target_n, 1.25 * window.hold_min_n))
        if grasp.forecast:
            yield from self._fingers.wait(min(max(order.hold_s / 2, _WATCH_S[0]), _WATCH_S[1]))
        if not (forecast := grasp.fresh_forecast()):
            return (yield from self._squeeze(window.target_n))
        force_n, left_n = self._sensor.mean_n(2 * self._sensor.span), forecast.low_at(order.hold_s)
        goal_n = squeeze.lasting_force_n(force_n, grasp.loaded_n, left_n, window.hold_min_n)
        return (yield from self._squeeze(max(goal_n, 1.05 * window.hold_min_n)))

    def _squeeze(self, goal_n: float) -> Script[float]:
        """Close towards `goal_n`, or as near as is safe."""
        grasp, window, order = self._grasp, self._grasp.window, self._grasp.order
        start_n = force_n = (yield from grasp.measure(_CLOSE_N)) if self._closely else self._sensor.mean_n()
        while True:
            yield from self._judge(force_n, ending=False)
            goal_n = min(goal_n, grasp.highest_n(), window.target_n if order.firm else math.inf)
            enough_n = goal_n if order.fixed_width else _NEAR_ENOUGH * goal_n
            near = self._contact.travel_mm(force_n, goal_n) < MIN_STEP_MM / 3
            if force_n >= window.hold_min_n and (near or force_n >= enough_n):
                break
            next_n = min(goal_n, force_n + _CLOSE_STEP_N) if self._closely else goal_n
            if not (yield from grasp.step(force_n, next_n, hurried=self._fingers.slow_bus)):
                break
            force_n = yield from self._after_step(force_n, goal_n)
        yield from self._judge(force_n, ending=True)
        grasp.loaded_n += force_n - (start_n if grasp.loaded_n else 0)
        return force_n

    def _after_step(self, before_n: float, goal_n: float) -> Script[float]:
        grasp, fingers, sensor = self._grasp, self._fingers, self._sensor
        hurried = fingers.slow_bus and grasp.stall_is_safe and not self._closely
        if hurried and sensor.mean_n(1) > goal_n - sensor.noise_n > before_n:
            sensor.forget(keep=1)  # a late reading is too low, if anything
            force_n = sensor.mean_n()
        else:
            force_n = yield from grasp.measure(_CLOSE_N if self._closely else ROUGH_N)
            if force_n < before_n or (force_n > grasp.window.hold_min_n and not fingers.slow_bus):
                force_n = yield from fingers.measure()
        if before_n < _SURELY_FRUIT_N:
            if force_n < before_n + sensor.present_error_n:  # that was noise, a leaf or a neighbour
                self._contact.forget()
        elif force_n < (fallen_n := GAVE_WAY * before_n - 1.5 * sensor.noise_n):
            sensor.forget()  # a mean from before and after the fall would look like a burst fruit
            if (force_n := (yield from fingers.measure(_CLOSE_N))) < fallen_n:
                raise self._fell(before_n, force_n)
        if fingers.reading.stalled and force_n + sensor.lopsided_n < 0.4 * fingers.setting_n - sensor.noise_n:
            raise Failure(why.REASON_SENSOR_FAULT, "the fingers stalled, but sense little force")
        return force_n

    def _fell(self, before_n: float, after_n: float) -> Failure:
        """A burst fruit still pushes back. `before_n` is rough, and so is the noise that the tare saw."""
        noise_n, detail = self._sensor.noise_n, f"the force fell from {before_n:.2f} to {after_n:.2f} N"
        was_fruit = before_n > _SURELY_FRUIT_N + 2 * noise_n
        pushes_back = after_n > max(CONTACT_N, 3 * self._sensor.error_n)
        if was_fruit and pushes_back and after_n < GAVE_WAY * before_n - 2.5 * noise_n:
            return Failure(why.REASON_FORCE_LOST, detail, pb.PICK_STATE_RUPTURED)
        detail += "; the fruit has burst or slid, or something else touched the fingers"
        return Failure(why.REASON_FORCE_LOST, detail, pb.PICK_STATE_UNKNOWN)

    def _judge(self, force_n: float, *, ending: bool) -> Script[None]:
        """A fruit softer than the crop's reference is weaker too. This only ever lowers the limit."""
        grasp, reference = self._grasp, self._grasp.order.stiffness_n_mm
        if grasp.result.HasField("stiffness_n_mm"):
            return
        self._contact.add(self._fingers.width_mm, force_n, self._sensor.present_error_n)
        fit = self._contact.fit()
        # A fruit that is plainly too soft is not squeezed any further to make sure.
        hopeless = fit and not grasp.can_hold(soundness(fit.stiffness_n_mm + 3 * fit.error_n_mm, reference))
        if not (ending or force_n > _JUDGED_BY_N or (hopeless and force_n > 1)):
            return
        share = soundness(fit.credited_n_mm, reference) if fit else 0.0
        if (
            reference
            and force_n > _SURELY_FRUIT_N
            and not (self._closely or hopeless or grasp.can_hold(share))
        ):
            raise InDoubt
        if fit:
            grasp.result.stiffness_n_mm, grasp.result.felt_diameter_mm = fit.stiffness_n_mm, fit.diameter_mm
            if not grasp.can_hold(share):
                yield from self._refuse(fit, share)
            if share < 1:
                grasp.lower_limit(share * grasp.limit_n)

    def _refuse(self, fit: Fit, share: float) -> Script[None]:
        grasp, profile = self._grasp, self._grasp.profile
        yield from self._fingers.wait(0.6)  # a frozen sensor looks soft too; let it show itself
        if self._sensor.repeating and self._sensor.repeats > _FROZEN_READINGS:
            raise Failure(why.REASON_SENSOR_FAULT, "the force sensor is frozen")
        grasp.lower_limit(share * grasp.limit_n)
        detail = f"at {fit.stiffness_n_mm:.2f} N/mm it is too soft: its limit is only {grasp.limit_n:.1f} N"
        if not (profile.pads_mm_n or profile.simulated):
            detail += "; if the pads are soft, run `softgrip gripper pads`"
        raise Failure(why.REASON_TOO_SOFT, detail, pb.PICK_STATE_REFUSED)
