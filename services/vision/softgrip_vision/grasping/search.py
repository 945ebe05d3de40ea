"""Tries the hand's poses around one fruit, and ranks them by what each is expected to lose."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from softgrip.rules.outcomes import Refusal
from softgrip.v1.common_pb2 import REASON_CROWDED, REASON_HIDDEN, REASON_OUT_OF_REACH
from softgrip_vision.frames.boxes import Floats
from softgrip_vision.grasping import candidates, clearance, costs
from softgrip_vision.grasping.clearance import NOTHING_NEAR_MM, Lengths, Poses
from softgrip_vision.grasping.detaching import Step, Way
from softgrip_vision.grasping.grid import Points
from softgrip_vision.grasping.robot import PlacedHand, PlacedReach
from softgrip_vision.grasping.surroundings import Patch, Surroundings
from softgrip_vision.grasping.vectors import angles_rad

_AT_ONCE = 24  # poses that are tried against the depth's points
_MOST_TRIED = 144
_MOSTLY_BLOCKED = 0.5  # a share of those
_USUAL_TURN_RAD = 1.3  # from where the wrist is, to the end of a bend or a twist
_STRAY_POINTS = 2  # a depth camera invents a few; a twig gives many
_CARRIED = 2.0  # a neighbour goes along with a fingertip for this many times the way that would clear it
_EMPTY = 0.45  # of the fruit's width: the fingers close so far if it is not there
_LEAF_MM2 = 250.0  # pushed out of the way, which has the whole cost of leaves
_PUSHED_MM = 15.0  # a leaf that the fingertips pass by less only bends
_SLOPE = math.tan(math.radians(35))
# In standard deviations of the robot's position: what is added to the least and to the ample clearance.
_SOFT_SDS = 0.4
_AMPLE_SDS = 1.5
_NO_APPROACH = Refusal(REASON_OUT_OF_REACH, "the arm cannot come at it from a side that has been seen")
_AT_THE_EDGE = Refusal(REASON_HIDDEN, "it is too near the edge of the picture")
_CROWDED = Refusal(REASON_CROWDED, "every way in that can be seen meets something hard, or risks too much")


class Option(NamedTuple):
    cost: float
    axes: Floats  # rows: closing, across and approach
    width_mm: float
    opening_mm: float
    tips_mm: float  # past the fruit's centre
    clearance_mm: float


def _poses_of(options: Sequence[Option]) -> Poses:
    axes = np.array([each.axes for each in options], np.float32).swapaxes(0, 1)
    sizes_mm = np.array([(each.width_mm, each.opening_mm, each.tips_mm) for each in options], np.float32)
    return Poses(axes, *sizes_mm.T)


class Search:
    """Owns the poses around one fruit, and those of them that are worth their risk, best first."""

    def __init__(
        self,
        patch: Patch,
        around: Surroundings,
        hand: PlacedHand,
        reach: PlacedReach,
        way: Way,
        earlier: Sequence[float],
    ) -> None:
        """`earlier` is the fruit's last closing axis."""
        self.patch = patch
        self.way = way
        self.way_in_mm = candidates.way_in_mm(patch)
        self.far_mm = 5 + _AMPLE_SDS * hand.sd_mm  # more room than this is no better
        self.options: list[Option] = []
        self._around = around
        self._hand = hand
        self._least_mm = 0.5 + _SOFT_SDS * hand.sd_mm - hand.nudge_mm
        approaches = reach.approaches(patch.centre_mm, self.way_in_mm, hand.approach_to(patch.sight))
        self.refusal = _NO_APPROACH  # if it has no options
        self._left = np.empty(0, np.intp)
        self._tried = 0
        if not len(approaches):
            return
        self._poses, self._costs = candidates.poses_around(
            patch, hand, way, approaches, earlier=earlier, size_px=around.grid.depth_mm.shape[::-1]
        )
        self.refusal = _CROWDED if len(self._costs) else _AT_THE_EDGE
        if not len(self._costs):
            return
        self._radius_mm = math.hypot(self._poses.openings_mm.max() / 2 + hand.thickness_mm, hand.width_mm / 2)
        self._span_mm = -self.way_in_mm, float(self._poses.tips_mm.max()) + self.far_mm
        self.neighbours, self.balls_mm = around.balls_mm(patch, math.hypot(self.way_in_mm, self._radius_mm))
        self._hard_balls_mm = around.hard_mm(patch)
        from_fruit_mm = self._from_fruit_mm(self._poses)
        self._room_mm = from_fruit_mm.min(axis=1, initial=NOTHING_NEAR_MM)
        self._costs += self._pushing_fruit(from_fruit_mm, costs.PUSHED_FRUIT, costs.CRUSHED)
        if way.cutting:
            self._costs += costs.OFF_CUT_MM * self._outside_travel_mm(way.cutting.point_mm)
        left = np.argsort(self._costs, kind="stable")
        self._left = left[(self._room_mm[left] >= self._least_mm) & (self._costs[left] < way.worth)]
        self._leaves_mm = around.leaves_mm(patch, self._radius_mm + _SLOPE * self.way_in_mm, every=2)

    @property
    def is_spent(self) -> bool:
        return not len(self._left) or self._tried >= _MOST_TRIED

    def run(self, count: int = 1) -> None:
        """Until it has that many options. Only poses that may yet be the best are tried against the depth."""
        while not self.is_spent:
            if len(self.options) >= count and self.options[0].cost <= self._costs[self._left[0]]:
                return
            chosen = self._left[:_AT_ONCE]
            self._left = self._left[_AT_ONCE:]
            self._try(chosen)

    def distinct(self) -> Iterator[Option]:
        """Each comes from another direction than those before it, or closes along another axis."""
        axes = np.array([each.axes for each in self.options])
        left = np.ones(len(axes), bool)
        while left.any():
            best = left.argmax()
            yield self.options[best]
            closing, _, approach = np.abs((axes * axes[best]).sum(axis=2)).T
            left &= (closing < 0.9) | (approach < 0.99)

    def moving_costs(self, options: Sequence[Option], motions: Sequence[Sequence[Sequence[Step]]]) -> Floats:
        """For each option, of each way in which the closed hand may then move. Hard things veto one."""
        closed = [
            option._replace(axes=step.axes, opening_mm=option.width_mm)
            for option, ways in zip(options, motions, strict=True)
            for step in itertools.chain(*ways)
        ]
        shape = len(options), len(motions[0]), -1
        poses = _poses_of(closed)
        shifts_mm = np.array(
            [step.shift_mm for ways in motions for step in itertools.chain(*ways)], np.float32
        )
        poses = poses._replace(shifts_mm=shifts_mm)
        from_hard_mm, _ = self._from_hard_mm(poses)
        totals = np.where(from_hard_mm.reshape(shape).min(axis=2) < self._hand.from_hard_mm, math.inf, 0)
        if self.way.turns:
            at_rest, in_turn = (
                self._pushing_fruit(self._from_fruit_mm(each), costs.PUSHED_IN_TURN, costs.CRUSHED_IN_TURN)
                for each in (_poses_of(options), poses)
            )
            totals += np.maximum(0, in_turn.reshape(shape).max(axis=2) - at_rest[:, None])
        if self.way.turns and self._hand.mounted:
            furthest_rad = angles_rad(poses.axes.astype(float), self._hand.axes).reshape(shape).max(axis=2)
            totals += costs.TURNING_BACK_RAD * (furthest_rad - _USUAL_TURN_RAD)
        return totals

    def pushed(self) -> list[int]:
        """The neighbours that its best grasp moves."""
        from_fruit_mm = self._from_fruit_mm(_poses_of(self.options[:1]))[0]
        return [self.neighbours[i] for i in np.flatnonzero(from_fruit_mm < 0)]

    def _from_hard_mm(self, poses: Poses) -> tuple[Lengths, Points]:
        """For each pose. Also gives the balls that are the nearest to those poses that come too near."""
        by_fingers_mm = clearance.near_mm(
            self._hard_balls_mm, poses, self._radius_mm + self.far_mm, self._span_mm
        )
        by_bodies_mm = self._near_bodies_mm(self._hard_balls_mm, poses)
        each_mm = self._from_balls_mm(poses, by_fingers_mm, by_bodies_mm)
        least_mm = each_mm.min(axis=1, initial=NOTHING_NEAR_MM)
        vetoed_mm = each_mm[least_mm < self._hand.from_hard_mm]
        nearest = list(set(vetoed_mm.argmin(axis=1).tolist())) if len(vetoed_mm) else []
        return least_mm, np.hstack([by_fingers_mm, by_bodies_mm])[:, nearest]

    def _from_balls_mm(self, poses: Poses, by_fingers_mm: Points, by_bodies_mm: Points) -> Lengths:
        on_nothing = poses._replace(widths_mm=_EMPTY * poses.widths_mm)
        to_fingers_mm = clearance.from_fingers_mm(by_fingers_mm, on_nothing, self._hand) - by_fingers_mm[3]
        to_bodies_mm = (
            clearance.from_bodies_mm(by_bodies_mm, poses, self._hand, self.way_in_mm) - by_bodies_mm[3]
        )
        return np.hstack([to_fingers_mm, to_bodies_mm])

    def _try(self, chosen: np.ndarray) -> None:
        from_hard_mm, in_the_way_mm = self._from_hard_mm(self._poses.take(chosen))
        is_clear = from_hard_mm >= self._hand.from_hard_mm
        if is_clear.mean() < _MOSTLY_BLOCKED and len(self._left):
            # The few balls that vetoed these poses veto most of the rest too, at a small part of the cost.
            each_mm = self._from_balls_mm(self._poses.take(self._left), in_the_way_mm, in_the_way_mm)
            self._left = self._left[(each_mm >= self._hand.from_hard_mm).all(axis=1)]
        chosen = chosen[is_clear]
        from_hard_mm = from_hard_mm[is_clear]
        if not len(chosen):
            return
        self._tried += len(chosen)
        poses = self._poses.take(chosen)
        from_leaves_mm, leaf_costs = self._pushing_leaves(poses)
        nearness = np.maximum(0, self.far_mm - from_hard_mm) / (self.far_mm - self._hand.from_hard_mm)
        totals = self._costs[chosen] + leaf_costs + costs.NEAR_HARD * nearness
        room_mm = np.minimum.reduce([self._room_mm[chosen], from_leaves_mm, from_hard_mm])
        figures = np.array([totals, *poses[1:4], room_mm]).T.tolist()
        for (cost, *rest), axes in zip(figures, poses.axes.transpose(1, 0, 2).astype(float), strict=True):
            if cost < self.way.worth and rest[-1] >= self._least_mm:
                self.options.append(Option(cost, axes, *rest))
        self.options.sort(key=lambda option: option.cost)

    def _from_fruit_mm(self, poses: Poses) -> Lengths:
        return np.asarray(clearance.from_fingers_mm(self.balls_mm, poses, self._hand) - self.balls_mm[3])

    def _pushing_fruit(self, from_fruit_mm: Lengths, push_cost: float, crush_cost: float) -> Lengths:
        """For each pose. A neighbour that is pushed on to something hard is crushed."""
        radii_mm = self.balls_mm[3]
        hard_mm = self._hard_balls_mm
        apart_mm = np.linalg.norm(self.balls_mm[:3, :, None] - hard_mm[:3, None], axis=0) - hard_mm[3]
        free_mm = apart_mm.min(axis=1, initial=NOTHING_NEAR_MM) - radii_mm
        pushed_mm = np.maximum(0, self.far_mm / 2 - from_fruit_mm)
        crushed = (-_CARRIED * from_fruit_mm - np.maximum(0, free_mm)).clip(0, radii_mm / 2) / (radii_mm / 2)
        each = push_cost * (pushed_mm / radii_mm / 2) ** 2 + crush_cost * crushed
        return np.asarray(each.sum(axis=1))

    def _pushing_leaves(self, poses: Poses) -> tuple[Lengths, Lengths]:
        """For each pose: how far it stays from them, and the cost."""
        points_mm = clearance.near_mm(self._leaves_mm, poses, self._radius_mm + self.far_mm, self._span_mm)
        to_fingers_mm = clearance.from_fingers_mm(points_mm, poses, self._hand)
        passed = ((poses.tips_mm[:, None] - poses.axes[2] @ points_mm) / _PUSHED_MM).clip(0, 1)
        # Near misses count a little, so that of two clear ways the roomier wins.
        inside = (1 - to_fingers_mm / self.far_mm).clip(0, 1) ** 3
        area_mm2 = (inside * passed).sum(axis=1) * (2 * self._around.grid.spacing_mm) ** 2
        to_bodies_mm = np.empty((len(area_mm2), 0), np.float32)
        if len(self._hand.bodies_mm):
            coarse_mm = self._around.coarse_leaves_mm - self.patch.centre_mm[:, None].astype(np.float32)
            coarse_mm = self._near_bodies_mm(coarse_mm, poses)
            to_bodies_mm = clearance.from_bodies_mm(coarse_mm, poses, self._hand, self.way_in_mm)
            area_mm2 += (to_bodies_mm < 0).sum(axis=1) * 25
        padding_mm = np.full((len(area_mm2), _STRAY_POINTS + 1), NOTHING_NEAR_MM, np.float32)
        every_mm = np.hstack([to_fingers_mm, to_bodies_mm, padding_mm])
        nearest_mm = np.partition(every_mm, _STRAY_POINTS, axis=1)[:, _STRAY_POINTS]
        return nearest_mm, costs.PUSHED_LEAVES * area_mm2 / (area_mm2 + _LEAF_MM2)

    def _near_bodies_mm(self, places_mm: Points, poses: Poses) -> Points:
        hand = self._hand
        radius_mm = hand.bodies_radius_mm + hand.fixed_jaw * self._radius_mm + self.far_mm
        front_mm = hand.bodies_front_mm - hand.reach_mm + self._span_mm[1]
        return clearance.near_mm(places_mm, poses, radius_mm, (-math.inf, front_mm))

    def _outside_travel_mm(self, cut_mm: Floats) -> Lengths:
        x, y, z = self._poses.axes @ cut_mm.astype(np.float32)
        z += self._hand.reach_mm - self._poses.tips_mm
        return np.asarray(clearance.from_box_mm((x[None], y[None], z[None]), self._hand.travel_mm)[0].clip(0))
