"""Taking hold of a fruit with fingertip sensors: by width, step by step, judging its stiffness."""

import math

from softgrip import limits
from softgrip.grippers import Reading
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip_gateway.control import squeeze
from softgrip_gateway.control.contact import Contact, soundness
from softgrip_gateway.control.fingers import MIN_STEP_MM, Failure, Script
from softgrip_gateway.control.grasp import Grasp
from softgrip_gateway.control.keeper import Keeper
from softgrip_gateway.control.watch import GAVE_WAY, ForceWatch, Watch

_CONTACT_N, _SURELY_FRUIT_N = 0.25, 0.7
_ROUGH_N = 0.12  # a figure that only aims the next step
_JUDGED_BY_N = 2.5  # no fruit is squeezed harder before its stiffness is known
_SHORT = 0.75
_FROZEN_READINGS = 6
_NEAR_ENOUGH = 0.93  # of the target
_WATCH_S = (0.3, 3.0)  # before the one squeeze of a fixed-width hold


class SensingGrasp(Grasp):
    """Stops by width, so it can hold under the gripper's weakest setting."""

    force_source = pb.FORCE_SOURCE_MEASURED
    uses_forecasts = True

    def __init__(self, order: pb.GripOrder, profile: pb.GripperProfile, result: pb.PickResult) -> None:
        super().__init__(order, profile, result)
        self.contact = Contact(order.stiffness_n_mm, profile.pads_mm_n)
        self.loaded_n = 0.0  # all the force that was ever put on
        self._sensor = self.fingers.sensor
        self._contact_mm = order.diameter_mm
        self._keeper = Keeper(self)
        self._live_mm = 0.0  # where the readings last changed

    def force_n(self, reading: Reading) -> float | None:
        return None if self._sensor.zero_n is None else self._sensor.read(reading.forces_n)

    def prepare(self) -> Script[None]:
        yield from self.fingers.move(self.clear_mm)
        yield from self.fingers.tare()

    def take(self) -> Script[None]:
        fingers, order = self.fingers, self.order
        narrowest_mm = order.diameter_mm - order.diameter_tolerance_mm
        yield from self._approach(narrowest_mm, max(MIN_STEP_MM, self._safe_step_mm(2 * _CONTACT_N)))
        force_n = self._sensor.mean_n()
        self._contact_mm = fingers.width_mm + min(2 * limits.MAX_STEP_MM, self.contact.travel_mm(0, force_n))
        if order.fixed_width and not order.firm:
            force_n = yield from self._squeeze_to_last()
        else:
            force_n = yield from self._squeeze(self.window.target_n)
        if force_n < _CONTACT_N:
            raise self._no_contact()
        if force_n < self.window.hold_min_n:
            raise Failure(why.REASON_TOO_SOFT, f"the deepest safe squeeze gave only {force_n:.2f} N")
        self._sensor.fix_axes()
        self.watch = self._new_watch(force_n, fingers.width_mm)

    def keep(self, *, last_resort: bool = False) -> Script[None]:
        return self._keeper.keep(last_resort=last_resort)

    def shows_opening(self) -> bool:
        return self.watch is not None and self._sensor.mean_n(2) < 0.6 * self.watch.level_n

    def resume(self, held: list[float] | None) -> None:
        super().resume(held)
        if self.result.HasField("limit_n"):
            self._lower_limit(self.result.limit_n)
        touching = [sample for sample in self.result.trace if sample.force_n > self.window.hold_min_n / 2]
        self._contact_mm = touching[0].width_mm + limits.MAX_STEP_MM if touching else self._contact_mm

    def step(self, force_n: float, goal_n: float, unseen_mm: float = 0.0, *, hurried: bool) -> Script[bool]:
        """Close once towards `goal_n`, if that is safe. `force_n` does not show the last `unseen_mm`.

        A step cannot be undone, so unless `hurried` it aims short.
        """
        fingers, highest_n = self.fingers, self.highest_n()
        if self._sensor.repeats < 3:
            self._live_mm = fingers.width_mm
        elif self._live_mm - fingers.width_mm > 0.5 and not unseen_mm:
            raise Failure(why.REASON_SENSOR_FAULT, "the force does not follow the fingers")
        deepest_mm = self._contact_mm - self.order.max_squeeze_mm - self.profile.pads_mm_n * force_n
        safe_mm = self._safe_step_mm(force_n, unseen_mm)
        spent = fingers.reading.stalled and fingers.setting_n >= highest_n
        if spent or min(safe_mm, fingers.width_mm - deepest_mm) < MIN_STEP_MM:
            return False
        # A weak gripper must not stall short of the goal.
        wanted_n = max(
            goal_n / (1 - self.profile.tolerance), fingers.setting_n * (1 + 0.2 * fingers.reading.stalled)
        )
        fingers.setting_n = min(wanted_n, highest_n)
        wanted_mm = self.contact.travel_mm(force_n, min(goal_n, highest_n)) - unseen_mm - fingers.overshoot_mm
        wanted_mm *= 1 if hurried else _SHORT
        yield from fingers.close_by(min(max(round(wanted_mm, 1), MIN_STEP_MM), safe_mm), deepest_mm)
        return True

    def fresh_forecast(self) -> squeeze.Forecast | None:
        fingers, forecast = self.fingers, self.forecast
        if forecast is None or forecast.time_s < max(
            fingers.moved_s, fingers.time_s - squeeze.FORECAST_LIFE_S
        ):
            return None
        self.result.forecasts += 1
        return forecast

    def _new_watch(self, level_n: float, width_mm: float) -> Watch:
        return ForceWatch(self.fingers, level_n, width_mm, self.window.hold_min_n)

    def _touching(self) -> Script[bool]:
        """Both fingers must: one alone only pushes an off-centre fruit across."""
        free = self._sensor.mean_n(1) < _CONTACT_N / 2 and not self.fingers.reading.stalled
        if free and self.fingers.slow_bus and self._stall_is_safe:
            return False  # at worst, that reading is one step behind
        force_n = yield from self._measure(2 * _ROUGH_N)
        if force_n > _CONTACT_N:
            force_n = yield from self.fingers.measure(_ROUGH_N)
        touching = force_n > _CONTACT_N + self._sensor.noise_n / 2
        if self.fingers.reading.stalled and not touching:
            if self._sensor.lopsided_n > self.window.hold_min_n:
                raise Failure(
                    why.REASON_SIZE_MISMATCH, "one finger alone met something that does not give way"
                )
            raise Failure(why.REASON_SENSOR_FAULT, "the fingers stalled, but sense no force")
        return touching

    @property
    def _stall_is_safe(self) -> bool:
        """If not, only the sensor keeps the limit, and no step may outrun it."""
        return self.fingers.setting_n <= limits.safe_stall_n(self.profile, self.limit_n, self.stiffest_n_mm)

    def _measure(self, error_n: float) -> Script[float]:
        yield from self.fingers.settle(strictly=not self._stall_is_safe)
        return (yield from self.fingers.measure(error_n))

    def _squeeze_to_last(self) -> Script[float]:
        """Take a light hold, watch this fruit relax, then squeeze once for the whole hold."""
        window = self.window
        yield from self._squeeze(min(window.target_n, 1.25 * window.hold_min_n))
        if self.forecast:
            yield from self.fingers.wait(min(max(self.order.hold_s / 2, _WATCH_S[0]), _WATCH_S[1]))
        if not (forecast := self.fresh_forecast()):
            return (yield from self._squeeze(window.target_n))
        force_n, left_n = self._sensor.mean_n(2 * self._sensor.span), forecast.low_at(self.order.hold_s)
        goal_n = squeeze.lasting_force_n(force_n, self.loaded_n, left_n, window.hold_min_n)
        return (yield from self._squeeze(max(goal_n, 1.05 * window.hold_min_n)))

    def _squeeze(self, goal_n: float) -> Script[float]:
        """Close towards `goal_n`, or as near as is safe, and return the force reached."""
        fingers, sensor, window = self.fingers, self._sensor, self.window
        start_n = force_n = sensor.mean_n()
        while True:
            yield from self._judge_stiffness(force_n, ending=False)
            goal_n = min(goal_n, self.highest_n(), window.target_n if self.order.firm else math.inf)
            enough_n = max(window.hold_min_n, goal_n if self.order.fixed_width else _NEAR_ENOUGH * goal_n)
            near = self.contact.travel_mm(force_n, goal_n) < MIN_STEP_MM / 3
            if force_n >= enough_n or (near and force_n >= window.hold_min_n):
                break
            if not (yield from self.step(force_n, goal_n, hurried=fingers.slow_bus)):
                break
            before_n = force_n
            if (
                sensor.mean_n(1) > goal_n - sensor.noise_n > before_n
                and fingers.slow_bus
                and self._stall_is_safe
            ):
                sensor.forget(keep=1)  # a late reading is too low, if anything
                force_n = sensor.mean_n()
            else:
                force_n = yield from self._measure(_ROUGH_N)
                if force_n < before_n or (force_n > window.hold_min_n and not fingers.slow_bus):
                    force_n = yield from fingers.measure()
            if before_n < _SURELY_FRUIT_N:
                if force_n < before_n + sensor.noise_n:  # that was noise, a leaf or a neighbour
                    self.contact.forget()
            elif force_n < GAVE_WAY * before_n - 1.5 * sensor.noise_n:
                detail = f"the force fell from {before_n:.2f} to {force_n:.2f} N"
                raise Failure(why.REASON_FORCE_LOST, detail, pb.PICK_STATE_RUPTURED)
            if (
                fingers.reading.stalled
                and force_n + sensor.lopsided_n < 0.4 * fingers.setting_n - sensor.noise_n
            ):
                raise Failure(why.REASON_SENSOR_FAULT, "the fingers stalled, but sense little force")
        yield from self._judge_stiffness(force_n, ending=True)
        self.loaded_n += force_n - (start_n if self.loaded_n else 0)
        return force_n

    def _judge_stiffness(self, force_n: float, *, ending: bool) -> Script[None]:
        """A fruit softer than the crop's reference is weaker too. This only ever lowers the limit."""
        if self.result.HasField("stiffness_n_mm"):
            return
        fingers, contact, reference = self.fingers, self.contact, self.order.stiffness_n_mm
        contact.add(fingers.width_mm, force_n, self._sensor.present_error_n)
        if (fit := contact.fit()) is None:
            return
        # A fruit that is plainly too soft is not squeezed any further to make sure.
        hopeless = not self._can_hold(soundness(fit.stiffness_n_mm + 2 * fit.error_n_mm, reference))
        if not (ending or force_n > _JUDGED_BY_N or (hopeless and force_n > 1)):
            return
        if fit.credited_n_mm < reference:  # a firm fruit passes at a glance; a soft one is measured well
            contact.add(fingers.width_mm, (yield from self._measure(0)), self._sensor.error_n)
            fit = contact.fit() or fit
        self.result.stiffness_n_mm, self.result.felt_diameter_mm = fit.stiffness_n_mm, fit.diameter_mm
        if (share := soundness(fit.credited_n_mm, reference)) < 1:
            if not (holdable := self._can_hold(share)):
                yield from fingers.wait(0.6)  # a frozen sensor looks soft too; let it show itself
                if self._sensor.repeating and self._sensor.repeats > _FROZEN_READINGS:
                    raise Failure(why.REASON_SENSOR_FAULT, "the force sensor is frozen")
            self._lower_limit(share * self.limit_n)
            if not holdable:
                detail = (
                    f"at {fit.stiffness_n_mm:.2f} N/mm it is too soft: its limit is only {self.limit_n:.1f} N"
                )
                hint = (
                    ""
                    if self.profile.pads_mm_n or self.profile.simulated
                    else "; have the pads been measured?"
                )
                raise Failure(why.REASON_TOO_SOFT, detail + hint, pb.PICK_STATE_REFUSED)

    def _lower_limit(self, limit_n: float) -> None:
        window = self.window
        if self.order.firm:
            scaled_n = window.target_n * limit_n / window.limit_n
            window.target_n = max(scaled_n, min(window.target_n, 1.3 * window.hold_min_n))
        window.limit_n = self.result.limit_n = limit_n
        self.fingers.setting_n = max(self.profile.floor_n, min(self.fingers.setting_n, self.highest_n()))

    def _can_hold(self, share: float) -> bool:
        return self.highest_n(share * self.limit_n) >= max(self.profile.floor_n, self.window.hold_min_n)

    def _safe_step_mm(self, force_n: float, unseen_mm: float = 0.0) -> float:
        """The longest step that, overshot, still keeps the limit at the harder pressed finger."""
        worst_n = force_n + self._sensor.lopsided_n + 2 * self._sensor.present_error_n
        room_mm = self.contact.travel_mm(worst_n, self.limit_n, self.stiffest_n_mm)
        return min(limits.MAX_STEP_MM, room_mm - unseen_mm - limits.overshoot_mm(self.profile))
