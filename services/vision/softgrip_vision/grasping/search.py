"""Tries the hand's poses around one fruit, and ranks them by what each is expected to lose."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from softgrip.rules.outcomes import Refusal
from softgrip.v1.common_pb2 import REASON_CROWDED, REASON_HIDDEN, REASON_OUT_OF_REACH
from softgrip_vision.frames.boxes import Floats
from softgrip_vision.grasping import clearance, costs
from softgrip_vision.grasping.clearance import NOTHING_NEAR_MM, Lengths, Poses
from softgrip_vision.grasping.detaching import Step
from softgrip_vision.grasping.grid import Points
from softgrip_vision.grasping.robot import PlacedHand, PlacedReach
from softgrip_vision.grasping.surroundings import Patch, Surroundings
from softgrip_vision.grasping.vectors import cross, rotation, square_to

_TURNS = np.radians(range(0, 360, 15))
# The hand's axes after each turn of the wrist, in those before it: axis, 1, turn, axis.
_TURNED = np.stack([rotation(np.array([0, 0, 1.0]), turn).T for turn in _TURNS], axis=1)[:, None]
_OFF_AXIS = 0.35  # the most that a long fruit's closing axis may lean along it
_TIPS_MM = 13.0  # past the fruit's centre, at the least, if the fingers are that long
_TURNING_TIPS = 0.62  # of that, where the fingers will turn and sweep what hangs behind the fruit
_DEPTHS = np.array([1, 0.7, 0.48])  # of that: with room, and where it is tight
_HIDDEN = 0.3  # of the hidden share of its diameter, that is added to each gap
_ROUND = 0.02  # an outline's error alone narrows it by this share of the square of its width
_AT_ONCE = 24  # poses that are tried against the depth's points
_MOST_TRIED = 96
_MOSTLY_BLOCKED = 0.5  # a share of those
_STRAY_POINTS = 2  # a depth camera invents a few; a twig gives many
_CARRIED = 2.0  # a neighbour goes along with a fingertip for this many times the way that would clear it
_EMPTY = 0.45  # of the fruit's width: the fingers close so far if it is not there
_EDGE_PX = 2
_LEAF_MM2 = 250.0  # pushed out of the way, which has the whole cost of leaves
_PUSHED_MM = 15.0  # a leaf that the fingertips pass by less only bends
_SLOPE = math.tan(math.radians(35))
# In standard deviations of the robot's position: the gap beside the fruit, the narrower one that is tried
# where room is tight, and what is added to the least and to the ample clearance.
_GAP_SDS = 1.6
_NARROW_GAP_SDS = 1.0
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
        *,
        axis: Floats | None,
        cut_mm: Floats | None,
        earlier: Sequence[float],
        turns: bool,
    ) -> None:
        """`axis` is a long fruit's, and `cut_mm` is from its centre. `earlier` is its last closing axis.

        With `turns`, the hand will bend or twist the fruit off.
        """
        diameter_mm = patch.fruit.size.diameter_mm
        self.patch = patch
        self.way_in_mm = max(50, 1.5 * diameter_mm)
        self.far_mm = 5 + _AMPLE_SDS * hand.sd_mm  # more room than this is no better
        self.options: list[Option] = []
        self._around = around
        self._turns = turns
        self._hand = hand
        self._least_mm = 0.5 + _SOFT_SDS * hand.sd_mm - hand.nudge_mm
        approaches = reach.approaches(patch.centre_mm, self.way_in_mm, hand.approach_to(patch.sight))
        self.refusal = _NO_APPROACH  # if it has no options
        self._left = np.empty(0, np.intp)
        if not len(approaches):
            return
        self._poses, self._costs = self._all_poses(approaches, axis, earlier, is_cut=cut_mm is not None)
        self.refusal = _CROWDED if len(self._costs) else _AT_THE_EDGE
        if not len(self._costs):
            return
        self._radius_mm = math.hypot(self._poses.openings_mm.max() / 2 + hand.thickness_mm, hand.width_mm / 2)
        self._span_mm = -self.way_in_mm, float(self._poses.tips_mm.max()) + self.far_mm
        self.neighbours, self.balls_mm = around.balls_mm(patch, math.hypot(self.way_in_mm, self._radius_mm))
        self._hard_balls_mm = around.hard_mm(patch)
        from_fruit_mm = self._from_fruit_mm(self._poses)
        self._room_mm = from_fruit_mm.min(axis=1, initial=NOTHING_NEAR_MM)
        self._costs += self._pushing_fruit(from_fruit_mm)
        if cut_mm is not None:
            self._costs += costs.OFF_CUT_MM * self._outside_travel_mm(cut_mm)
        left = np.argsort(self._costs, kind="stable")
        self._left = left[(self._room_mm[left] >= self._least_mm) & (self._costs[left] < costs.WORTH)]
        self._tried = 0
        self._leaves_mm = around.leaves_mm(patch, self._radius_mm + _SLOPE * self.way_in_mm, every=2)

    def run(self, *, thorough: bool = False) -> None:
        """Fruit is quick to check, so the depth is asked only about the poses that may yet be the best."""
        while len(self._left) and self._tried < _MOST_TRIED:
            enough = len(self.options) >= (2 * _AT_ONCE if thorough else 1)
            if enough and self.options[0].cost <= self._costs[self._left[0]]:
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
        from_hard_mm, _ = self._from_hard_mm(poses._replace(shifts_mm=shifts_mm))
        totals = np.where(from_hard_mm.reshape(shape).min(axis=2) < self._hand.from_hard_mm, math.inf, 0)
        if self._turns:
            at_rest = self._pushing_fruit(self._from_fruit_mm(_poses_of(options)))
            at_worst = self._pushing_fruit(self._from_fruit_mm(poses)).reshape(shape).max(axis=2)
            totals += costs.SWEPT * np.maximum(0, at_worst - at_rest[:, None])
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
            if cost < costs.WORTH and rest[-1] >= self._least_mm:
                self.options.append(Option(cost, axes, *rest))
        self.options.sort(key=lambda option: option.cost)

    def _all_poses(
        self, approaches: Floats, axis: Floats | None, earlier: Sequence[float], *, is_cut: bool
    ) -> tuple[Poses, Lengths]:
        """Every turn of the wrist about each approach, roomy and tight, with what each costs in free air."""
        hand = self._hand
        fruit = self.patch.fruit
        firsts = [square_to(approach, hand.axes[0]) for approach in approaches]
        unturned = np.array([firsts, list(map(cross, approaches, firsts)), approaches]).swapaxes(0, 1)
        axes = (_TURNED @ unturned).reshape(3, -1, 3)
        gap_mm = max(0.1 * fruit.size.diameter_mm, 1.5 * fruit.size.diameter_sd_mm) + 0.5
        gap_mm += _HIDDEN * (1 - fruit.visible_share) * fruit.size.diameter_mm
        gaps_mm = np.hypot(gap_mm, hand.sd_mm * np.array([_GAP_SDS, _NARROW_GAP_SDS, _NARROW_GAP_SDS]))
        allowed = self._is_seen(axes[0], gaps_mm[1])
        if axis is not None:
            allowed &= np.abs(axes[0] @ axis) <= _OFF_AXIS
        axes = axes[:, allowed]
        from_axes = hand.axes if hand.mounted else unturned[0]
        cosines = (np.einsum("apx,ax->p", axes, from_axes) - 1) / 2
        each_rad = costs.EACH_TURN_RAD if hand.mounted else costs.EACH_TURN_UNKNOWN_RAD
        own_costs = each_rad * np.arccos(cosines.clip(-1, 1))
        if earlier:
            own_costs += costs.CHANGE_OF_MIND * (1 - (axes[0] @ earlier) ** 2)
        if self._is_before_the_hand(gaps_mm[0]):
            axes = np.concatenate([hand.axes[:, None], axes], axis=1)
            own_costs = np.append(costs.UNDER_WAY, own_costs)
        shares = self._width_shares(axes[0]) if axis is None else np.ones(len(own_costs))
        # A flat fruit that is tilted between the pads rolls over as they close.
        own_costs += costs.ACROSS_A_TILT * np.maximum(0, 1 - shares**2 - _ROUND)
        if axis is not None:
            own_costs += costs.ALONG_THE_AXIS * (axes[0] @ axis) ** 2
        own_costs += costs.HIDDEN * (1 - fruit.visible_share)
        widths_mm = fruit.size.diameter_mm * shares
        # A fruit that is too wide for the stroke keeps its grasp, and the force window refuses it.
        openings_mm = np.minimum(widths_mm + 2 * gaps_mm[:, None], np.maximum(hand.stroke_mm, widths_mm + 2))
        # Long pads need not go further past the fruit's centre than holding it takes.
        tips_mm = min(hand.reach_mm, max(_TIPS_MM, 0.3 * fruit.size.diameter_mm + 2 * hand.sd_mm))
        tips_mm *= _TURNING_TIPS if self._turns else 1
        poses = Poses(
            np.concatenate([axes] * len(_DEPTHS), axis=1, dtype=np.float32),
            np.tile(widths_mm, len(_DEPTHS)).astype(np.float32),
            openings_mm.ravel().astype(np.float32),
            np.repeat(tips_mm * _DEPTHS, len(shares)).astype(np.float32),
        )
        short_costs = (0 if is_cut else costs.SHORT_OF_PULLED) * (1 - _DEPTHS) ** 2
        return poses, np.add.outer(short_costs, own_costs).ravel().astype(np.float32)

    def _width_shares(self, closings: Floats) -> Floats:
        outline = self.patch.fruit.outline
        turn = math.radians(outline.angle_deg)
        minor = cross(self.patch.sight, self.patch.direction((math.cos(turn), math.sin(turn))))
        flatness = (outline.minor_px / outline.major_px) ** 2
        return np.asarray(np.sqrt(1 - (1 - flatness) * (closings @ minor) ** 2))

    def _is_seen(self, closings: Floats, gap_mm: float) -> np.ndarray:
        """Neither the fruit nor a finger goes outside the picture."""
        backs_mm = closings * (self.patch.fruit.size.diameter_mm / 2 + gap_mm + self._hand.thickness_mm)
        backs_px = self.patch.pixels(np.array([backs_mm, -backs_mm]))
        size_px = np.array(self._around.grid.depth_mm.shape[::-1])
        box_px = np.reshape(self.patch.fruit.box_px, (2, 2))
        is_whole = ((box_px > _EDGE_PX) & (box_px < size_px - _EDGE_PX)).all()
        return np.asarray(is_whole & ((backs_px >= 0) & (backs_px <= size_px)).all(axis=(0, 2)))

    def _is_before_the_hand(self, gap_mm: float) -> bool:
        """Then a new look should correct the hand's place, and not turn it."""
        if not self._hand.mounted:
            return False
        x_mm, y_mm, z_mm = self._hand.place_mm(self.patch.centre_mm).tolist()
        radius_mm = self.patch.fruit.size.diameter_mm / 2
        aside_mm = math.hypot(x_mm - self._hand.fixed_jaw * (radius_mm + gap_mm), y_mm)
        return aside_mm < radius_mm + self._hand.sd_mm and z_mm < 1.4 * self.way_in_mm

    def _from_fruit_mm(self, poses: Poses) -> Lengths:
        return np.asarray(clearance.from_fingers_mm(self.balls_mm, poses, self._hand) - self.balls_mm[3])

    def _pushing_fruit(self, from_fruit_mm: Lengths) -> Lengths:
        """For each pose. A neighbour that is pushed on to something hard is crushed."""
        radii_mm = self.balls_mm[3]
        hard_mm = self._hard_balls_mm
        apart_mm = np.linalg.norm(self.balls_mm[:3, :, None] - hard_mm[:3, None], axis=0) - hard_mm[3]
        free_mm = apart_mm.min(axis=1, initial=NOTHING_NEAR_MM) - radii_mm
        pushed_mm = np.maximum(0, self.far_mm / 2 - from_fruit_mm)
        crushed = (-_CARRIED * from_fruit_mm - np.maximum(0, free_mm)).clip(0, radii_mm / 2) / (radii_mm / 2)
        each = costs.PUSHED_FRUIT * (pushed_mm / radii_mm / 2) ** 2 + costs.CRUSHED * crushed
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
