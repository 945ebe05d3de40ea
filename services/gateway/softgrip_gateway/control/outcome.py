"""What goes on a pick's record: its peak, every alarm, and one outcome that was observed."""

from softgrip.outcomes import Refusal, is_final
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip_gateway.control.fingers import Fingers
from softgrip_gateway.control.stem import Stem
from softgrip_gateway.control.watch import Watch

_LOSSES = {
    pb.PICK_STATE_MISSED: pb.HOLD_EVENT_KIND_STILL_ATTACHED,
    pb.PICK_STATE_DROPPED: pb.HOLD_EVENT_KIND_DROPPED,
    pb.PICK_STATE_RUPTURED: pb.HOLD_EVENT_KIND_RUPTURED,
}


class Outcome:
    """The only writer of a result's alarms, peak and final state."""

    def __init__(self, result: pb.PickResult, fingers: Fingers, stem: Stem) -> None:
        self._result, self._fingers, self._stem = result, fingers, stem
        self.overloaded: Refusal | None = None
        self.blind: Refusal | None = None  # why a reading was last missed

    @property
    def alarm(self) -> str:
        return "; ".join(alarm.detail for alarm in self._result.alarms)

    def raise_alarm(self, cause: Refusal) -> pb.Alarm:
        """One of each kind is kept, so a fault that comes and goes cannot crowd out another."""
        alarms = self._result.alarms
        earlier = next((alarm for alarm in alarms if alarm.reason == cause.reason), None)
        if not earlier and self._result.state == pb.PICK_STATE_HOLDING:
            self._stem.tell(pb.HOLD_EVENT_KIND_ALARM)
        return earlier or alarms.add(time_s=self._fingers.time_s, reason=cause.reason, detail=cause.detail)

    def miss_reading(self, cause: Refusal, watch: Watch | None) -> None:
        self.blind = cause
        self.raise_alarm(cause)
        if watch:
            watch.miss_reading()

    def note_force(self, limit_n: float, watch: Watch | None) -> None:
        result, sensor = self._result, self._fingers.sensor
        # The mean of the first few readings after a move or a fault is still mostly noise.
        steady, force_n = sensor.has(sensor.span), sensor.peak_n()
        over = force_n > limit_n + (2 * sensor.error_n if steady else 5 * sensor.noise_n)
        if force_n > result.peak_force_n and (
            steady or over or force_n > result.peak_force_n + 3 * sensor.noise_n
        ):
            result.peak_force_n = force_n
        if over:
            detail = f"the force reached {result.peak_force_n:.1f} N, over the limit of {limit_n:.1f} N"
            self.overloaded = Refusal(why.REASON_OUTSIDE_LOAD, detail)
            self.raise_alarm(self.overloaded).detail = detail
            if watch:
                watch.outside_load = True

    def lose(self, outcome: pb.PickResult) -> None:
        """The fruit has left the fingers, or may have, before the release."""
        self._stem.tell(_LOSSES.get(outcome.state, pb.HOLD_EVENT_KIND_ALARM))
        self.conclude(outcome)
        self.raise_alarm(Refusal(outcome.reason, outcome.detail))

    def conclude(self, outcome: pb.PickResult) -> None:
        """The first outcome stands. A picked fruit takes its reason from its gravest alarm."""
        result = self._result
        if is_final(result.state):
            return
        result.MergeFrom(outcome)
        if (outcome.state, outcome.reason) == (pb.PICK_STATE_UNKNOWN, why.REASON_STILL_ATTACHED):
            result.ClearField("detached")
        others = [alarm for alarm in result.alarms if alarm.detail != outcome.detail]
        others.sort(key=lambda alarm: alarm.reason != why.REASON_OUTSIDE_LOAD)
        if others:
            result.reason = result.reason or others[0].reason
            result.detail = "; ".join(filter(None, [result.detail, *(alarm.detail for alarm in others)]))
