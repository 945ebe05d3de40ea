"""How the hand parts one fruit from its plant."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softgrip.crops import Crop
from softgrip.poses import quaternion_of
from softgrip.rules.outcomes import Refusal
from softgrip.v1 import vision_pb2 as pb
from softgrip.v1.common_pb2 import REASON_CANNOT_DETACH
from softgrip_vision.frames.boxes import Floats
from softgrip_vision.grasping import costs
from softgrip_vision.grasping.cutting import Cutting, best_cut
from softgrip_vision.grasping.robot import PlacedHand, PlacedReach
from softgrip_vision.grasping.stem import Stem, stem_beside, stem_of, top_mm, with_cut_on_axis
from softgrip_vision.grasping.surroundings import Patch, Surroundings
from softgrip_vision.grasping.vectors import cross, rotation, square_to, unit

_METHODS = {name.removeprefix("DETACH_METHOD_").lower(): value for name, value in pb.DetachMethod.items()}
_STEP_DEG = 25  # between the poses of a turn
_SLACK_MM = 6  # towards the plant during a bend, so that an error in the pivot pulls on nothing


class Way(NamedTuple):
    method: pb.DetachMethod.ValueType
    note: str  # why it is not the crop's first choice
    stem: Stem | None
    cost: float
    cutting: Cutting | None = None

    @property
    def turns(self) -> bool:
        return self.method in (pb.DETACH_METHOD_BEND, pb.DETACH_METHOD_TWIST)

    @property
    def worth(self) -> float:
        """The most that a grasp may cost, with this way's own cost."""
        return costs.WORTH_IN_PULL if self.method == pb.DETACH_METHOD_PULL else costs.WORTH


class Step(NamedTuple):
    """Where the hand has taken the fruit."""

    axes: Floats
    shift_mm: Floats  # of the fruit's centre


def choose(
    patch: Patch,
    around: Surroundings,
    crop: Crop,
    robot: pb.Grasping,
    hand: PlacedHand,
    reach: PlacedReach,
    *,
    tough: bool,
) -> Way | Refusal:
    """The cheapest that the crop allows and the robot can do. A `tough` fruit has withstood a try."""
    facing = reach.facing(hand.approach_to(patch.sight))
    stem = stem_of(patch, around.grid.depth_mm, crop, hand.sd_mm, facing, around.usual_way_up)
    possible = [name for name in crop.detach if not robot.detach or _METHODS[name] in robot.detach]
    ways = []
    note = ""
    fallback_cost = 0.0
    for name in crop.detach:
        if name not in possible:
            note = note or f"the robot cannot {name}"
            continue
        if tough and name == "pull" and {"bend", "twist"} & set(possible):
            note = "it has slid out of the fingers before"
            continue
        if name == "bend" and not stem:
            stem = stem_beside(patch, around, hand.approach_to(patch.sight))
        if name != "cut":
            ways.append(Way(_METHODS[name], note, stem, fallback_cost))
            break
        # To part an uncut stem loads the fruit, which one with a low ceiling can hardly bear.
        fallback_cost = (costs.UNCUT_STEM_N / crop.ceiling_n) ** 2
        unseen = "" if stem and stem.cut else "no stem was seen to cut"
        if stem and unseen and not robot.seen_stems_only:
            stem = with_cut_on_axis(stem, patch, crop, hand.sd_mm)
        if stem and stem.cut:
            cutting = best_cut(stem, stem.cut, patch, around, crop, hand, facing)
            cost = cutting.cost + costs.UNSEEN_STEM * bool(unseen)
            ways.append(Way(pb.DETACH_METHOD_CUT, unseen, stem, cost, cutting))
        note = "something is too near its stem to cut there" if ways else unseen
    if worthwhile := [way for way in ways if way.cost < way.worth]:
        return min(worthwhile, key=lambda way: way.cost)
    return Refusal(REASON_CANNOT_DETACH, f"{note}; a {crop.name} allows {' or '.join(crop.detach)}")


def pull_of(approach: Floats, stem: Stem | None) -> Floats:
    """Back along the approach, and as much away from the stem where its side is known."""
    if stem is None:
        return -approach
    return unit((stem.direction @ approach) * approach - stem.direction - approach)


