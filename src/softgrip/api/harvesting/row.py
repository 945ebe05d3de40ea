"""Decides where to look from, which fruit is next, and when to move along."""

import itertools
import math
from collections import Counter
from collections.abc import Callable, Iterator

from softgrip import poses
from softgrip.api.enums import DetachMethod, Outcome, Reason, Sight
from softgrip.api.harvesting.attempt import ENTER_M_S, Attempt
from softgrip.api.harvesting.offers import Offers, is_plain, withdraws
from softgrip.api.harvesting.station import Station, drawn_back, origin_m
from softgrip.api.lease import Lease
from softgrip.api.results import Grasp, Pick, View
from softgrip.errors import InputError

# Turns of the hand about a fruit, each an axis of its own and degrees: from below, or else from a side.
_OTHER_VIEWS = (((1, 0, 0), 28), ((0, 1, 0), 30), ((0, 1, 0), -30))
_VIEW_FROM_MM = (0, 10, -90)  # the hand, from that fruit
_FURTHEST_M = 0.16  # from the look pose, of a fruit that is worth such views
_AMONG_WEAK_STEMS_M_S = 0.1  # fruit that a pull takes off is also knocked off by a fast finger
_FAILED_CUTS = 4  # fruit in a row, each at its first try
_OF_ANOTHER_CROP = 4  # sightings, before any fruit of this one has been offered


