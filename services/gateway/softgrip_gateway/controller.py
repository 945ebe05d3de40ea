"""Decides each move of one pick. It is fed readings and does no I/O, so any clock can drive it.

The steps of a pick are generators: `yield` hands over a move, or None, and resumes at the next
reading. A stop or a release swaps the running script for another.
"""

import math
import statistics
from collections import deque
from collections.abc import Generator
from typing import NamedTuple, TypeVar

from softgrip.grippers import Move, Reading
from softgrip.outcomes import Refusal, is_final
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip_gateway.guard import MAX_STEP_MM
from softgrip_gateway.trace import Trace

T = TypeVar("T")
Script = Generator[Move | None, None, T]

LEAD_S = 0.4  # how early a re-squeeze must begin
GRIP_TIMEOUT_S = 15.0
_MOVE_TIMEOUT_S = 4.0
_BUSY_LAG_S = 0.05  # a gripper reports busy only after a while
_RESQUEEZE_PAUSE_S = 0.3
_CONTACT_N = 0.3
_MIN_STEP_MM = 0.1
_TARE_READINGS = 12


class Forecast(NamedTuple):
    time_s: float  # of the last sample behind it
    low_n: float  # the lower end of the interval, LEAD_S later


class _Failure(Exception):
    def __init__(
        self, reason: why.Reason.ValueType, detail: str, state: pb.PickState.ValueType = pb.PICK_STATE_MISSED
    ) -> None:
        self.refusal, self.state = Refusal(reason, detail), state


