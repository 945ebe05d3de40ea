"""Decides each move of one pick. It is fed readings and does no I/O, so any clock can drive it.

It runs one script at a time; a failure, a stop or a release swaps that script for another.
"""

from softgrip.grippers import Move, Reading
from softgrip.outcomes import Refusal, is_final
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip_gateway.control.fingers import Failure, Script
from softgrip_gateway.control.grasp import Grasp
from softgrip_gateway.control.sensor import Zero
from softgrip_gateway.control.trace import Trace

GRIP_TIMEOUT_S = 18.0


class Controller:
    def __init__(self, order: pb.GripOrder, profile: pb.GripperProfile) -> None:
        unsensed = pb.FORCE_SOURCE_ESTIMATED if profile.set_in_percent else pb.FORCE_SOURCE_COMMANDED
        source = pb.FORCE_SOURCE_MEASURED if profile.has_force_sensor else unsensed
        self.result = pb.PickResult(state=pb.PICK_STATE_GRIPPING, force_source=source)
        self.grasp = Grasp(order, profile, self.result)
        self.fingers = self.grasp.fingers
        self.sample: tuple[float, float, float] | None = None  # time, tared force and width
        self._alarm = self._outage = ""
        self.releasing = False
        self.opened = False  # the pick is over, and the fingers are clear of the fruit

        self._profile = profile
        self._first: Reading | None = None
        self._origin_s = 0.0
        self._trace = Trace(self.result)
        self._script = self._pick()

    @property
    def alarm(self) -> str:
        return self._outage or self._alarm

    def step(self, reading: Reading) -> Move | None:
        fingers, self._outage = self.fingers, ""
        if self._first is None:
            self._first, self._origin_s = reading, reading.time_s - fingers.time_s
        fingers.reading, fingers.time_s = reading, reading.time_s - self._origin_s
        try:
            self._sense(reading)
            if self.result.state == pb.PICK_STATE_GRIPPING:
                if not self.result.HasField("applied_s") and reading.width_mm != self._first.width_mm:
                    self.result.applied_s = fingers.time_s
                if fingers.time_s > GRIP_TIMEOUT_S:
                    raise Failure(why.REASON_GRIPPER_FAULT, "the grip took too long")
            return next(self._script, None)
        except Failure as failure:
            self.abandon(failure.refusal, failure.state)
            return None

    def resume(self, result: pb.PickResult, zero_n: Zero | None, *, stopped: bool) -> None:
        """Take over a pick from before a restart. Nothing moves, unless the fruit is about to fall."""
        self.result.CopyFrom(result)
        self.fingers.time_s = result.trace[-1].time_s if result.trace else 0.0
        if zero_n:
            self.fingers.sensor.restore(zero_n)
        self.grasp.resume()
        self.freeze(Refusal(why.REASON_INTERRUPTED, "the gateway restarted in mid-pick"))
        if result.state == pb.PICK_STATE_HOLDING and not stopped:
            self._script = self.grasp.keep(squeezing=True, last_resort=True)

    def freeze(self, cause: Refusal) -> None:
        """Move no more until released. A held fruit stays held, and watched."""
        self._alarm, self.releasing, self.fingers.moving = cause.detail, False, False
        if self.result.state == pb.PICK_STATE_GRIPPING:
            self._conclude(cause.result(pb.PICK_STATE_MISSED))
        holding = self.result.state == pb.PICK_STATE_HOLDING
        self._script = self.grasp.keep(squeezing=False) if holding else _nothing()

    def interrupt(self, cause: Refusal) -> None:
        """The gripper did not answer. A hold goes on when it does; anything else ends."""
        if self.result.state == pb.PICK_STATE_HOLDING and not self.releasing:
            self._outage = cause.detail
        else:
            self.freeze(cause)

    def abandon(self, cause: Refusal, state: pb.PickState.ValueType = pb.PICK_STATE_MISSED) -> None:
        """Before the hold, let go. During it, keep still: opening on a false alarm drops fruit."""
        if self.result.state == pb.PICK_STATE_GRIPPING:
            self._conclude(cause.result(state))
            self.release()
            return
        if state != pb.PICK_STATE_MISSED:
            self._conclude(cause.result(state))
        self._alarm, self.releasing, self._script = cause.detail, False, _nothing()

    def release(self) -> None:
        if self.result.state == pb.PICK_STATE_GRIPPING:
            cause = Refusal(why.REASON_INTERRUPTED, "released before it was held")
            self._conclude(cause.result(pb.PICK_STATE_MISSED))
        elif fall := self.grasp.fall():
            self._conclude(fall.refusal.result(fall.state))
        self._script, self.releasing = self._open(), True

    def _pick(self) -> Script[None]:
        yield from self.grasp.take()
        self.result.state, self.result.held_from_s = pb.PICK_STATE_HOLDING, self.fingers.time_s
        yield from self.grasp.keep(squeezing=True)

    def _open(self) -> Script[None]:
        fingers, clear_mm = self.fingers, self.grasp.clear_mm
        for _ in range(3):  # a gripper drops a move that finds it busy
            yield from fingers.move(max(clear_mm, min(fingers.width_mm + 3, self._profile.stroke_mm)))
            if fingers.width_mm > clear_mm - 1:
                self._conclude(pb.PickResult(state=pb.PICK_STATE_PICKED))
                self._alarm, self.releasing, self.opened = "", False, True
                return
        raise Failure(why.REASON_GRIPPER_FAULT, "the fingers did not open")

    def _conclude(self, outcome: pb.PickResult) -> None:
        if not is_final(self.result.state):
            self.result.MergeFrom(outcome)

    def _sense(self, reading: Reading) -> None:
        fingers, sensor = self.fingers, self.fingers.sensor
        if not self._profile.has_force_sensor:
            force_n = fingers.setting_n if reading.stalled else 0.0
        elif sensor.zero_n is None:
            return
        else:
            force_n = sensor.read(reading.forces_n)
            if sensor.frozen or not abs(force_n) < self.grasp.order.window.limit_n + 5 * sensor.noise_n:
                if self.releasing:  # a broken sensor must not keep the fingers shut
                    return
                fault = "is frozen" if sensor.frozen else f"reads {force_n:.1f} N"
                raise Failure(why.REASON_SENSOR_FAULT, f"the force sensor {fault}")
            self.sample = fingers.time_s, force_n, reading.width_mm
        sensor.add(force_n)
        self._trace.add(fingers.time_s, force_n, reading.width_mm, sensor.mean_n)


def _nothing() -> Script[None]:
    yield None
