"""Opens the fingers, and settles the outcome by what was seen just before they opened."""

from typing import Any, NamedTuple

from google.protobuf.json_format import MessageToDict, ParseDict

from softgrip.outcomes import Refusal
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip_gateway.control.fingers import Failure, Script
from softgrip_gateway.control.grasp import Grasp
from softgrip_gateway.control.outcome import Outcome

_LAST_LOOK_S = 1.0  # long enough to fill the sensor's average, and then to judge a fall
_MOVED_MM, _FREE_MM = 0.15, 3.0
_SHOWS_S = 0.3  # after which a move that was sent shows in the readings
_PICKED = pb.PickResult(state=pb.PICK_STATE_PICKED)
_UNSURE = Refusal(why.REASON_SENSOR_FAULT, "the readings were frozen or falling")
_STUCK = Refusal(why.REASON_SENSOR_FAULT, "the force did not fall when the fingers opened")


class LettingGo(NamedTuple):
    """An opening move that has been decided on, and is not yet known to have happened."""

    from_mm: float
    seen_held: bool
    outcome: pb.PickResult  # if it was


class Release:
    """Owns the time between the decision to open and the sight of open fingers, across restarts."""

    def __init__(self, grasp: Grasp, outcome: Outcome, profile: pb.GripperProfile) -> None:
        self._grasp, self._fingers, self._outcome, self._profile = grasp, grasp.fingers, outcome, profile
        self.pending: LettingGo | None = None
        self._stuck_open = False

    @property
    def clear(self) -> bool:
        """Thick pads stop the fingers short of their stroke, so being past the fruit is enough."""
        order = self._grasp.order
        past_mm = order.diameter_mm + order.diameter_tolerance_mm
        return self._fingers.width_mm > min(self._grasp.clear_mm, past_mm + 2) - 1 or self._stuck_open

    def checkpoint(self) -> list[Any] | None:
        pending = self.pending
        return pending and [pending.from_mm, pending.seen_held, MessageToDict(pending.outcome)]

    def resume(self, pending: list[Any] | None) -> None:
        if pending:
            outcome = ParseDict(pending[2], pb.PickResult()) if pending[2:] else _PICKED
            self.pending = LettingGo(pending[0], bool(pending[1]), outcome)

    def open(self) -> Script[None]:
        fingers, profile, from_mm = self._fingers, self._profile, self._fingers.width_mm
        for _ in range(3):  # a gripper drops a move that finds it busy
            if self.pending:
                yield from self.took_effect()
            yield from fingers.until_still()
            if self._grasp.holding:
                yield from self._last_look()
            fingers.setting_n = profile.floor_n
            yield from fingers.move(max(self._grasp.clear_mm, min(fingers.width_mm + 3, profile.stroke_mm)))
            if self.pending:
                yield from self.took_effect()
            if self.clear and not self._grasp.holding:
                return
        self._stuck_open = fingers.width_mm > max(from_mm + _FREE_MM, self._grasp.order.diameter_mm)
        if not self._stuck_open or self._grasp.holding:
            raise Failure(why.REASON_GRIPPER_FAULT, "the fingers did not open")

    def took_effect(self) -> Script[bool]:
        """Conclude the pick if the fingers have opened. If they have not, the hold goes on."""
        fingers, watch, pending = self._fingers, self._grasp.watch, self.pending
        assert pending
        assert watch
        opened_mm = min(pending.from_mm + _MOVED_MM, self._profile.stroke_mm - _MOVED_MM)
        if not (yield from fingers.wait_for(lambda: fingers.width_mm > opened_mm, _SHOWS_S)):
            self.pending = None
            watch.miss_reading()
            return False
        doubt = None if pending.seen_held else self._outcome.blind or _UNSURE
        if not doubt and not (yield from fingers.wait_for(self._grasp.shows_opening, _LAST_LOOK_S)):
            doubt = _STUCK
        self.pending = None
        self._outcome.conclude(
            Refusal(doubt.reason, f"it was not seen held at the release: {doubt.detail}").result(
                pb.PICK_STATE_UNKNOWN
            )
            if doubt
            else pending.outcome
        )
        return True

    def _last_look(self) -> Script[None]:
        """It takes no time if the latest reading shows the fruit."""
        grasp, watch = self._grasp, self._grasp.watch
        assert watch
        fingers, stem = self._fingers, grasp.stem
        yield from fingers.wait_for(
            lambda: (watch.sees_fruit and not stem.undecided) or not grasp.holding, _LAST_LOOK_S
        )
        if grasp.holding:
            seen_held = watch.sees_fruit and not fingers.reading.busy
            self.pending = LettingGo(fingers.width_mm, seen_held, stem.at_release())