def motions(axes: Floats, patch: Patch, way: Way, crop: Crop, crowd: Floats) -> list[list[Step]]:
    """Ways to move the held fruit until it is free, the better first. A long one turns from the `crowd`."""
    stem = way.stem
    approach = axes[2]
    if way.cutting:
        drawn_mm = way.cutting.drawn_mm
        return [[Step(axes, drawn_mm), Step(axes, drawn_mm - crop.detach_pull_mm * approach)]]
    away_mm = crop.detach_pull_mm * pull_of(approach, stem)
    if way.method == pb.DETACH_METHOD_PULL:
        return [[Step(axes, away_mm)]]
    axis = _axis_of_turn(way.method, axes, stem, crop)
    pivot_mm = slack_mm = np.zeros(3)
    if not stem:
        backwards = False
    elif not crop.is_long:
        # It would spin between the pads to ease any bend but one that takes its stem across to the other pad.
        backwards = (stem.direction @ axes[0]) * (stem.direction @ cross(axis, axes[0])) > 0
    else:
        pivot_mm = top_mm(patch.fruit, crop) * stem.direction
        slack_mm = _SLACK_MM * stem.direction * (way.method == pb.DETACH_METHOD_BEND)
        backwards = float(cross(axis, -pivot_mm) @ crowd) > 0
    count = math.ceil(crop.detach_turn_deg / _STEP_DEG)
    angles = np.linspace(0, math.radians(crop.detach_turn_deg), count + 1)[1:]
    found = []
    for sign in (-1, 1) if backwards else (1, -1):
        turns = [rotation(axis, sign * angle).T for angle in angles]
        steps = [Step(axes @ turn, pivot_mm - pivot_mm @ turn + slack_mm) for turn in turns]
        found.append([*steps, Step(steps[-1].axes, steps[-1].shift_mm + away_mm)])
    return found


def describe(grasp: pb.Grasp, axes: Floats, patch: Patch, way: Way, steps: Sequence[Step]) -> None:
    """Fills in `grasp.detach`."""
    detach = grasp.detach
    detach.method = way.method
    detach.note = way.note
    stem = way.stem
    if stem:
        detach.stem.extend(stem.direction.tolist())
        detach.stem_sd_deg = stem.sd_deg
    # Both are from the fruit's centre, in the hand's frame.
    origin_mm = axes @ (grasp.centre_mm[:] - patch.centre_mm) + [grasp.offset_mm, 0, 0]
    tip_mm = axes @ (stem.direction if stem else axes[2]) * -patch.fruit.size.thickness_mm / 2
    if way.cutting and stem and stem.cut:
        _, point_mm, drawn_mm = way.cutting
        detach.cut_mm.extend((patch.centre_mm + drawn_mm + point_mm).tolist())
        detach.cut_sd_mm = stem.cut.sd_mm
        if drawn_mm.any():
            detach.draw_pose.CopyFrom(_pose(axes, patch.centre_mm + drawn_mm + origin_mm @ axes))
    for step in steps[1:] if way.cutting else steps:  # a cut's first step is its draw
        detach.poses.append(_pose(step.axes, patch.centre_mm + step.shift_mm + origin_mm @ step.axes))
    tips_mm = [tip_mm @ axes, *(step.shift_mm + tip_mm @ step.axes for step in steps)]
    detach.path_px.extend(patch.pixels(np.array(tips_mm)).ravel().tolist())


def _pose(axes: Floats, origin_mm: Floats) -> pb.Pose:
    return pb.Pose(position_mm=origin_mm.tolist(), orientation_xyzw=quaternion_of(*axes.tolist()))


def _axis_of_turn(method: int, axes: Floats, stem: Stem | None, crop: Crop) -> Floats:
    """Where it can, only the wrist rolls, so that the hand stays in the way by which it came."""
    closing, _, approach = axes
    if stem is None:
        return np.asarray(approach)
    if method == pb.DETACH_METHOD_TWIST:
        return stem.direction
    if abs(approach @ stem.direction) >= 0.7:
        return square_to(stem.direction, closing)
    return square_to(stem.direction, approach) if crop.is_long else np.asarray(approach)
