"""How far the room that two fingers sweep stays from what is around a fruit."""

from typing import NamedTuple

import numpy as np

from softgrip.v1 import vision_pb2 as pb
from softgrip_vision.boxes import Floats

_STRAY_POINTS = 2  # a depth camera invents a few; a twig gives many


class Poses(NamedTuple):
    """Ways to hold one fruit."""

    axes: Floats  # closing, across and approach; then pose; then x, y, z
    widths_mm: Floats  # of the fruit along each closing axis
    openings_mm: Floats


def distances_mm(places_mm: Floats, poses: Poses, fingers: pb.Fingers, travel_mm: float) -> Floats:
    """Pose by place: to the fingers' way in and their closing, and to the room in front of the fruit."""
    x, y, z = poses.axes.astype(np.float32) @ places_mm.T.astype(np.float32)
    x = np.abs(x)
    outside = np.maximum(0, x - (poses.openings_mm[:, None] / 2 + fingers.thickness_mm).astype(np.float32))
    beside, behind = np.maximum(0, np.abs(y) - fingers.width_mm / 2), np.maximum(0, -travel_mm - z)
    between = np.maximum(0, (0.35 * poses.widths_mm[:, None]).astype(np.float32) - x)
    # What hangs straight behind the fruit is between the fingertips, and is not touched.
    beyond = np.minimum(between**2 + np.maximum(0, z - fingers.reach_mm) ** 2, np.maximum(0, z) ** 2)
    return np.asarray(np.sqrt(outside**2 + beside**2 + behind**2 + beyond))


def clearances_mm(to_balls_mm: Floats, to_points_mm: Floats) -> Floats:
    """For each pose; a metre with nothing near."""
    clear_mm: Floats = to_balls_mm.min(axis=1, initial=1000)
    if to_points_mm.shape[1] <= _STRAY_POINTS:
        return clear_mm
    return np.minimum(clear_mm, np.partition(to_points_mm, _STRAY_POINTS, axis=1)[:, _STRAY_POINTS])
