"""Taking hold of a fruit with fingertip sensors: by width, step by step."""

from softgrip import limits
from softgrip.grippers import Reading
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip_gateway.control import squeeze
from softgrip_gateway.control.contact import Contact
from softgrip_gateway.control.fingers import MIN_STEP_MM, Failure, Script
from softgrip_gateway.control.first_squeeze import CONTACT_N, ROUGH_N, FirstSqueeze, InDoubt
from softgrip_gateway.control.grasp import Grasp
from softgrip_gateway.control.keeper import Keeper
from softgrip_gateway.control.watch import ForceWatch, Watch

_SHORT = 0.75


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
        self._live_n: tuple[tuple[float, ...], ...] = ()

    def force_n(self, reading: Reading) -> float | None:
        return None if self._sensor.zero_n is None else self._sensor.read(reading.forces_n)

    def prepare(self) -> Script[None]:
        yield from self.fingers.move(self.clear_mm)
        yield from self.fingers.tare()

    def take(self) -> Script[None]:
        fingers, order = self.fingers, self.order
        narrowest_mm = order.diameter_mm - order.diameter_tolerance_mm
        yield from self._approach(narrowest_mm, max(MIN_STEP_MM, self._safe_step_mm(2 * CONTACT_N)))
        force_n = self._sensor.mean_n()
        self._contact_mm = fingers.width_mm + min(2 * limits.MAX_STEP_MM, self.contact.travel_mm(0, force_n))
        try:
            force_n = yield from FirstSqueeze(self, closely=False).run()
        except InDoubt:
            yield from self._touch_again(narrowest_mm)
            force_n = yield from FirstSqueeze(self, closely=True).run()
        if force_n < CONTACT_N:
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
            self.lower_limit(self.result.limit_n)
        touching = [sample for sample in self.result.trace if sample.force_n > self.window.hold_min_n / 2]
        self._contact_mm = touching[0].width_mm + limits.MAX_STEP_MM if touching else self._contact_mm

    def step(self, force_n: float, goal_n: float, unseen_mm: float = 0.0, *, hurried: bool) -> Script[bool]:
        """Close once towards `goal_n`, if that is safe. `force_n` does not show the last `unseen_mm`.

        A step cannot be undone, so unless `hurried` it aims short.
        """
        fingers, highest_n = self.fingers, self.highest_n()
        # A live sensor can repeat itself by chance, but not with what it read at another width.
        if self._sensor.repeats < 3 or fingers.reading.forces_n != self._live_n:
            self._live_mm, self._live_n = fingers.width_mm, fingers.reading.forces_n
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

    def _touch_again(self, narrowest_mm: float) -> Script[None]:
        """Back off past any backlash, and close in half steps."""
        self.contact.forget()
        yield from self.fingers.move(min(self.clear_mm, self._contact_mm + limits.MAX_STEP_MM))
        while self.fingers.width_mm - MIN_STEP_MM > narrowest_mm and self.fingers.goal_mm > narrowest_mm:
            yield from self.fingers.close_by(limits.MAX_STEP_MM / 2, narrowest_mm)
            if (yield from self.measure(ROUGH_N)) > 1.5 * CONTACT_N:
                return

    def _touching(self) -> Script[bool]:
        """Both fingers must: one alone only pushes an off-centre fruit across."""
        free = self._sensor.mean_n(1) < CONTACT_N / 2 and not self.fingers.reading.stalled
        if free and self.fingers.slow_bus and self.stall_is_safe:
            return False  # at worst, that reading is one step behind
        force_n = yield from self.measure(2 * ROUGH_N)
        if force_n > CONTACT_N:
            force_n = yield from self.fingers.measure(ROUGH_N)
        touching = force_n > CONTACT_N + self._sensor.noise_n / 2
        if self.fingers.reading.stalled and not touching:
            if self._sensor.lopsided_n > self.window.hold_min_n:
                raise Failure(
                    why.REASON_SIZE_MISMATCH, "one finger alone met something that does not give way"
                )
            raise Failure(why.REASON_SENSOR_FAULT, "the fingers stalled, but sense no force")
        return touching

    @property
    def stall_is_safe(self) -> bool:
        """If not, only the sensor keeps the limit, and no step may outrun it."""
        return self.fingers.setting_n <= limits.safe_stall_n(self.profile, self.limit_n, self.stiffest_n_mm)

    def measure(self, error_n: float) -> Script[float]:
        yield from self.fingers.settle(strictly=not self.stall_is_safe)
        return (yield from self.fingers.measure(error_n))

    def lower_limit(self, limit_n: float) -> None:
        window = self.window
        if self.order.firm:
            scaled_n = window.target_n * limit_n / window.limit_n
            window.target_n = max(scaled_n, min(window.target_n, 1.3 * window.hold_min_n))
        window.limit_n = self.result.limit_n = limit_n
        self.fingers.setting_n = max(self.profile.floor_n, min(self.fingers.setting_n, self.highest_n()))

    def can_hold(self, share: float) -> bool:
        return self.highest_n(share * self.limit_n) >= max(self.profile.floor_n, self.window.hold_min_n)

    def _safe_step_mm(self, force_n: float, unseen_mm: float = 0.0) -> float:
        """The longest step that, overshot, still keeps the limit at the harder pressed finger."""
        worst_n = (
            force_n + self._sensor.lopsided_n + 2 * max(self._sensor.present_error_n, self._sensor.error_n)
        )
        room_mm = self.contact.travel_mm(worst_n, self.limit_n, self.stiffest_n_mm)
        return min(limits.MAX_STEP_MM, room_mm - unseen_mm - limits.overshoot_mm(self.profile))
