"""Chooses grasps for each ripe fruit, and the order to pick them in."""

import itertools
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from softgrip.crops import Crop
from softgrip.errors import require_between
from softgrip.poses import numbers_in
from softgrip.rules.outcomes import Refusal
from softgrip.v1 import vision_pb2 as pb
from softgrip.v1.common_pb2 import REASON_HIDDEN, REASON_OUT_OF_REACH, REASON_WAITING
from softgrip_vision.frames.depth import Depth
from softgrip_vision.frames.images import Rgb
from softgrip_vision.frames.lens import Lens
from softgrip_vision.grasping import costs, detaching, own_hand
from softgrip_vision.grasping.grid import DepthGrid
from softgrip_vision.grasping.robot import PlacedHand, PlacedReach
from softgrip_vision.grasping.search import Option, Search
from softgrip_vision.grasping.surroundings import Patch, Surroundings, patches_of
from softgrip_vision.grasping.vectors import cross, square_to, unit

_GRASPS = 6  # for each fruit whose turn is near
_NEAR_TURNS = 8
_NEXT_TURNS = 2  # these get more to choose from, even if the first is good
_MANY_OPTIONS = 48
_USUAL_DISTANCE_MM = 200.0
_OUTSIDE = Refusal(REASON_OUT_OF_REACH, "it is outside the arm's reach")
_FLAT = Refusal(REASON_HIDDEN, "its depth is flat, so it is a leaf or is behind one")
_WAITING = Refusal(REASON_WAITING, "other fruit come first, so no grasp was sought for it in this frame")


