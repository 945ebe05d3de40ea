"""The scripts that take hold of a fruit and keep it inside its window."""

import copy
import math

from softgrip import limits
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip_gateway.control import squeeze
from softgrip_gateway.control.fingers import Failure, Fingers, Script
from softgrip_gateway.control.sensor import FINE_N
from softgrip_gateway.control.squeeze import Forecast
from softgrip_gateway.control.watch import GAVE_WAY, ForceWatch, StallWatch, Watch
from softgrip_gateway.guard import MAX_STEP_MM

_CONTACT_N = 0.3
_MIN_STEP_MM = 0.1
_SENSOR_DELAY_S = 0.1
_FORECAST_LIFE_S = 0.4
_PAUSE_S = 0.3  # between squeezes
_LASTS_S = (1.5, 4.0)  # a re-squeeze that lasts longer must be harder
_WATCH_S = 3.0  # before the one squeeze of a fixed-width hold
_AFTER_SLIP = 1.3
_LAST_RESORT = 0.83  # of hold_min_n: the window's margin against slip is all but gone


class Grasp:
    """Owns the order as it stands now, with any lowered limit, and what was felt of the fruit."""

    def __init__(self, order: pb.GripOrder, profile: pb.GripperProfile, result: pb.PickResult) -> None:
        self.order = copy.deepcopy(order)  # its limit may be lowered
        delay_s = profile.sensor_delay_s if profile.HasField("sensor_delay_s") else _SENSOR_DELAY_S
        self.fingers = Fingers(
            profile.floor_n if profile.has_force_sensor else order.window.setting_n, delay_s
        )
        self.watch: Watch | None = None  # from the hold on
        self.forecast: Forecast | None = None
        self.clear_mm = min(profile.stroke_mm, order.diameter_mm + 2 * order.diameter_tolerance_mm + 3)
        self._profile, self._result, self._window = profile, result, self.order.window
        self._sensor = self.fingers.sensor
        self._stride_mm = min(MAX_STEP_MM, max(0.3, round(0.02 * order.diameter_mm, 1)))
        self._contact_mm = order.diameter_mm
        self._needed_n = order.window.hold_min_n
        self._loaded_n = 0.0
        self._first_contact: list[tuple[float, float]] = []
        self._slipped_s = -math.inf

    @property
    def limit_n(self) -> float:
        return self._window.limit_n

    @property
    def holding(self) -> bool:
        return self._result.state == pb.PICK_STATE_HOLDING

    def take(self) -> Script[None]:
        fingers, order = self.fingers, self.order
        # Open fingers may be narrower than this fruit, or may have a long way to close.
        yield from fingers.move(self.clear_mm)
        if self._profile.has_force_sensor:
            yield from fingers.tare()
        yield from self._approach()
        if not self._profile.has_force_sensor:  # keep pushing, so that relaxation is made up
            yield from fingers.move(min(fingers.goal_mm, order.diameter_mm - order.max_squeeze_mm))
            if not fingers.reading.stalled:
                raise Failure(why.REASON_TOO_SOFT, "the fruit gave way to the deepest squeeze")
            self.watch = StallWatch(fingers, fingers.setting_n, fingers.width_mm)
            return
        if order.fixed_width and not order.firm:
            force_n = yield from self._squeeze_to_last()
        else:
            force_n = yield from self._squeeze(self._window.target_n)
        if force_n < self._window.hold_min_n:
            raise Failure(why.REASON_TOO_SOFT, f"the deepest safe squeeze gave only {force_n:.2f} N")
        self.watch = ForceWatch(fingers, force_n, fingers.width_mm, self._window.hold_min_n)

    def keep(self, *, last_resort: bool = False) -> Script[None]:
        """Make up what the held fruit relaxes, whenever the watch is sure of it."""
        fingers, watch = self.fingers, self.watch
        if not (watch and self._profile.has_force_sensor) or self.order.fixed_width:
            return
        yield from fingers.wait(_PAUSE_S)
        while True:
            yield from fingers.wait(0.1)
            if not watch.sees_fruit or (
                last_resort and watch.level_n > _LAST_RESORT * self._window.hold_min_n
            ):
                continue
            if (goal_n := self._next_goal_n(watch.level_n)) is not None:
                width_mm, last_resort = fingers.width_mm, False
                yield from self._squeeze(goal_n, at_least_a_step=True)
                self._result.resqueezes += fingers.width_mm < width_mm
                yield from fingers.wait(_PAUSE_S - 0.1)

    def resume(self, held: list[float] | None) -> None:
        """Recover what a restart has lost. `held` is the force and the width last seen of the hold."""
        if held and self._profile.has_force_sensor:
            self.watch = ForceWatch(self.fingers, held[0], held[1], self._window.hold_min_n)
        elif held:
            self.watch = StallWatch(self.fingers, *held)
        if self.watch:
            self.watch.miss_reading()
            self.watch.outside_load = any(a.reason == why.REASON_OUTSIDE_LOAD for a in self._result.alarms)
        if self._result.HasField("limit_n"):
            self._lower_limit(self._result.limit_n)
        touching = [sample for sample in self._result.trace if sample.force_n > self._window.hold_min_n / 2]
        self._contact_mm = touching[0].width_mm + self._stride_mm if touching else self._contact_mm

    def _approach(self) -> Script[None]:
        """Close in steps until the fingers touch."""
        fingers, order = self.fingers, self.order
        yield from fingers.move(order.diameter_mm + order.diameter_tolerance_mm)
        if fingers.reading.stalled or (yield from self._touching(sure=True)):
            found = f"the fingers met something at {fingers.width_mm:.1f} mm, not {order.diameter_mm:.1f} mm"
            raise Failure(why.REASON_SIZE_MISMATCH, found)
        # Without a sensor, contact shows only once the setting has pressed some way in.
        unseen_mm = (
            0 if self._profile.has_force_sensor else order.max_squeeze_mm - order.diameter_tolerance_mm
        )
        narrowest_mm = order.diameter_mm - order.diameter_tolerance_mm - max(0, unseen_mm)
        while fingers.goal_mm - self._stride_mm > narrowest_mm:
            yield from self._close_by(max(_MIN_STEP_MM, self._safe_step_mm(_CONTACT_N)), narrowest_mm)
            if (yield from self._touching(sure=fingers.reading.stalled or not self._stall_is_safe())):
                self._contact_mm = fingers.width_mm + self._stride_mm
                return
            if fingers.reading.stalled:
                raise Failure(why.REASON_SENSOR_FAULT, "the fingers stalled, but sense no force")
        missed = (
            f"the fingers closed to {fingers.width_mm:.1f} mm and found no {order.diameter_mm:.1f} mm fruit"
        )
        raise Failure(why.REASON_NO_CONTACT, missed)

    def _touching(self, *, sure: bool) -> Script[bool]:
        """Unless it must be `sure`, a glance that shows nothing is believed."""
        if not self._profile.has_force_sensor:
            return self.fingers.reading.stalled
        if not sure and self._sensor.mean_n(2) < _CONTACT_N:
            return False
        yield from self.fingers.settle()
        return (yield from self.fingers.measure()) > _CONTACT_N + self._sensor.noise_n / 2

    def _squeeze_to_last(self) -> Script[float]:
        """Take a light hold, watch this fruit relax, then squeeze once for the whole hold."""
        fingers, window = self.fingers, self._window
        yield from self._squeeze(min(window.target_n, 1.25 * window.hold_min_n))
        if self.forecast:
            yield from fingers.wait(min(_WATCH_S, max(_PAUSE_S, self.order.hold_s / 2)))
        if not (forecast := self._fresh_forecast()):
            return (yield from self._squeeze(window.target_n))
        force_n, left_n = self._sensor.mean_n(2 * self._sensor.span), forecast.low_at(self.order.hold_s)
        goal_n = squeeze.lasting_force_n(force_n, self._loaded_n, left_n, window.hold_min_n)
        return (yield from self._squeeze(max(goal_n, 1.05 * window.hold_min_n)))

    def _next_goal_n(self, level_n: float) -> float | None:
        """The force to squeeze to, if a squeeze is due."""
        time_s, window = self.fingers.time_s, self._window
        force_n, forecast = self._sensor.mean_n(2 * self._sensor.span), self._fresh_forecast()
        if forecast is None:
            fading = force_n < 1.03 * self._needed_n
            return window.target_n * self._needed_n / window.hold_min_n if fading else None
        if forecast.fell and time_s > self._slipped_s + 1:  # friction is lower than was assumed
            self._slipped_s = time_s
            self._needed_n = _AFTER_SLIP * max(self._needed_n, min(level_n, window.target_n))
            self._result.slips += 1
        # A forecast can bring a squeeze forward, but is not trusted to overrule the sensor.
        if min(forecast.low_n[0], 1.05 * force_n) >= self._needed_n:
            return None
        if self.order.firm:
            return window.target_n
        to_go_s = self._result.held_from_s + self.order.hold_s - time_s
        left_n = min(force_n, forecast.low_at(min(max(to_go_s, _LASTS_S[0]), _LASTS_S[1])))
        return squeeze.lasting_force_n(force_n, self._loaded_n, left_n, self._needed_n)

    def _fresh_forecast(self) -> Forecast | None:
        fingers, forecast = self.fingers, self.forecast
        if forecast is None or forecast.time_s < max(fingers.moved_s, fingers.time_s - _FORECAST_LIFE_S):
            return None
        self._result.forecasts += 1
        return forecast

    def _squeeze(self, goal_n: float, *, at_least_a_step: bool = False) -> Script[float]:
        """Close towards `goal_n`, or as near as is safe, and return the force reached."""
        fingers, sensor = self.fingers, self._sensor
        deepest_mm = self._contact_mm - self.order.max_squeeze_mm
        start_mm = fingers.width_mm
        start_n = force_n = sensor.mean_n()
        while fingers.width_mm - _MIN_STEP_MM >= deepest_mm:
            yield from self._note_stiffness(force_n, ending=False)
            goal_n = min(goal_n, self._highest_n(), self._window.target_n if self.order.firm else math.inf)
            # Hertz: force grows as depth to the 1.5. Aim short, because a step cannot be undone.
            slope_n_mm = (
                1.5 * max(force_n, _CONTACT_N) / max(_MIN_STEP_MM, self._contact_mm - fingers.width_mm)
            )
            wanted_mm = (goal_n - force_n) / slope_n_mm
            if wanted_mm < _MIN_STEP_MM / 3 and not (at_least_a_step and force_n < 0.95 * self._highest_n()):
                break
            if (safe_mm := self._safe_step_mm(force_n)) < _MIN_STEP_MM:
                break
            fingers.setting_n = min(max(fingers.setting_n, goal_n), self._highest_n())
            yield from self._close_by(min(max(round(0.8 * wanted_mm, 1), _MIN_STEP_MM), safe_mm), deepest_mm)
            yield from fingers.settle()
            error_n = 0.1 * (goal_n - force_n)  # far from the goal, a rough figure will do
            before_n, at_least_a_step = force_n, False
            force_n = yield from fingers.measure(error_n)
            if force_n < GAVE_WAY * before_n - 1.5 * sensor.noise_n:
                if self.watch:  # which judges a fall in the hold
                    return force_n
                detail = f"the force fell from {before_n:.2f} to {force_n:.2f} N"
                raise Failure(why.REASON_FORCE_LOST, detail, pb.PICK_STATE_RUPTURED)
            if start_mm - fingers.width_mm > 0.5 and abs(force_n - start_n) < 1e-6:
                raise Failure(why.REASON_SENSOR_FAULT, "the force does not follow the fingers")
            if fingers.reading.stalled:
                if force_n < 0.4 * fingers.setting_n - sensor.noise_n:
                    raise Failure(why.REASON_SENSOR_FAULT, "the fingers stalled, but sense little force")
                if fingers.setting_n >= self._highest_n():
                    break
                fingers.setting_n = min(1.2 * fingers.setting_n, self._highest_n())  # a weak gripper
        yield from self._note_stiffness(force_n, ending=True)
        self._loaded_n += force_n - (start_n if self._loaded_n else 0)
        return force_n

    def _close_by(self, step_mm: float, deepest_mm: float) -> Script[None]:
        """From the last goal, so that backlash cannot swallow step after step."""
        fingers = self.fingers
        goal_mm = min(fingers.goal_mm, fingers.width_mm) - step_mm
        yield from fingers.move(max(goal_mm, fingers.width_mm - MAX_STEP_MM, deepest_mm))

    def _note_stiffness(self, force_n: float, *, ending: bool) -> Script[None]:
        """A fruit softer than the crop's reference is weaker too. This only ever lowers the limit."""
        if self._result.HasField("stiffness_n_mm") or self._result.state != pb.PICK_STATE_GRIPPING:
            return
        self._first_contact.append((self.fingers.width_mm, force_n))
        fitted = squeeze.stiffness_n_mm(self._first_contact, max(FINE_N, self._sensor.noise_n / 3))
        if fitted is None:
            return
        stiffness, error = fitted
        reference, limit_n = self.order.stiffness_n_mm, self._window.limit_n
        # A fruit that is plainly too soft is not squeezed any further to make sure.
        hopeless = not self._can_hold(limit_n * squeeze.soundness(stiffness + 1.5 * error, reference))
        if not (ending or force_n > squeeze.FIRST_CONTACT_N or (hopeless and force_n > 1)):
            return
        self._result.stiffness_n_mm = stiffness
        if (share := squeeze.soundness(stiffness, reference)) < 1:
            self._lower_limit(share * limit_n)
            if not self._can_hold(share * limit_n):
                yield from self.fingers.wait(0.6)  # a frozen sensor looks soft too; let it show itself
                detail = f"at {stiffness:.2f} N/mm it is too soft: its limit is only {share * limit_n:.1f} N"
                raise Failure(why.REASON_TOO_SOFT, detail, pb.PICK_STATE_REFUSED)

    def _lower_limit(self, limit_n: float) -> None:
        window = self._window
        if self.order.firm:
            window.target_n = max(
                window.target_n * limit_n / window.limit_n, min(window.target_n, 1.3 * window.hold_min_n)
            )
        window.limit_n = self._result.limit_n = limit_n
        self.fingers.setting_n = max(self._profile.floor_n, min(self.fingers.setting_n, self._highest_n()))

    def _can_hold(self, limit_n: float) -> bool:
        return self._highest_n(limit_n) >= max(self._profile.floor_n, self._window.hold_min_n)

    def _highest_n(self, limit_n: float | None = None) -> float:
        limit_n = self.limit_n if limit_n is None else limit_n
        return limits.highest_setting_n(self._profile, limit_n, self._stiffest_n_mm())

    def _stall_is_safe(self) -> bool:
        """If not, only the sensor keeps the limit, and no step may outrun it."""
        return self.fingers.setting_n <= limits.safe_stall_n(
            self._profile, self.limit_n, self._stiffest_n_mm()
        )

    def _safe_step_mm(self, force_n: float) -> float:
        """The longest step that, overshot, still keeps the limit. Without a sensor, the stall keeps it."""
        if not self._profile.has_force_sensor:
            return self._stride_mm
        doubt_n = 2 * self._sensor.error_n
        room_mm = limits.travel_mm(force_n + doubt_n, self.limit_n, self._stiffest_n_mm())
        return min(self._stride_mm, room_mm - limits.overshoot_mm(self._profile))

    def _stiffest_n_mm(self) -> float:
        return limits.stiffest_n_mm(self.order, self._result.stiffness_n_mm)
