"""What a camera on the hand shows of that hand: where its fingers are, and what became of a fruit."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softgrip.v1 import common_pb2 as seen
from softgrip.v1 import vision_pb2 as pb
from softgrip_vision.colour.cielab import to_lab
from softgrip_vision.frames.boxes import Floats
from softgrip_vision.grasping.grid import DepthGrid, Mask
from softgrip_vision.grasping.robot import PlacedHand

_MOST_SHIFT_MM = 14.0
_GATES_MM = (10, 8, 6, 4, 3, 2, 1.5, 1.2, 1.2, 1.2)  # within which a point counts, at each step of the fit
_MOST_POINTS = 800
_LEAST_ON_PAD = 8  # readings, of each
_LEAST_ON_MODEL = 0.7  # of those that are near the fingertips
_NUDGE_MM = 0.05
_MIDDLE = 0.3  # of a fruit's diameter: the part that is looked for
_FULL = 0.35  # of the readings that a held fruit would give
_EMPTY = 0.08
_LIKE_FRUIT = 0.2  # of the readings that there are; the rest may be its sepals, or a leaf that came along
_GREENER = 8.0  # in a*, than grey and than the fruit
_SAME_PLACE = 0.6  # in diameters


class Shares(NamedTuple):
    """Of the readings that a held fruit would give."""

    filled: float
    like_fruit: float


def camera_shift_mm(grid: DepthGrid, hand: PlacedHand) -> Floats | None:
    """What puts the readings on the open fingertips, in the hand's frame. None if they do not fit."""
    points_mm, _ = _near_fingers_mm(grid, hand)
    points_mm = points_mm[:: 1 + len(points_mm) // _MOST_POINTS]
    left, right = _either_side(points_mm[:, 0])
    if min(len(left), len(right)) < _LEAST_ON_PAD:
        return None
    gap_mm = right.min() - left.max()
    top_mm = np.quantile(points_mm[:, 1], 0.02)
    shift_mm = [(hand.fixed_jaw * gap_mm - right.min() - left.max()) / 2, -hand.width_mm / 2 - top_mm]
    fit_mm = np.array([*shift_mm, hand.reach_mm / 2 - np.quantile(points_mm[:, 2], 0.98), gap_mm])
    trials_mm = np.vstack([np.zeros(4), _NUDGE_MM * np.eye(4)])
    for gate_mm in _GATES_MM:
        misses_mm, *nudged_mm = _off_tips_mm(points_mm, fit_mm + trials_mm, hand)
        on_tips = points_mm[:, 2] + fit_mm[2] > -hand.reach_mm * 0.9
        own = on_tips & (np.abs(misses_mm) < gate_mm)
        slopes = (np.array(nudged_mm) - misses_mm)[:, own] / _NUDGE_MM
        fit_mm -= np.linalg.solve(slopes @ slopes.T + np.eye(4), slopes @ misses_mm[own])
        if not hand.round and own.any():  # a flat face does not show how far along it a reading is
            fit_mm[2] = hand.reach_mm - grid.spacing_mm / 2 - np.quantile(points_mm[own, 2], 0.99)
    fits = own.sum() >= max(4 * _LEAST_ON_PAD, _LEAST_ON_MODEL * on_tips.sum())
    return fit_mm[:3] if fits and np.linalg.norm(fit_mm[:3]) < _MOST_SHIFT_MM else None


def sight_of(
    centre_mm: Floats,
    diameter_mm: float,
    fruit_a: float,
    fruits: Sequence[pb.Fruit],
    grid: DepthGrid,
    hand: PlacedHand,
) -> seen.Sight.ValueType:
    """Of the fruit that hung there. The hand must be clear of the plants, whose leaves would fill it."""
    shares = _shares_between_pads(diameter_mm, fruit_a, grid, hand) if hand.mounted else None
    if shares and shares.filled > _FULL and shares.like_fruit > _LIKE_FRUIT * shares.filled:
        return seen.SIGHT_IN_FINGERS
    places_mm = [
        each.centre_mm[:] for each in fruits if each.centre_mm and each.maturity == pb.MATURITY_MATURE
    ]
    apart_mm = np.linalg.norm(np.reshape(places_mm, (-1, 3)) - centre_mm, axis=1)
    if apart_mm.min(initial=np.inf) < _SAME_PLACE * diameter_mm:
        return seen.SIGHT_ON_PLANT
    if not shares or _EMPTY < shares.filled <= _FULL:
        return seen.SIGHT_UNSPECIFIED
    if shares.filled > _FULL:  # by a leaf, which may hide the fruit
        return seen.SIGHT_NOT_IN_FINGERS
    aside_mm = np.hypot(*(grid.rays * centre_mm[2] - centre_mm[:2, None, None]))
    z_mm = grid.points_mm[2, aside_mm < _MIDDLE * diameter_mm]
    behind = np.count_nonzero(z_mm > centre_mm[2] + diameter_mm)
    return seen.SIGHT_GONE if behind > len(z_mm) / 2 else seen.SIGHT_NOT_IN_FINGERS


def _shares_between_pads(
    diameter_mm: float, fruit_a: float, grid: DepthGrid, hand: PlacedHand
) -> Shares | None:
    """None if the camera has no depth on the fingers either."""
    points_mm, near = _near_fingers_mm(grid, hand, diameter_mm / 2)
    if len(points_mm) < 4 * _LEAST_ON_PAD:
        return None
    points_mm[:, 0] -= hand.fixed_jaw * diameter_mm / 2
    between = np.abs(points_mm[:, 0]) < _MIDDLE * diameter_mm
    between &= np.linalg.norm(points_mm, axis=1) < 0.8 * diameter_mm
    like_fruit = to_lab(grid.rgb[near][between])[:, 1] > min(0, fruit_a) - _GREENER
    cell_mm = grid.spacing_mm * hand.pads_distance_mm / grid.distance_mm
    cell_share = cell_mm**2 / (2 * _MIDDLE * diameter_mm**2)
    return Shares(cell_share * len(like_fruit), cell_share * np.count_nonzero(like_fruit))


def _near_fingers_mm(
    grid: DepthGrid, hand: PlacedHand, margin_mm: float = 0.6 * _MOST_SHIFT_MM
) -> tuple[Floats, Mask]:
    """Point by point, in the hand's frame; and where in the grid they are."""
    near = grid.points_mm[2] < hand.pads_distance_mm + hand.reach_mm + 2 * margin_mm
    points_mm = hand.place_mm(grid.at_mm(near).T.astype(float))
    half_mm = np.array([hand.span_mm + hand.thickness_mm, hand.width_mm / 2, hand.reach_mm]) + margin_mm
    inside = (np.abs(points_mm) < half_mm).all(axis=1)
    near[near] = inside
    return points_mm[inside], near


def _either_side(x_mm: Floats) -> tuple[Floats, Floats]:
    """Of the widest gap between them that has many on both sides."""
    x_mm = np.sort(x_mm)
    ends = len(x_mm) // 5
    split = ends + 1 + np.diff(x_mm[ends : len(x_mm) - ends], append=0).argmax() if ends else 0
    return x_mm[:split], x_mm[split:]


def _off_tips_mm(points_mm: Floats, fits_mm: Floats, hand: PlacedHand) -> Floats:
    """For each shift and gap, how far each point is outside the nearer fingertip."""
    x, y, z = np.moveaxis(points_mm + fits_mm[:, None, :3], -1, 0)
    half_gaps_mm = fits_mm[:, 3:] / 2
    outwards_mm = np.abs(x - hand.fixed_jaw * half_gaps_mm) - half_gaps_mm
    across_mm = np.abs(outwards_mm - hand.thickness_mm / 2) - hand.thickness_mm / 2
    if hand.round:
        return np.asarray(np.maximum(across_mm, np.hypot(y, z - hand.disc_mm) - hand.width_mm / 2))
    return np.asarray(np.maximum(across_mm, np.abs(y) - hand.width_mm / 2))
