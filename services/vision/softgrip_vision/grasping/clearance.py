"""How far the room that a hand sweeps stays from what is around a fruit.

Places are given from the fruit's centre. Inside that room a distance is negative, by how far the place would
have to move to be clear.
"""

from collections.abc import Iterable
from typing import NamedTuple, Self

import cv2
import numpy as np
from numpy.typing import NDArray

from softgrip_vision.frames.boxes import Floats
from softgrip_vision.grasping.grid import Points
from softgrip_vision.grasping.robot import PlacedHand

Lengths = NDArray[np.float32]

NOTHING_NEAR_MM = 1000.0
_CLOSED = 0.42  # of the fruit's width: how near its middle a pad comes
_IN_FRONT = 0.35  # of its width: the radius that must be clear for it to come out


class Poses(NamedTuple):
    """Ways to hold one fruit."""

    axes: NDArray[np.float32]  # closing, across and approach; then pose; then x, y, z
    widths_mm: Lengths  # of the fruit along each closing axis
    openings_mm: Lengths
    tips_mm: Lengths  # past the fruit's centre
    shifts_mm: Lengths | None = None  # how far the hand has taken the fruit: pose; then x, y, z

    def take(self, chosen: NDArray[np.intp]) -> Self:
        return type(self)(self.axes[:, chosen], *(each[chosen] for each in self[1:4]))

    def placed_mm(self, places_mm: Points) -> Lengths:
        """Along each axis of the hand, from the fruit's centre: axis, pose, place."""
        own_mm = self.axes @ places_mm[:3]
        if self.shifts_mm is not None:
            own_mm -= (self.axes * self.shifts_mm).sum(axis=2, keepdims=True)
        return own_mm


def from_fingers_mm(places_mm: Points, poses: Poses, hand: PlacedHand) -> Lengths:
    """Pose by place: to the fingers' way in and their closing, and to the room in front of the fruit."""
    x, y, z = poses.placed_mm(places_mm)
    if not x.size:
        return np.asarray(x)
    widths_mm = poses.widths_mm[:, None]
    # What hangs straight behind the fruit is between the fingertips, and is not touched.
    to_front = _signed(_length(x, y) - _IN_FRONT * widths_mm, z)
    x = np.abs(x)
    aside = np.maximum(x - (poses.openings_mm[:, None] / 2 + hand.thickness_mm), _CLOSED * widths_mm - x)
    z -= poses.tips_mm[:, None]
    half_mm = np.float32(hand.width_mm / 2)
    to_side = (
        _length(y, np.maximum(z + half_mm, 0)) - half_mm if hand.round else _signed(np.abs(y) - half_mm, z)
    )
    return np.minimum(_signed(aside, to_side), to_front)


def from_bodies_mm(places_mm: Points, poses: Poses, hand: PlacedHand, way_in_mm: float) -> Lengths:
    """Pose by place: to the way in of the palm and the camera."""
    x, y, z = poses.placed_mm(places_mm)
    if not x.size:
        return np.asarray(x)
    x += hand.fixed_jaw * poses.openings_mm[:, None] / 2
    z += hand.reach_mm - poses.tips_mm[:, None]
    hindmost_mm = z.min()
    least_mm: Lengths = np.full_like(x, NOTHING_NEAR_MM)
    for low_mm, high_mm in hand.bodies_mm:
        # Unless the camera's place on the hand is known, what is further in front may be the hand itself.
        back_mm = low_mm[2] - way_in_mm if hand.mounted else -way_in_mm
        if back_mm < high_mm[2] and hindmost_mm < high_mm[2] + way_in_mm / 2:
            swept_mm = np.array([[*low_mm[:2], back_mm], high_mm])
            least_mm = np.minimum(least_mm, from_box_mm((x, y, z), swept_mm))
    return least_mm


def from_box_mm(places_mm: Iterable[Lengths], bounds_mm: Floats) -> Lengths:
    """`places_mm` are x, y and z, each in rows."""
    x, y, z = places_mm
    (x0, y0, z0), (x1, y1, z1) = bounds_mm.tolist()
    return _signed(
        _signed(np.maximum(x0 - x, x - x1), np.maximum(y0 - y, y - y1)), np.maximum(z0 - z, z - z1)
    )


def near_mm(places_mm: Points, poses: Poses, radius_mm: float, span_mm: tuple[float, float]) -> Points:
    """Those within `radius_mm` of one of the approaches, in that span of it. A fourth row is their radii."""
    if not places_mm.size:
        return places_mm
    approaches = np.array(list(set(map(tuple, poses.axes[2].tolist()))), np.float32)
    margins_mm = places_mm[3] if len(places_mm) > 3 else 0
    if poses.shifts_mm is not None:
        margins_mm = margins_mm + np.linalg.norm(poses.shifts_mm, axis=1).max()
    along_mm = approaches @ places_mm[:3]
    aside_mm2 = np.einsum("ap,ap->p", places_mm[:3], places_mm[:3]) - along_mm**2
    beside = (along_mm > span_mm[0] - margins_mm) & (along_mm < span_mm[1] + margins_mm)
    return places_mm.compress((beside & (aside_mm2 < (radius_mm + margins_mm) ** 2)).any(axis=0), axis=1)


def _length(first_mm: Lengths, second_mm: Lengths) -> Lengths:
    """OpenCV is twice as quick here, but takes nothing empty."""
    return np.asarray(cv2.magnitude(first_mm, second_mm)) if first_mm.size else first_mm


def _signed(first_mm: Lengths, second_mm: Lengths) -> Lengths:
    """The distance to where two regions at right angles overlap, from the distance to each."""
    beyond_both = np.minimum(first_mm, second_mm) > 0
    return np.where(beyond_both, _length(first_mm, second_mm), np.maximum(first_mm, second_mm))
