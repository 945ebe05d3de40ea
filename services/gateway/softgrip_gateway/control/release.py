"""Opens the fingers, and says whether the fruit was in them up to then."""

import math
from collections.abc import Callable

from softgrip.rules.outcomes import Refusal
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip_gateway.control.checkpoint import LettingGo
from softgrip_gateway.control.finding import Finding, ScriptFailure
from softgrip_gateway.control.jaws import Jaws, Script
from softgrip_gateway.control.watch import Watch

_TRIES = 3  # a gripper drops a move that finds it busy
_UNSURE = Refusal(why.REASON_SENSOR_FAULT, "the readings were frozen or falling")
_STUCK = Refusal(why.REASON_SENSOR_FAULT, "the force did not fall when the fingers opened")


class Opener:
    """Owns the time between the decision to open and the sight of open fingers, across restarts."""

    def __init__(
        self,
        order: pb.GripOrder,
        jaws: Jaws,
        result: pb.PickResult,
        end: Callable[[Finding], None],
    ) -> None:
        self.pending: LettingGo | None = None
        self.blind: Refusal | None = None  # why a reading was last missed
        self._order = order
        self._jaws = jaws
        self._tuned = jaws.tuned
        self._result = result
        self._end = end
        self._clear_mm = jaws.opening_mm(order)
        # The sensor shows that the fruit has gone, so the arm may leave while the fingers open further.
        self._ends_early = order.quick and jaws.profile.has_force_sensor
        # Thick pads stop the fingers short of their stroke, so being past the fruit is enough.
        widest_mm = order.diameter_mm + (0 if self._ends_early else order.diameter_tolerance_mm)
        self._past_mm = min(self._clear_mm - jaws.tuned.opened_mm, widest_mm + jaws.tuned.opened_mm)

    @property
    def clear(self) -> bool:
        return self._jaws.width_mm > self._past_mm

    def open(self, watch: Watch | None) -> Script[None]:
        jaws = self._jaws
        from_mm = jaws.width_mm
        for _ in range(_TRIES):
            yield from self.follow_up(watch)
            yield from jaws.until_still()
            if watch and self._holding:
                yield from self._last_look(watch)
            jaws.setting_n = jaws.profile.floor_n
            freed_mm = min(jaws.width_mm + self._tuned.clearance_mm, jaws.profile.stroke_mm)
            enough_mm = max(self._past_mm, from_mm + self._tuned.opened_mm) if self._ends_early else math.inf
            yield from jaws.move(max(self._clear_mm, freed_mm), enough_mm)
            yield from self.follow_up(watch)
            if self.clear and not self._holding:
                return
        as_far_as_they_go = jaws.width_mm > max(from_mm + self._tuned.clearance_mm, self._order.diameter_mm)
        if self._holding or not as_far_as_they_go:
            raise ScriptFailure(why.REASON_GRIPPER_FAULT, "the fingers did not open")

    def follow_up(self, watch: Watch | None) -> Script[bool]:
        """End the pick if a pending opening has happened. If it has not, the hold goes on."""
        jaws = self._jaws
        pending = self.pending
        if not (pending and watch):
            return False
        opened_mm = min(
            pending.from_mm + self._tuned.least_step_mm, jaws.profile.stroke_mm - self._tuned.least_step_mm
        )
        if not (yield from jaws.wait_for(lambda: jaws.width_mm > opened_mm, self._tuned.shows_s)):
            self.pending = None
            watch.miss_reading()
            return False
        if not pending.seen_held:
            finding = _not_seen_held(self.blind or _UNSURE)
        elif not (yield from jaws.wait_for(watch.shows_opening, self._tuned.last_look_s)):
            finding = _not_seen_held(_STUCK)
        else:
            finding = Finding(pb.SIGN_HELD)
        self.pending = None
        self._end(finding)
        return True

    @property
    def _holding(self) -> bool:
        return self._result.state == pb.PICK_STATE_HOLDING

    def _last_look(self, watch: Watch) -> Script[None]:
        """It takes no time if the latest reading shows the fruit."""
        jaws = self._jaws
        yield from jaws.wait_for(lambda: watch.sees_fruit or not self._holding, self._tuned.last_look_s)
        if self._holding:
            self.pending = LettingGo(jaws.width_mm, watch.sees_fruit and not jaws.reading.busy)


def _not_seen_held(doubt: Refusal) -> Finding:
    return Finding(pb.SIGN_UNCLEAR, doubt.reason, f"it was not seen held at the release: {doubt.detail}")
