"""Where on a stem to cut, and how far to draw the fruit out first."""

import math
from typing import NamedTuple

import numpy as np

from softgrip.crops import Crop
from softgrip_vision.frames.boxes import Floats
from softgrip_vision.grasping import costs
from softgrip_vision.grasping.clearance import Lengths, from_box_mm
from softgrip_vision.grasping.grid import Points
from softgrip_vision.grasping.robot import PlacedHand
from softgrip_vision.grasping.stem import Cut, Stem, top_mm, way_up
from softgrip_vision.grasping.surroundings import Patch, Surroundings
from softgrip_vision.grasping.vectors import cross, square_to

_ABOVE_MM = np.array([8.5, 11, 14, 18])  # the fruit's top; any lower, and the cutter presses on it
_DRAWS_MM = np.array([(0, 0), (0, 14), (0, 24), (-17, 0), (17, 0), (-14, 12), (14, 12.0)])  # across, and back
_ASIDE_MM = np.array([0, -3.5, 3.5])
_DEEPER_MM = np.array([5, 0, -4.5])
_LEAN_SD_MM = 5.5  # of a stem, along the approach
_LEAN_IN_DRAW = 0.25  # of a draw back, likewise
_NEAR_MM = 20.0
_DRAW_SHARE = 0.12  # of the stem's reach: the most that it allows without a pull
_DRAW_RISE = 0.3  # of a draw: the fruit swings on its stem
_STEM_MM = 100  # the length of a stem that is cut, assumed
_DRAGGED_MM = 3.0  # what is less far behind a stem comes along when that is drawn
_OWN_MM = 3.0  # from its line, with the cut's own error
_STEM_AREA_MM2 = 8.0  # that a stem shows within the jaws' height
_SLICE_MM = 3.0  # on each side of the jaws
_GIVES_WAY_MM = 2.0  # the jaws push aside a fruit that they only graze
_ALONG = np.linspace(0, 1, 3)
_AXIS_SD_RAD = 0.15  # between a fruit's axis and its stem


class Cutting(NamedTuple):
    cost: float
    point_mm: Floats  # from the fruit's centre, once that has been drawn
    drawn_mm: Floats  # where the fruit goes first


