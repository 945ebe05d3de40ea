"""Sums on one vector, where NumPy's general functions are many times slower."""

import math

import numpy as np

from softgrip import poses
from softgrip.v1 import vision_pb2 as pb
from softgrip_vision.frames.boxes import Floats


def unit(vector: Floats) -> Floats:
    return vector / math.hypot(*vector.tolist())


def square_to(axis: Floats, vector: Floats) -> Floats:
    """The unit vector nearest to `vector` that is square to `axis`; any one, if they are in line."""
    rest = vector - (vector @ axis) * axis
    if rest @ rest < 1e-12:
        rest = cross(axis, np.eye(3)[np.abs(axis).argmin()])
    return unit(rest)


def cross(first: Floats, second: Floats) -> Floats:
    return np.array(poses.cross(first.tolist(), second.tolist()))


def angles_rad(axes: Floats, from_axes: Floats) -> Floats:
    """Of the turn to each of many poses, whose axes are by axis and then by pose, from one whose are rows."""
    return np.asarray(np.arccos(((np.einsum("apx,ax->p", axes, from_axes) - 1) / 2).clip(-1, 1)))


def rotation(axis: Floats, angle: float) -> Floats:
    x, y, z = (axis * math.sin(angle / 2)).tolist()
    return transform_of(pb.Pose(position_mm=(0, 0, 0), orientation_xyzw=(x, y, z, math.cos(angle / 2))))[0]


def transform_of(pose: pb.Pose) -> tuple[Floats, Floats]:
    """The rotation and the origin that take a point from the pose's own frame to the one it is given in."""
    return np.array(poses.matrix_of(pose))[:3, :3], np.array(pose.position_mm)
