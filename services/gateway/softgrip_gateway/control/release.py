"""Opens the fingers, and settles the outcome by what was seen just before they opened."""

from typing import NamedTuple

from softgrip.outcomes import Refusal
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip_gateway.control.fingers import Failure, Script
from softgrip_gateway.control.grasp import Grasp
from softgrip_gateway.control.outcome import Outcome

_LAST_LOOK_S = 1.0  # long enough to fill the sensor's average, and then to judge a fall
_MOVED_MM = 0.15
_SHOWS_S = 0.3  # after which a move that was sent shows in the readings
_UNSURE = Refusal(why.REASON_SENSOR_FAULT, "the readings were frozen or falling")
_STUCK = Refusal(why.REASON_SENSOR_FAULT, "the force did not fall when the fingers opened")


class LettingGo(NamedTuple):
    """An opening move that has been decided on, and is not yet known to have happened."""

    from_mm: float
    seen_held: bool


class Release:
    """Owns the time between the decision to open and the sight of open fingers, across restarts."""

    def __init__(self, grasp: Grasp, outcome: Outcome, profile: pb.GripperProfile) -> None:
        self._grasp, self._fingers, self._outcome, self._profile = grasp, grasp.fingers, outcome, profile
        self.pending: LettingGo | None = None

    @property
    def clear(self) -> bool:
        return self._fingers.width_mm > self._grasp.clear_mm - 1

    def resume(self, pending: list[float] | None) -> None:
        self.pending = LettingGo(pending[0], bool(pending[1])) if pending else None

    def open(self) -> Script[None]:
        fingers, profile = self._fingers, self._profile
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
        if not doubt and self._profile.has_force_sensor:
            # Only a sensor that follows the fingers can have shown a fall.
            followed = yield from fingers.wait_for(
                lambda: fingers.sensor.mean_n(2) < 0.6 * watch.level_n, _LAST_LOOK_S
            )
            doubt = None if followed else _STUCK
        self.pending = None
        self._outcome.conclude(
            Refusal(doubt.reason, f"it was not seen held at the release: {doubt.detail}").result(
                pb.PICK_STATE_UNKNOWN
            )
            if doubt
            else pb.PickResult(state=pb.PICK_STATE_PICKED)
        )
        return True

    def _last_look(self) -> Script[None]:
        """It takes no time if the latest reading shows the fruit."""
        grasp, watch = self._grasp, self._grasp.watch
        assert watch
        yield from self._fingers.wait_for(lambda: watch.sees_fruit or not grasp.holding, _LAST_LOOK_S)
        if grasp.holding:
            self.pending = LettingGo(
                self._fingers.width_mm, watch.sees_fruit and not self._fingers.reading.busy
            )