class Row:
    """Owns the offers of this stop, and the cutter's record."""

    def __init__(self, station: Station, lease: Lease, reject: Callable[[Pick], bool]) -> None:
        self._station = station
        self._lease = lease
        self._reject = reject
        self._offers = Offers(station.is_nearer_next)
        self._latest: View | None = None  # unless the hand has been among the plants since
        self._views: Counter[str] = Counter()  # that were taken for each fruit
        self._uncut: set[str] = set()
        self._foreign: list[Pick] | None = []  # None once the crop has been seen

    def harvest(self) -> Iterator[Pick]:
        station = self._station
        while station.arm.in_row:
            self._note(station.survey())
            yield from self._pick_offers()
            yield from self._look_around()
            yield from self._pick_offers(half_hidden=True)
            self._offers = Offers(station.is_nearer_next)
            station.move_along()

    def _look_around(self) -> Iterator[Pick]:
        """For each ripe fruit that would be left, or taken at a risk, for want of a good view."""
        station = self._station
        while sought := next(filter(self._is_due_a_view, self._offers.doubtful.values()), None):
            reachable = (pose_m for pose_m in self._views_of(sought) if station.arm.can_move([pose_m]))
            pose_m = next(itertools.islice(reachable, self._views[sought.fruit_id], None), None)
            self._views[sought.fruit_id] += 1
            if pose_m:
                station.move(pose_m)
                self._note(station.look())
                yield from self._pick_offers()

    def _is_due_a_view(self, pick: Pick) -> bool:
        """Only for a stem that cannot be cut do further views gain more than their time."""
        most = len(_OTHER_VIEWS) if pick.reason is Reason.CANNOT_DETACH else 1
        return self._views[pick.fruit_id] < most

    def _views_of(self, pick: Pick) -> Iterator[poses.Matrix]:
        """None is nearer to the plants than the look pose, since only that is known to be clear of them."""
        look_m = self._station.look_pose_m
        place_m = pick.fruit.position_m
        if not place_m or math.dist(place_m, origin_m(look_m)) > _FURTHEST_M:
            return
        at_fruit_m = (*((*row[:3], m) for row, m in zip(look_m, place_m, strict=False)), poses.IDENTITY[3])
        for turn in _OTHER_VIEWS:
            turned_m = poses.compose(at_fruit_m, poses.turn_of(*turn))
            view_m = poses.compose(turned_m, poses.shift_of(_VIEW_FROM_MM))
            yield drawn_back(view_m, look_m)

    def _pick_offers(self, *, half_hidden: bool = False) -> Iterator[Pick]:
        while pick := self._offers.take(half_hidden=half_hidden):
            if not (grasp := self._grasp_of(pick)):
                yield self._station.camera.skip(pick, "the arm can take none of its grasps")
            elif confirmed := self._approach(pick, grasp):
                yield from self._attempt(*confirmed)
            else:
                self._offers.doubt(pick)

    def _approach(self, pick: Pick, grasp: Grasp) -> tuple[Pick, Grasp] | None:
        """Go to where the way in begins. An old offer is corrected from there, or else withdrawn."""
        self._go_to_start(pick, grasp)
        if self._latest and any(pick is each for each in self._latest.picks):
            return pick, grasp
        view = self._station.look(pick)
        closer = next((each for each in (*view.picks, *view.others) if each.fruit_id == pick.fruit_id), None)
        if view.sight is Sight.GONE or (closer and withdraws(closer)):
            return None
        if not (closer and is_plain(closer) and (corrected := self._grasp_of(closer))):
            return pick, grasp
        if not _goes_in_alike(corrected, grasp):
            self._go_to_start(closer, corrected)
        return closer, corrected

    def _go_to_start(self, pick: Pick, grasp: Grasp) -> None:
        with self._lease.preparing(pick, grasp):
            self._station.move(grasp.start_pose_m)

    def _attempt(self, pick: Pick, grasp: Grasp) -> Iterator[Pick]:
        self._latest = None
        is_pulled = grasp.detach and grasp.detach.method is DetachMethod.PULL
        self._station.move(grasp.pose_m, speed_m_s=_AMONG_WEAK_STEMS_M_S if is_pulled else ENTER_M_S)
        attempt = Attempt(self._station, pick, grasp, self._reject)
        ended = attempt.run(self._lease)
        if attempt.view:
            self._note(attempt.view)
        yield ended
        if attempt.was_cut:
            self._judge_cutter(ended, attempt.view.sight if attempt.view else None)
        if ended.outcome in (Outcome.MISSED, Outcome.UNKNOWN) and not ended.misses:
            self._note(self._station.look())  # no view from before the release offers it again

    def _grasp_of(self, pick: Pick) -> Grasp | None:
        return next(filter(self._can_take, pick.fruit.grasps), None)

    def _can_take(self, grasp: Grasp) -> bool:
        assert grasp.detach
        drawn_m = filter(None, [grasp.detach.draw_pose_m])
        return self._station.arm.can_move([grasp.start_pose_m, grasp.pose_m, *drawn_m, *grasp.detach.poses_m])

    def _note(self, view: View) -> None:
        self._latest = view
        self._offers.note(view)
        if view.picks or self._foreign is None:
            self._foreign = None
            return
        self._foreign += [pick for pick in view.others if pick.reason is Reason.OTHER_CROP]
        if len(self._foreign) >= _OF_ANOTHER_CROP:
            raise InputError(f"the fruit in view is of another crop: {self._foreign[0].detail}")

    def _judge_cutter(self, ended: Pick, sight: Sight | None) -> None:
        if ended.outcome is Outcome.PICKED or sight in (Sight.IN_FINGERS, Sight.GONE):
            self._uncut.clear()
        elif not ended.misses:  # a second try is at a stem that has been hard to cut already
            self._uncut.add(ended.fruit_id)
        if len(self._uncut) >= _FAILED_CUTS:
            raise self._station.fault(
                f"the cutter has left {_FAILED_CUTS} stems in a row whole; check its blade and its drive"
            )


def _goes_in_alike(first: Grasp, second: Grasp) -> bool:
    """Whether the hand can go from the second's start to the first's pose, with the fingers as they are."""
    turns = (poses.dot(a[:3], b[:3]) for a, b in zip(first.pose_m[:3], second.pose_m[:3], strict=True))
    return sum(turns) > 2.99 and first.width_mm + 2 < second.opening_mm
