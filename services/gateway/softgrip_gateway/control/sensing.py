"""Taking hold of a fruit with fingertip sensors."""

import math

from softgrip.grippers import Reading
from softgrip.rules import limits
from softgrip.v1 import common_pb2 as why
from softgrip.v1.command_pb2 import SIGN_UNCLEAR
from softgrip_gateway.control.checkpoint import LastHeld
from softgrip_gateway.control.finding import ScriptFailure
from softgrip_gateway.control.first_squeeze import FirstSqueeze, InDoubt, too_soft
from softgrip_gateway.control.forecast import LowForecast
from softgrip_gateway.control.jaws import Jaws, Script
from softgrip_gateway.control.keeper import Keeper
from softgrip_gateway.control.live_order import LiveOrder
from softgrip_gateway.control.method import GripMethod
from softgrip_gateway.control.press import Press
from softgrip_gateway.control.stem import StemSense
from softgrip_gateway.control.watch import ForceWatch, QuickWatch, Watch
from softgrip_gateway.control.writer import ResultWriter


class SensingMethod(GripMethod):
    """Stops by width, so it can hold under the gripper's weakest setting."""

    def __init__(self, live: LiveOrder, jaws: Jaws, stem: StemSense, writer: ResultWriter) -> None:
        super().__init__(live, jaws, stem, writer)
        self._sensor = jaws.sensor
        self._press = Press(live, jaws, writer)
        self._last_free = math.inf, 0.0  # a width, and the force that the sensor had time to show there
        self._keeper = Keeper(self._press, stem)
        self._closed_once = False

    def force_n(self, reading: Reading) -> float | None:
        return None if self._sensor.zero_n is None else self._sensor.read(reading.forces_n)

    def take(self) -> Script[Watch]:
        jaws = self._jaws
        press = self._press
        self._live.rise_above(self._sensor.noise_n)
        narrowest_mm = self._order.diameter_mm - self._order.diameter_tolerance_mm
        if self._closes_once:
            return (yield from self._take_at_once(narrowest_mm))
        unfelt_n = 2 * self._tuned.contact_n
        step_mm = max(self._tuned.least_step_mm, press.safe_step_mm(unfelt_n))
        if self._order.quick:
            step_mm = max(step_mm, limits.free_step_mm(self._order, jaws.profile, self._live.limit_n))
        else:
            step_mm = min(step_mm, press.step_on_wood_mm(unfelt_n))
        if not (yield from self._approach(narrowest_mm, step_mm)):
            raise self._no_contact()
        sunk_mm = press.curve.travel_mm(0, self._sensor.mean_n())
        press.contact_mm = jaws.width_mm + min(
            2 * max(step_mm, limits.longest_step_mm(jaws.profile)), sunk_mm
        )
        # A first touch that is this deep leaves little of the curve to climb, but shows where it began.
        free_mm, free_n = self._last_free
        press.note_step(free_mm, free_n, self._sensor.mean_n())
        if press.contact_mm > free_mm:
            press.curve.add(free_mm, free_n, self._sensor.noise_n)
        try:
            force_n = yield from FirstSqueeze(press, closely=False).run()
        except InDoubt:
            yield from self._touch_again()
            force_n = yield from FirstSqueeze(press, closely=True).run()
        if force_n < self._tuned.contact_n:
            raise self._no_contact()
        if force_n < (self._order.carry_min_n or self._live.window.hold_min_n):
            raise too_soft(jaws.profile, f"the deepest safe squeeze gave only {force_n:.2f} N")
        self._sensor.fix_axes()
        return self._watch(LastHeld(force_n, jaws.width_mm))

    def resume(self, held: LastHeld) -> Watch:
        result = self._writer.result
        self._live.rise_above(self._sensor.noise_n)
        if result.HasField("limit_n"):
            self._press.lower_limit(result.limit_n)
        touching = [sample for sample in result.trace if sample.force_n > self._live.window.hold_min_n / 2]
        if touching:
            self._press.contact_mm = touching[0].width_mm + limits.MAX_STEP_MM
        return self._watch(held)

    def keep(self, watch: Watch, *, last_resort: bool) -> Script[None]:
        jaws = self._jaws
        if self._closed_once and jaws.reading.stalled:
            # The fingers follow a rolling fruit in, but only so far that it keeps its limit if it rolls back.
            safe_mm = max(0.0, self._press.safe_step_mm(watch.last.force_n))
            follow_mm = 0.0 if self._order.fixed_width else safe_mm
            yield from jaws.move(max(jaws.goal_mm, jaws.width_mm - follow_mm))
        yield from self._keeper.keep(watch, meets_pulls=not self._closed_once, last_resort=last_resort)

    def expect(self, forecast: LowForecast) -> None:
        self._press.forecast = forecast

    def _take_at_once(self, narrowest_mm: float) -> Script[Watch]:
        """It feels no stiffness, so the limit stays as it was planned."""
        jaws = self._jaws
        press = self._press
        jaws.setting_n = self._live.window.setting_n
        # A flat fruit may roll on to its short axis as they close.
        sunk_mm = self._order.max_squeeze_mm + jaws.profile.pads_mm_n * jaws.setting_n
        if not (yield from self._run_to_stall(max(0.0, narrowest_mm - sunk_mm))):
            if not (yield from self._touching()):
                raise self._no_contact()
            detail = f"the fingers closed to {jaws.width_mm:.1f} mm, and what they felt did not stall them"
            raise ScriptFailure(why.REASON_FORCE_LOST, detail, SIGN_UNCLEAR)
        force_n = yield from press.measure(2 * self._tuned.rough_error_n)
        if force_n + self._sensor.lopsided_n < self._tuned.stall_shows * jaws.setting_n:
            raise ScriptFailure(why.REASON_SENSOR_FAULT, "the fingers stalled, but sense little force")
        if force_n < (self._order.carry_min_n or self._live.window.hold_min_n):
            raise ScriptFailure(
                why.REASON_OUTSIDE_LOAD, "one finger alone met something that does not give way"
            )
        self._closed_once = True
        press.contact_mm = jaws.width_mm + press.curve.travel_mm(0, force_n)
        press.loaded_n = force_n
        self._sensor.fix_axes()
        return self._watch(LastHeld(force_n, jaws.width_mm))

    def _watch(self, held: LastHeld) -> Watch:
        # Taken to be stiffer than it is, a fruit would seem to give way under each squeeze.
        usual_n_mm = self._press.curve.usual_n_mm
        stiffness_n_mm = min(self._writer.result.stiffness_n_mm or usual_n_mm, usual_n_mm)
        kind = QuickWatch if self._order.quick else ForceWatch
        return kind(self._jaws, held, self._live.window.hold_min_n, self._press.curve, stiffness_n_mm)

    def _touch_again(self) -> Script[None]:
        """Back off past any backlash, and close to a light touch."""
        jaws = self._jaws
        press = self._press
        light_mm = jaws.width_mm + press.curve.travel_mm(self._tuned.contact_n, self._sensor.mean_n())
        light_mm = min(light_mm, press.contact_mm)
        press.curve.forget()
        yield from jaws.move(min(jaws.opening_mm(self._order), light_mm + limits.MAX_STEP_MM))
        yield from jaws.close_by(limits.MAX_STEP_MM, 0.0)

    def _touching(self) -> Script[bool]:
        """Both fingers must: one alone only pushes an off-centre fruit across."""
        jaws = self._jaws
        free = self._sensor.mean_n(1) < self._tuned.contact_n / 2 and not jaws.reading.stalled
        early = jaws.width_mm > self._order.diameter_mm
        if free and early and jaws.slow_bus and self._press.stall_is_safe:
            return False  # at worst, that reading is one step behind
        force_n = yield from self._press.measure(2 * self._tuned.rough_error_n)
        contact_n = self._tuned.quick_contact_n if self._order.quick else self._tuned.contact_n
        if force_n > contact_n and not self._order.quick:
            force_n = yield from jaws.measure(self._tuned.rough_error_n)
        touching = force_n > contact_n + self._sensor.noise_n / 2
        if jaws.reading.stalled and not touching:
            if self._sensor.lopsided_n > self._live.window.hold_min_n:
                detail = "one finger alone met something that does not give way"
                raise ScriptFailure(why.REASON_SIZE_MISMATCH, detail)
            raise ScriptFailure(why.REASON_SENSOR_FAULT, "the fingers stalled, but sense no force")
        if not touching:
            self._last_free = jaws.width_mm, force_n
        return touching

    def _pressed(self) -> bool:
        """A quick grip feels no stiffness, so a touch that is too firm for that will do."""
        too_firm = not self._order.quick and self._sensor.mean_n() > self._live.window.hold_min_n
        return self._jaws.reading.stalled or too_firm

    def _no_contact(self) -> ScriptFailure:
        found = f"{self._jaws.width_mm:.1f} mm and found no {self._order.diameter_mm:.1f} mm fruit"
        return ScriptFailure(why.REASON_NO_CONTACT, f"the fingers closed to {found}")