class GraspPlanner:
    """For one frame of one robot."""

    def __init__(self, frame: pb.Frame, capture: pb.Capture, grasping: pb.Grasping, crop: Crop) -> None:
        self._hand = PlacedHand(frame, grasping)
        self._reach = PlacedReach(grasping.reach, capture.pose if capture.HasField("pose") else None)
        self._grasping = grasping
        self._crop = crop

    def plan(
        self,
        fruits: Sequence[pb.Fruit],
        seen: tuple[Rgb, Depth, Lens],
        wanted: Mapping[int, pb.TrackedFruit],
        questions: pb.Questions,
    ) -> pb.Findings:
        """Give each `wanted` fruit its grasps, or else a reason. It holds what is known of each, by index."""
        findings = pb.Findings()
        numbers = self._worth_searching(fruits, wanted)
        if not (numbers or questions.ByteSize()):
            return findings
        distances_mm = [fruits[i].centre_mm[2] for i in numbers] or [_USUAL_DISTANCE_MM]
        grid = DepthGrid(*seen, statistics.median(distances_mm))
        self._answer(questions, fruits, grid, findings)
        if numbers:
            patches = patches_of([fruits[i] for i in numbers], seen[2])
            around = Surroundings(fruits, patches, grid, self._hand, self._reach.fixtures)
            self._give_grasps(dict(zip(numbers, patches, strict=True)), around, wanted)
            findings.obstacles.extend(
                each.message(self._reach.turn, self._reach.origin_mm) for each in around.obstacles
            )
        return findings

    def _answer(
        self, questions: pb.Questions, fruits: Sequence[pb.Fruit], grid: DepthGrid, findings: pb.Findings
    ) -> None:
        if questions.find_fingers and self._hand.mounted:
            shift_mm = own_hand.camera_shift_mm(grid, self._hand)
            findings.camera_shift_mm.extend([] if shift_mm is None else shift_mm.tolist())
        if questions.ball_mm:
            *place_mm, radius_mm = numbers_in("the fruit asked about", questions.ball_mm[:], (4,))
            require_between("its radius in mm", radius_mm, 1, 500)
            centre_mm = (place_mm - self._reach.origin_mm) @ self._reach.turn
            findings.sight = own_hand.sight_of(
                centre_mm, 2 * radius_mm, questions.ball_a, fruits, grid, self._hand
            )

    def _give_grasps(
        self, patches: Mapping[int, Patch], around: Surroundings, wanted: Mapping[int, pb.TrackedFruit]
    ) -> None:
        fruits = around.fruits
        found: dict[int, Search] = {}
        for i, patch in patches.items():
            if around.is_flat(patch):
                fruits[i].reason, fruits[i].detail = _FLAT
                continue
            way = detaching.choose(
                patch, around, self._crop, self._grasping, self._hand, self._reach, tough=wanted[i].tough
            )
            if isinstance(way, Refusal):
                fruits[i].reason, fruits[i].detail = way
                continue
            search = Search(patch, around, self._hand, self._reach, way, wanted[i].last_closing[:])
            search.run()
            fruits[i].reason, fruits[i].detail = search.refusal
            if search.options and search.options[0].cost + way.cost < way.worth:
                found[i] = search
        frees = Counter(pushed for search in found.values() for pushed in search.pushed())
        order = 1
        for i in sorted(found, key=lambda i: found[i].options[0].cost + found[i].way.cost):
            search = found[i]
            count = _GRASPS if order <= _NEAR_TURNS else 1
            search.run(_MANY_OPTIONS if order <= _NEXT_TURNS else 1)
            while not (kept := self._best_grasps(search, count)) and not search.is_spent:
                search.run(len(search.options) + _MANY_OPTIONS)
            for rank, grasp in enumerate(kept, start=1):
                grasp.MergeFrom(pb.Grasp(rank=rank, order=order, frees=frees[i]))
            if kept:
                fruits[i].ClearField("reason")
                fruits[i].ClearField("detail")
                fruits[i].MergeFrom(pb.Fruit(grasp=kept[0], other_grasps=kept[1:]))
                order += 1

    def _worth_searching(
        self, fruits: Sequence[pb.Fruit], wanted: Mapping[int, pb.TrackedFruit]
    ) -> list[int]:
        """Those that are within reach and were measured in this frame. The rest get a reason."""
        centres_mm = np.reshape([fruits[i].centre_mm[:] for i in wanted], (-1, 3))
        numbers = []
        for i, inside in zip(wanted, self._reach.holds(centres_mm), strict=True):
            if inside and wanted[i].HasField("alone"):
                numbers.append(i)
            else:
                fruits[i].reason, fruits[i].detail = _WAITING if inside else _OUTSIDE
        return numbers

    def _best_grasps(self, search: Search, count: int) -> list[pb.Grasp]:
        """Without any in which the hand would risk too much as it parts the fruit from the plant."""
        way = search.way
        crowd = (search.balls_mm[:3] / (search.balls_mm[:3] ** 2).sum(axis=0) ** 2).sum(axis=1)
        untried = map(_squared, search.distinct())
        grasps: list[pb.Grasp] = []
        while options := list(itertools.islice(untried, count - len(grasps))):
            motions = [detaching.motions(each.axes, search.patch, way, self._crop, crowd) for each in options]
            moving_costs = search.moving_costs(options, motions) + costs.WORSE_TURN * np.arange(
                len(motions[0])
            )
            for option, ways, each_cost in zip(options, motions, moving_costs, strict=True):
                cost = option.cost + way.cost + each_cost.min()
                if cost < way.worth:
                    grasps.append(self._grasp(option._replace(cost=cost), search, ways[each_cost.argmin()]))
        return sorted(grasps, key=lambda grasp: grasp.cost)

    def _grasp(self, option: Option, search: Search, steps: list[detaching.Step]) -> pb.Grasp:
        hand = self._hand
        patch = search.patch
        way = search.way
        axes = option.axes
        closing, _, approach = axes
        pull = detaching.pull_of(approach, way.stem)
        grasp = pb.Grasp(cost=max(0, option.cost))
        grasp.centre_mm.extend((patch.centre_mm - (hand.reach_mm - option.tips_mm) * approach).tolist())
        grasp.approach.extend(approach.tolist())
        grasp.closing.extend(closing.tolist())
        grasp.pull.extend(pull.tolist())
        grasp.width_mm = option.width_mm
        grasp.opening_mm = option.opening_mm
        grasp.clearance_mm = min(option.clearance_mm, search.far_mm)
        grasp.offset_mm = -option.opening_mm / 2 if hand.fixed_jaw else 0
        grasp.way_in_mm = search.way_in_mm

        face_mm = option.opening_mm / 2
        back_mm = face_mm + hand.thickness_mm
        half_mm = hand.width_mm / 2
        finger_mm = np.array(
            [(face_mm, -half_mm), (face_mm, half_mm), (back_mm, half_mm), (back_mm, -half_mm)]
        )
        corners_mm = finger_mm @ axes[:2]
        arrows_mm = 1.5 * patch.fruit.size.diameter_mm * np.array([-approach, pull])
        drawn_px = patch.pixels(np.concatenate([corners_mm, -corners_mm, arrows_mm])).ravel().tolist()
        grasp.fingers_px.extend(drawn_px[:16])
        grasp.approach_from_px.extend(drawn_px[16:18])
        grasp.pull_to_px.extend(drawn_px[18:])
        detaching.describe(grasp, axes, patch, way, steps)
        return grasp


def _squared(option: Option) -> Option:
    """The search is in single precision, and a pose should be square to the last digit."""
    approach = unit(option.axes[2])
    closing = square_to(approach, option.axes[0])
    return option._replace(axes=np.array([closing, cross(approach, closing), approach]))