class Controller:
    def __init__(self, order: pb.GripOrder, profile: pb.GripperProfile) -> None:
        self.order, self._profile = order, profile
        source = pb.FORCE_SOURCE_MEASURED if profile.has_force_sensor else pb.FORCE_SOURCE_COMMANDED
        self.result = pb.PickResult(state=pb.PICK_STATE_GRIPPING, force_source=source)
        self.zero_n: float | None = None  # the sensor's reading with empty fingers
        self.sample: why.Sample | None = None  # the latest reading, tared
        self.forecast: Forecast | None = None
        self.alarm = ""
        self.opened = False  # the pick is over, and the fingers are clear of the fruit

        self._reading: Reading
        self._origin_s: float | None = None
        self._time_s = self._moved_s = self._asked_s = 0.0
        self._noise_n = 0.15
        self._recent_n: deque[float] = deque(maxlen=25)  # since the last move
        self._contact_mm = order.diameter_mm
        self._clear_mm = min(profile.stroke_mm, order.diameter_mm + 2 * order.diameter_tolerance_mm + 3)
        self._trace = Trace(self.result)
        self._script = self._pick()
        self._releasing = False

    def step(self, reading: Reading) -> Move | None:
        if self._origin_s is None:
            self._origin_s = reading.time_s - self._time_s
        self._reading, self._time_s = reading, reading.time_s - self._origin_s
        try:
            self._sense(reading)
            if self.result.state == pb.PICK_STATE_GRIPPING and self._time_s > GRIP_TIMEOUT_S:
                raise _Failure(why.REASON_GRIPPER_FAULT, "the grip took too long")
            return next(self._script)
        except StopIteration:
            return None
        except _Failure as failure:
            self.abandon(failure.refusal, failure.state)
            return None

    def resume(self, result: pb.PickResult, zero_n: float | None) -> None:
        """Take over a pick from before a restart, without moving."""
        self.result.CopyFrom(result)
        self.zero_n, self._time_s = zero_n, result.trace[-1].time_s if result.trace else 0.0
        self.freeze(Refusal(why.REASON_INTERRUPTED, "the gateway restarted"))

    def freeze(self, cause: Refusal) -> None:
        """Move no more until released. A held fruit stays held."""
        self.alarm, self._releasing = cause.detail, False
        if self.result.state == pb.PICK_STATE_GRIPPING:
            self._conclude(pb.PICK_STATE_MISSED, cause)
        self._script = self._hold(resqueeze=False)

    def abandon(self, cause: Refusal, state: pb.PickState.ValueType = pb.PICK_STATE_MISSED) -> None:
        """Before the hold, let go. During it, keep still: opening on a false alarm drops fruit."""
        if self.result.state == pb.PICK_STATE_GRIPPING:
            self._conclude(state, cause)
            self.release()
            return
        self.alarm, self._releasing = cause.detail, False
        if state != pb.PICK_STATE_MISSED:
            self._conclude(state, cause)
        self._script = self._idle()

    def release(self) -> None:
        if self.result.state == pb.PICK_STATE_GRIPPING:
            cause = Refusal(why.REASON_INTERRUPTED, "released before it was held")
            self._conclude(pb.PICK_STATE_MISSED, cause)
        self._script, self._releasing = self._open(), True

    @property
    def releasing(self) -> bool:
        return self._releasing and not self.opened

    def _conclude(self, state: pb.PickState.ValueType, cause: Refusal | None = None) -> None:
        if not is_final(self.result.state):
            self.result.MergeFrom(cause.result(state) if cause else pb.PickResult(state=state))

    def _sense(self, reading: Reading) -> None:
        if not self._profile.has_force_sensor:
            force_n = self.order.window.setting_n if reading.stalled else 0.0
        elif self.zero_n is None:
            return
        else:
            force_n = math.nan if reading.force_n is None else reading.force_n - self.zero_n
            if not -3 - 5 * self._noise_n < force_n < self.order.window.limit_n + 5 * self._noise_n:
                if self._releasing:  # a broken sensor must not keep the fingers shut
                    return
                raise _Failure(why.REASON_SENSOR_FAULT, f"the sensor reads {force_n:.1f} N")
            self.sample = why.Sample(time_s=self._time_s, force_n=force_n, width_mm=reading.width_mm)
        self._recent_n.append(force_n)
        self._trace.add(self._time_s, force_n, reading.width_mm)

    # The scripts

    def _pick(self) -> Script[None]:
        # An open gripper may be narrower than this fruit, or may still have to close a long way.
        yield from self._move(self._clear_mm)
        if self._profile.has_force_sensor:
            yield from self._tare()
            yield from self._approach()
            force_n = yield from self._squeeze()
            if force_n < self.order.window.hold_min_n:
                raise _Failure(why.REASON_TOO_SOFT, f"the deepest squeeze gave only {force_n:.2f} N")
        else:
            yield from self._clamp()
        self.result.state, self.result.held_from_s = pb.PICK_STATE_HOLDING, self._time_s
        yield from self._hold(resqueeze=self._profile.has_force_sensor)

    def _tare(self) -> Script[None]:
        readings_n = []
        for _ in range(_TARE_READINGS):
            yield None
            readings_n.append(math.nan if self._reading.force_n is None else self._reading.force_n)
        if not abs(sum(readings_n) / _TARE_READINGS) < 5:
            raise _Failure(why.REASON_SENSOR_FAULT, "the sensor is far from zero with empty fingers")
        self.zero_n = statistics.fmean(readings_n)
        self._noise_n = max(0.05, statistics.stdev(readings_n))

    def _approach(self) -> Script[None]:
        """Close in steps until the fingers touch."""
        order = self.order
        width_mm = order.diameter_mm + order.diameter_tolerance_mm
        yield from self._move(width_mm)
        if self._reading.stalled or (yield from self._measure()) > _CONTACT_N + self._noise_n:
            raise self._mismatch()
        while (width_mm := width_mm - self._stride_mm()) > order.diameter_mm - order.diameter_tolerance_mm:
            yield from self._move(max(width_mm, self._reading.width_mm - MAX_STEP_MM))
            if self._reading.stalled or self._mean_n(2) > _CONTACT_N:
                if (yield from self._measure()) > _CONTACT_N + self._noise_n / 2:
                    self._contact_mm = self._reading.width_mm + self._stride_mm()
                    return
                if self._reading.stalled:
                    raise _Failure(why.REASON_SENSOR_FAULT, "the fingers stalled, but sense no force")
        raise self._no_contact()

    def _squeeze(self) -> Script[float]:
        """Close towards the target, and return the force reached."""
        target_n, force_n = self.order.window.target_n, self._mean_n(self._enough())
        deepest_mm = self._contact_mm - self.order.max_squeeze_mm
        start_mm, start_n = self._reading.width_mm, force_n
        while force_n < 0.98 * target_n and self._reading.width_mm - _MIN_STEP_MM >= deepest_mm:
            # Hertz: force grows as depth to the 1.5. Aim short, because a step cannot be undone.
            width_mm = self._reading.width_mm
            stiffness_n_mm = 1.5 * max(force_n, _CONTACT_N) / (self._contact_mm - width_mm + 1e-3)
            step_mm = round(0.7 * (target_n - force_n) / stiffness_n_mm, 1)
            step_mm = min(max(step_mm, _MIN_STEP_MM), self._stride_mm())
            yield from self._move(max(width_mm - step_mm, deepest_mm))
            before_n, force_n = force_n, (yield from self._measure())
            if force_n < 0.65 * before_n - self._noise_n:
                raise self._lost(before_n, force_n)
            if start_mm - self._reading.width_mm > 0.5 and abs(force_n - start_n) < 1e-6:
                raise _Failure(why.REASON_SENSOR_FAULT, "the force does not follow the fingers")
            if self._reading.stalled:
                break
        return force_n

    def _clamp(self) -> Script[None]:
        """Without a sensor: let the gripper's own force setting end the move."""
        order = self.order
        yield from self._move(order.diameter_mm + order.diameter_tolerance_mm)
        if self._reading.stalled:
            raise self._mismatch()
        yield from self._move(order.diameter_mm - order.max_squeeze_mm)
        if not self._reading.stalled:
            raise self._no_contact()

    def _hold(self, *, resqueeze: bool) -> Script[None]:
        level_n = None
        while self.result.state == pb.PICK_STATE_HOLDING:
            yield None
            if len(self._recent_n) < self._enough():
                continue
            force_n = self._mean_n(self._enough())
            # Relaxation is slow next to this filter; slip and rupture are not.
            level_n = force_n if level_n is None else level_n + 0.04 * (force_n - level_n)
            if force_n < max(0.55 * level_n, 0.3 * self.order.window.hold_min_n) - self._noise_n / 2:
                for _ in range(10):  # let it finish falling: what is left tells why it fell
                    yield None
                raise self._lost(level_n, (yield from self._measure()))
            if resqueeze and self._is_fading():
                width_mm = self._reading.width_mm
                level_n = yield from self._squeeze()
                self.result.resqueezes += self._reading.width_mm < width_mm
        yield from self._idle()

    def _is_fading(self) -> bool:
        if self._time_s < self._asked_s + _RESQUEEZE_PAUSE_S:
            return False
        self._asked_s = max(self._asked_s, self._time_s - _RESQUEEZE_PAUSE_S + 0.05)
        hold_min_n, ahead_n = self.order.window.hold_min_n, 0.95 * self._mean_n(4 * self._enough())
        forecast = self.forecast
        if forecast and forecast.time_s > max(self._moved_s, self._time_s - LEAD_S):
            self.result.forecasts += 1
            # A forecast can bring a squeeze forward. It is not trusted to put one off for long.
            ahead_n = min(forecast.low_n, ahead_n / 0.95)
        return ahead_n < hold_min_n

    def _open(self) -> Script[None]:
        for _ in range(3):  # a gripper drops a move that finds it busy
            yield from self._move(
                max(self._clear_mm, min(self._reading.width_mm + 3, self._profile.stroke_mm))
            )
            if self._reading.width_mm > self._clear_mm - 1:
                self._conclude(pb.PICK_STATE_PICKED)
                self.alarm, self.opened = "", True
                return
        raise _Failure(why.REASON_GRIPPER_FAULT, "the fingers did not open")

    def _idle(self) -> Script[None]:
        while True:
            yield None

    def _move(self, width_mm: float) -> Script[None]:
        yield from self._until_still(0)
        yield Move(width_mm, self.order.window.setting_n)
        yield from self._until_still(_BUSY_LAG_S)
        self._moved_s = self._asked_s = self._time_s
        while len(self._recent_n) > 2:
            self._recent_n.popleft()

    def _until_still(self, at_least_s: float) -> Script[None]:
        since_s = self._time_s
        while self._reading.busy or self._time_s < since_s + at_least_s:
            if self._time_s > since_s + _MOVE_TIMEOUT_S:
                raise _Failure(why.REASON_GRIPPER_FAULT, "the gripper stays busy")
            yield None

    def _measure(self) -> Script[float]:
        for _ in range(self._enough()):
            yield None
        return self._mean_n(self._enough())

    # Their arithmetic

    def _enough(self) -> int:
        """How many readings average the noise down to about 0.08 N."""
        return min(20, max(3, round((self._noise_n / 0.08) ** 2)))

    def _mean_n(self, count: int) -> float:
        return statistics.fmean(list(self._recent_n)[-count:])

    def _stride_mm(self) -> float:
        return min(MAX_STEP_MM, max(0.3, round(0.02 * self.order.diameter_mm, 1)))

    def _mismatch(self) -> _Failure:
        found_mm, planned_mm = self._reading.width_mm, self.order.diameter_mm
        detail = f"the fingers met something at {found_mm:.1f} mm, not {planned_mm:.1f} mm"
        return _Failure(why.REASON_SIZE_MISMATCH, detail)

    def _no_contact(self) -> _Failure:
        detail = f"nothing was firm between the fingers at {self._reading.width_mm:.1f} mm"
        return _Failure(why.REASON_NO_CONTACT, detail)

    def _lost(self, before_n: float, after_n: float) -> _Failure:
        """A burst fruit still pushes back a little; a dropped one does not."""
        burst = self.result.state == pb.PICK_STATE_GRIPPING or after_n > 0.12 * before_n + self._noise_n / 2
        state = pb.PICK_STATE_RUPTURED if burst else pb.PICK_STATE_DROPPED
        return _Failure(
            why.REASON_FORCE_LOST, f"the force fell from {before_n:.2f} to {after_n:.2f} N", state
        )