def best_cut(
    stem: Stem, cut: Cut, patch: Patch, around: Surroundings, crop: Crop, hand: PlacedHand, facing: Floats
) -> Cutting:
    """It stays clear of hard things, or costs more than any fruit is worth."""
    top = top_mm(patch.fruit, crop) * stem.direction
    along = stem.direction
    approach = square_to(along, hand.approach_to(patch.sight))
    axes = np.array([cross(-along, approach), -along, approach])
    allowed = np.flatnonzero(np.hypot(*_DRAWS_MM.T) <= _DRAW_SHARE * crop.stem_reach_mm)
    choices = np.meshgrid(_ABOVE_MM, allowed, _ASIDE_MM, _DEEPER_MM)
    above_mm, draws, aside_mm, deeper_mm = (each.ravel() for each in choices)
    across_mm, back_mm = _DRAWS_MM[draws].T
    draws_mm = np.hypot(across_mm, back_mm)
    shifts_mm = np.array([across_mm, -_DRAW_RISE * draws_mm, -back_mm])  # of the fruit, along the jaws' axes
    points_mm = top + np.column_stack([aside_mm, -above_mm, deeper_mm]) @ axes

    def placed_mm(places_mm: Floats | Points) -> Lengths:
        """In the jaws' frame: axis, cut, place. What is not dragged stays behind in a draw."""
        own_mm = (axes @ places_mm)[:, None] - (axes @ points_mm.T)[..., None]
        own_mm[:2] -= shifts_mm[:2, :, None]
        own_mm[2] += back_mm[:, None] * (own_mm[2] + deeper_mm[:, None] > _DRAGGED_MM)
        return np.asarray(own_mm, np.float32)

    # All that the open jaws pass on their way out ends up between them.
    swept_mm = hand.jaws_mm - [[0, 0, _STEM_MM], [0, 0, 0]]
    tall_mm = swept_mm * [1, _STEM_MM, 1]
    totals = costs.DRAW_MM * draws_mm + costs.CUT_HEIGHT_MM * (above_mm - _ABOVE_MM[0])
    totals += costs.GASH * _chance(above_mm, cut.sd_mm)

    (_, _, hinge_mm), (half_mm, _, tips_mm) = hand.jaws_mm
    lean_sd_mm = np.hypot(_LEAN_SD_MM, _LEAN_IN_DRAW * back_mm)
    beside = _chance(half_mm - np.abs(aside_mm), cut.sd_mm)
    beyond = _chance(tips_mm + deeper_mm, lean_sd_mm)
    # The jaws push a stem that is a little too near along with them, and still cut it.
    too_near = _chance(-hinge_mm - deeper_mm, _LEAN_SD_MM / 2)
    totals += costs.UNCUT * (beside + beyond + too_near)

    seen_mm = around.leaves_mm(patch, patch.fruit.size.thickness_mm + _ABOVE_MM[-1] + 10)
    x, y, z = axes @ (seen_mm - top[:, None])
    others = (np.hypot(x, z) > _OWN_MM + cut.sd_mm / 2) & (np.abs(x) < _NEAR_MM) & (y < 0) & (z < _NEAR_MM)
    places_mm = placed_mm(seen_mm[:, others])
    between = (from_box_mm(places_mm, tall_mm) < 1.5) & (np.abs(places_mm[1]) < _SLICE_MM)
    seen_share = np.minimum(1, between.sum(axis=1) * around.grid.spacing_mm**2 / _STEM_AREA_MM2)
    totals += costs.OTHER_STEM / 2 * seen_share

    for number in around.balls_mm(patch, _STEM_MM)[0]:
        other = around.fruits[number]
        downwards = -way_up(other, facing) if other.axis else -along
        centre_mm = other.centre_mm[:] - patch.centre_mm
        radius_mm = other.size.diameter_mm / 2
        # A long fruit is taken as a cone from its widest section to a rounded tip.
        to_tip_mm = max(0, other.size.thickness_mm - top_mm(other, crop) - radius_mm / 2)
        body_mm = placed_mm((centre_mm + _ALONG[:, None] * to_tip_mm * downwards).T)
        room_mm = (from_box_mm(body_mm, swept_mm) - radius_mm * (1 - _ALONG / 2)).min(axis=1)
        totals += costs.GASH * _chance(room_mm + _GIVES_WAY_MM, cut.sd_mm)
        # Its stem is taken to go on as its axis does.
        rises_mm = (points_mm - centre_mm) @ along / max(0.3, -downwards @ along)
        x, _, z = placed_mm((centre_mm - rises_mm[:, None] * downwards).T).diagonal(axis1=1, axis2=2)[:, None]
        room_mm = from_box_mm((x, 0 * x, z), tall_mm)[0]
        totals += costs.OTHER_STEM * (rises_mm > 0) * _chance(room_mm, 1 + _AXIS_SD_RAD * np.abs(rises_mm))

    hard = around.hard_mm(patch)
    hard = hard[:, np.linalg.norm(hard[:3] - top[:, None], axis=0) < 2 * _NEAR_MM + hard[3]]
    jaws_mm = axes @ points_mm.T + shifts_mm
    places_mm = np.asarray((axes @ hard[:3])[:, None] - jaws_mm[..., None], np.float32)
    room_mm = (from_box_mm(places_mm, hand.housing_mm) - hard[3]).min(axis=1, initial=math.inf)
    totals += room_mm < hand.from_hard_mm

    best = totals.argmin()
    drawn_mm = shifts_mm[:, best] @ axes
    # The stem's far end stays on the plant, so the cut comes a little less far than the fruit.
    return Cutting(float(totals[best]), points_mm[best] - drawn_mm * above_mm[best] / _STEM_MM, drawn_mm)


def _chance(room_mm: Floats, sd_mm: Floats | float) -> Floats:
    """That an error with that standard deviation uses up the room, by the logistic curve that is nearest."""
    return np.asarray((1 - np.tanh(0.85 * room_mm / sd_mm)) / 2)
