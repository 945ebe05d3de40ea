"""From the fingers around a fruit to its outcome."""

import math
from collections.abc import Callable

from softgrip import poses
from softgrip.api.enums import DetachMethod, HoldEventKind, Sight
from softgrip.api.harvesting.station import FAST_M_S, Station, drawn_back, matrix, origin_m
from softgrip.api.holding import Holding, at_pull_limit
from softgrip.api.lease import Lease
from softgrip.api.results import Detach, Grasp, Pick, View
from softgrip.poses import Matrix

ENTER_M_S = 0.2
_PULL_M_S = 0.13
_CAREFUL_M_S = 0.05  # slowly enough for the fingers to answer a tough stem
_DRAW_M_S = 0.2
_CLEAR_M = 0.015  # a hand that is so near the start of its way in may go straight on from there
_NEARLY_OVER_DEG = 150
_LOST = {HoldEventKind.STILL_ATTACHED, HoldEventKind.DROPPED, HoldEventKind.RUPTURED, HoldEventKind.ALARM}


class Attempt:
    """Owns one grip. Run it with the hand at the grasp's pose, and it leaves the hand clear of the plants."""

    def __init__(self, station: Station, pick: Pick, grasp: Grasp, reject: Callable[[Pick], bool]) -> None:
        assert grasp.detach
        self.view: View | None = None  # its last look, if that was from clear of the plants
        self.was_cut = False
        self._station = station
        self._pick = pick
        self._grasp = grasp
        self._detach: Detach = grasp.detach
        self._reject = reject

    def run(self, lease: Lease) -> Pick:
        with lease.holding(self._pick, self._grasp) as hold:
            try:
                self._take(hold)
            except BaseException as error:
                if hold:  # to let go here would lose the fruit, or drop it on others
                    hold.keep()
                    error.add_note("The fingers are still closed. `softgrip release` opens them.")
                raise
        return hold.pick

    def _take(self, hold: Holding) -> None:
        station = self._station
        rejected = self._reject(self._pick)
        if hold:
            self._part(hold)
        if hold and not _lost(hold):
            hold.carried(0, delivered=False)
            station.move(*self._way_out(), self._place_m(rejected=rejected), until=lambda: _lost(hold))
        if not hold or _lost(hold):
            if not self._is_worth_carrying(hold):
                return
            rejected = station.arm.reject_pose_m is not None
            station.move(self._place_m(rejected=rejected))
        self._look_at_fingers(hold)
        if hold.sight is Sight.NOT_IN_FINGERS and _lost(hold):  # only a view of the plant can say where it is
            station.move(station.look_pose_m)
            self._look_at_fingers(hold)
            return
        assert station.pose_m
        carried_mm = 1000 * math.dist(origin_m(station.pose_m), origin_m(self._grasp.pose_m))
        hold.carried(carried_mm, rejected=rejected)

    def _part(self, hold: Holding) -> None:
        """A quick grip does not tighten under a pull, so a fruit whose stem stays whole slides out."""
        if self._detach.method is DetachMethod.CUT:
            self._cut(hold)
        earlier = len(hold.events)
        if not _lost(hold):
            self._pull(hold)
        if at_pull_limit([event.kind for event in hold.events[earlier:]]):
            self._withdraw(_PULL_M_S, until=lambda: _lost(hold))

    def _cut(self, hold: Holding) -> None:
        station = self._station
        detach = self._detach
        assert detach.cut_m
        if detach.draw_pose_m:
            station.move(detach.draw_pose_m, speed_m_s=_DRAW_M_S, until=lambda: _lost(hold))
        if not _lost(hold):
            self.was_cut = True
            station.cut(detach.cut_m)

    def _pull(self, hold: Holding) -> None:
        quick = self._pick.order and self._pick.order.quick and not self._pick.misses
        uncut_m_s = _PULL_M_S if quick else _CAREFUL_M_S
        turns = len(self._detach.poses_m) > 1

        def is_over() -> bool:
            """All of a turn must be turned back, so it ends with the stem."""
            return _lost(hold) or (turns and _told(hold, HoldEventKind.DETACHED))

        speed_m_s = _DRAW_M_S if self.was_cut else uncut_m_s
        self._station.move(*self._detach.poses_m, speed_m_s=speed_m_s, until=is_over)

    def _is_worth_carrying(self, hold: Holding) -> bool:
        """After a loss. The fingers may be wrong, and the look pose is the nearest place to see that from."""
        may_hold = bool(hold) and not _told(hold, HoldEventKind.STILL_ATTACHED, HoldEventKind.DROPPED)
        self._withdraw(ENTER_M_S if may_hold else FAST_M_S)
        self._look_at_fingers(hold)
        if _told(hold, HoldEventKind.RUPTURED) and self._station.arm.reject_pose_m is None:
            return False
        return hold.sight is Sight.IN_FINGERS or (may_hold and hold.sight is None)

    def _withdraw(self, speed_m_s: float, until: Callable[[], bool] = lambda: False) -> None:
        self._station.move(*self._way_out(), self._station.look_pose_m, speed_m_s=speed_m_s, until=until)

    def _look_at_fingers(self, hold: Holding) -> None:
        self.view = self._station.look(self._pick)
        hold.sight = self.view.sight

    def _place_m(self, *, rejected: bool) -> Matrix:
        arm = self._station.arm
        return matrix("the fruit's place", arm.reject_pose_m if rejected else arm.punnet_pose_m)

    def _way_out(self) -> list[Matrix]:
        """Back along the approach, as far as the way in began."""
        pose_m = self._station.pose_m
        assert pose_m
        start_m = self._grasp.start_pose_m
        out_m = drawn_back(pose_m, start_m)
        way_m = [out_m] if math.dist(origin_m(out_m), origin_m(pose_m)) > _CLEAR_M else []
        # An arm turns by the shorter way, so after half a turn it would go on round, and wind up its wrist.
        look_m = self._station.look_pose_m
        if any(poses.angle_deg(look_m, each) > _NEARLY_OVER_DEG for each in self._detach.poses_m):
            way_m.append(start_m)
        return way_m


def _lost(hold: Holding) -> bool:
    return not hold.has_news or _told(hold, *_LOST)


def _told(hold: Holding, *kinds: HoldEventKind) -> bool:
    return any(event.kind in kinds for event in hold.events)
