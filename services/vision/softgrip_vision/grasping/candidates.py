"""The hand's poses around one fruit, and what each would cost in free air."""

import math
from collections.abc import Sequence

import numpy as np

from softgrip_vision.frames.boxes import Floats
from softgrip_vision.grasping import costs
from softgrip_vision.grasping.clearance import Lengths, Poses
from softgrip_vision.grasping.detaching import Way
from softgrip_vision.grasping.robot import PlacedHand
from softgrip_vision.grasping.surroundings import Patch
from softgrip_vision.grasping.vectors import angles_rad, cross, rotation, square_to

_TURNS = np.radians(range(0, 360, 15))
# The hand's axes after each turn of the wrist, in those before it: axis, 1, turn, axis.
_TURNED = np.stack([rotation(np.array([0, 0, 1.0]), turn).T for turn in _TURNS], axis=1)[:, None]
_OFF_AXIS = 0.35  # the most that a long fruit's closing axis may lean along it
_TIPS_MM = 13.0  # past the fruit's centre, at the least, if the fingers are that long
_TURNING_TIPS = 0.62  # of that, where the fingers will turn and sweep what hangs behind the fruit
_DEPTHS = np.array([1, 0.7, 0.48])  # of that: with room, and where it is tight
_HIDDEN = 0.3  # of the hidden share of its diameter, that is added to each gap
_ROUND = 0.02  # an outline's error alone narrows it by this share of the square of its width
_EDGE_PX = 2
_WOUND_RAD = 0.9  # a wrist that begins its turn from so far round has less far to turn back
# In standard deviations of the robot's position: the gap beside the fruit, for each of the depths.
_GAP_SDS = np.array([1.6, 1.0, 1.0])


def way_in_mm(patch: Patch) -> float:
    return max(50, 1.5 * patch.fruit.size.diameter_mm)


def poses_around(
    patch: Patch,
    hand: PlacedHand,
    way: Way,
    approaches: Floats,
    *,
    earlier: Sequence[float],
    size_px: Sequence[int],
) -> tuple[Poses, Lengths]:
    """Every turn of the wrist about each approach, roomy and tight. `earlier` is its last closing axis."""
    fruit = patch.fruit
    axis = way.stem.direction if way.stem and fruit.size.HasField("length_mm") else None
    firsts = [square_to(approach, hand.axes[0]) for approach in approaches]
    unturned = np.array([firsts, list(map(cross, approaches, firsts)), approaches]).swapaxes(0, 1)
    axes = (_TURNED @ unturned).reshape(3, -1, 3)
    gap_mm = max(0.1 * fruit.size.diameter_mm, 1.5 * fruit.size.diameter_sd_mm) + 0.5
    gap_mm += _HIDDEN * (1 - fruit.visible_share) * fruit.size.diameter_mm
    gaps_mm = np.hypot(gap_mm, hand.sd_mm * _GAP_SDS)
    allowed = _is_seen(patch, axes[0], gaps_mm[1] + hand.thickness_mm, size_px)
    if axis is not None:
        allowed &= np.abs(axes[0] @ axis) <= _OFF_AXIS
    axes = axes[:, allowed]
    if hand.mounted:
        own_costs = costs.EACH_TURN_RAD * np.abs(angles_rad(axes, hand.axes) - _WOUND_RAD * way.turns)
    else:
        own_costs = costs.EACH_TURN_UNKNOWN_RAD * angles_rad(axes, unturned[0])
    if earlier:
        own_costs += costs.CHANGE_OF_MIND * (1 - (axes[0] @ earlier) ** 2)
    if _is_before_the_hand(patch, hand, gaps_mm[0]):
        axes = np.concatenate([hand.axes[:, None], axes], axis=1)
        own_costs = np.append(costs.UNDER_WAY, own_costs)
    shares = _width_shares(patch, axes[0]) if axis is None else np.ones(len(own_costs))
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
    tips_mm *= _TURNING_TIPS if way.turns else 1
    poses = Poses(
        np.concatenate([axes] * len(_DEPTHS), axis=1, dtype=np.float32),
        np.tile(widths_mm, len(_DEPTHS)).astype(np.float32),
        openings_mm.ravel().astype(np.float32),
        np.repeat(tips_mm * _DEPTHS, len(shares)).astype(np.float32),
    )
    short_costs = (0 if way.cutting else costs.SHORT_OF_PULLED) * (1 - _DEPTHS) ** 2
    return poses, np.add.outer(short_costs, own_costs).ravel().astype(np.float32)


def _width_shares(patch: Patch, closings: Floats) -> Floats:
    """Of a round fruit's diameter. The flatness that its outline does not show is along the line of sight."""
    outline = patch.fruit.outline
    size = patch.fruit.size
    turn = math.radians(outline.angle_deg)
    minor = cross(patch.sight, patch.direction((math.cos(turn), math.sin(turn))))
    seen = 1 - (outline.minor_px / outline.major_px) ** 2
    unseen = max(0, 1 - (size.thickness_mm / size.diameter_mm) ** 2 - seen)
    return np.asarray(np.sqrt(1 - seen * (closings @ minor) ** 2 - unseen * (closings @ patch.sight) ** 2))


def _is_seen(patch: Patch, closings: Floats, beside_mm: float, size_px: Sequence[int]) -> np.ndarray:
    """Neither the fruit nor a finger, whose back is `beside_mm` from its skin, goes outside the picture."""
    left, top, right, bottom = patch.fruit.box_px
    if min(left, top, size_px[0] - right, size_px[1] - bottom) <= _EDGE_PX:
        return np.zeros(len(closings), bool)
    backs_mm = closings * (patch.fruit.size.diameter_mm / 2 + beside_mm)
    backs_px = patch.pixels(np.array([backs_mm, -backs_mm]))
    return np.asarray(((backs_px >= 0) & (backs_px <= size_px)).all(axis=(0, 2)))


def _is_before_the_hand(patch: Patch, hand: PlacedHand, gap_mm: float) -> bool:
    """Then a new look should correct the hand's place, and not turn it."""
    if not hand.mounted:
        return False
    x_mm, y_mm, z_mm = hand.place_mm(patch.centre_mm).tolist()
    radius_mm = patch.fruit.size.diameter_mm / 2
    aside_mm = math.hypot(x_mm - hand.fixed_jaw * (radius_mm + gap_mm), y_mm)
    return aside_mm < radius_mm + hand.sd_mm and z_mm < 1.4 * way_in_mm(patch)
