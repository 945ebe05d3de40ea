"""What a depth image and the other fruit put around one fruit."""

import math
from collections.abc import Sequence

import numpy as np

from softgrip.v1 import vision_pb2 as pb
from softgrip_vision.boxes import Floats
from softgrip_vision.depth import Depth
from softgrip_vision.lens import Lens

_STEPS = np.linspace(-1, 1, 44)
_STEPS = _STEPS * (0.6 + 0.4 * _STEPS**2)  # closer together near the fruit
_CROSS = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])
_SKIN, _SKIN_MM = 1.12, 0.8  # depth this near a fruit's outline is the fruit's own


class Patch:
    """The picture around one fruit, where the lens is as good as linear."""

    def __init__(self, fruit: pb.Fruit, lens: Lens) -> None:
        self._fruit, self.centre_mm = fruit, np.array(fruit.centre_mm)
        self.sight = unit(self.centre_mm)
        self._middle_px = np.array([fruit.outline.centre_x_px, fruit.outline.centre_y_px])
        rays = lens.directions(self._middle_px + fruit.outline.major_px * _CROSS)
        self._ray, self._per_px = rays[0], (rays[1:3] - rays[3:]) / (2 * fruit.outline.major_px)
        (a, b), (c, d) = self._per_px.tolist()
        self._to_px = np.array([[d, -b], [-c, a]]) / (a * d - b * c)
        self.mm_per_px = fruit.centre_mm[2] * math.sqrt(abs(a * d - b * c))

    def pixels(self, offsets_mm: Floats) -> Floats:
        """Where points appear that are given from the fruit's centre."""
        points_mm = self.centre_mm + offsets_mm
        rays = points_mm[..., :2] / np.maximum(points_mm[..., 2:], 1)
        return np.asarray((rays - self._ray) @ self._to_px + self._middle_px)

    def direction(self, along_px: Sequence[float]) -> Floats:
        """The unit vector, square to the line of sight, that appears as `along_px`."""
        return square_to(self.sight, np.array([*(np.array(along_px) @ self._per_px), 0]))

    def points_mm(self, depth_mm: Depth, radius_mm: float, behind_mm: float) -> Floats:
        """All but the fruit itself that depth shows within that radius, from the fruit's centre."""
        (height, width), outline = depth_mm.shape, self._fruit.outline
        columns, rows = np.floor(self._middle_px[:, None] + _STEPS * (radius_mm / self.mm_per_px)).astype(int)
        columns, rows = columns[(columns >= 0) & (columns < width)], rows[(rows >= 0) & (rows < height)]
        grid_mm = depth_mm[rows[:, None], columns]
        down, across = np.nonzero(grid_mm < self.centre_mm[2] + behind_mm)
        offsets_px = np.column_stack([columns[across], rows[down]]) + (0.5 - self._middle_px)
        points_mm = np.ones((len(down), 3))
        points_mm[:, :2] = self._ray + offsets_px @ self._per_px
        points_mm = points_mm * grid_mm[down, across, None] - self.centre_mm
        # Its own points are its skin, and the false ones that a depth camera trails behind every edge.
        cos, sin = math.cos(turn := math.radians(outline.angle_deg)), math.sin(turn)
        radii_px = _SKIN / 2 * np.array([outline.major_px, outline.minor_px]) + _SKIN_MM / self.mm_per_px
        x, y = (offsets_px @ (np.array([[cos, -sin], [sin, cos]]) / radii_px)).T
        in_front = points_mm @ self.sight < -skin_radius_mm(self._fruit) - _SKIN_MM
        return np.asarray(points_mm[(x**2 + y**2 > 1) | in_front])


def balls_of(fruits: Sequence[pb.Fruit]) -> Floats:
    """Each fruit's x, y, z and the radius that it fills on its unseen side too; NaN if it has no place."""
    rows = [
        (
            *fruit.centre_mm,
            (fruit.size.diameter_mm + min(fruit.size.diameter_mm, fruit.size.thickness_mm)) / 4,
        )
        if fruit.centre_mm
        else (math.nan,) * 4
        for fruit in fruits
    ]
    return np.array(rows).reshape(-1, 4)


def skin_radius_mm(fruit: pb.Fruit) -> float:
    return _SKIN * max(fruit.size.diameter_mm, fruit.size.thickness_mm) / 2 + _SKIN_MM


def unit(vector: Floats) -> Floats:
    return vector / math.hypot(*vector.tolist())


def square_to(axis: Floats, vector: Floats) -> Floats:
    return unit(vector - (vector @ axis) * axis)


def cross(first: Floats, second: Floats) -> Floats:
    """numpy's own is thirty times slower for one pair."""
    (a, b, c), (x, y, z) = first.tolist(), second.tolist()
    return np.array([b * z - c * y, c * x - a * z, a * y - b * x])
