"""What a depth image and the other fruit put around each fruit, and which of it is hard."""

import functools
import math
from collections.abc import Sequence

import cv2
import numpy as np
from numpy.typing import ArrayLike

from softgrip.v1 import vision_pb2 as pb
from softgrip_vision.frames.boxes import Floats
from softgrip_vision.frames.images import sample
from softgrip_vision.frames.lens import Lens
from softgrip_vision.grasping.grid import DepthGrid, Mask, Points
from softgrip_vision.grasping.hard_things import boxes_around, unlike_leaves
from softgrip_vision.grasping.robot import PlacedHand
from softgrip_vision.grasping.rods import find_rods
from softgrip_vision.grasping.shapes import Shape
from softgrip_vision.grasping.vectors import square_to, unit

_CROSS = np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])
_SKIN = 1.12  # with the next: depth this near a fruit's outline is the fruit's own
_SKIN_CELLS = 1.5
_FURTHEST_RADII = 1.8
_SAME_HUE = 0.2  # in shares of red, green and blue, summed
_HALF_TURN = np.linspace(0, np.pi, 12, endpoint=False)
_RINGS = np.multiply.outer(
    [0.2, -0.2, 0.75, -0.75], np.column_stack([np.cos(_HALF_TURN), np.sin(_HALF_TURN)])
)
_BULGE = 0.05  # of its diameter; a sphere has 0.16
_FLAT_SHARE = 0.7  # of the directions across it
_BEHIND_MM = 50.0  # past the furthest fruit's skin, nothing is touched
_AROUND_MM = 130.0  # nor any further from a fruit, by the palm or the camera
_KNOWN_MM = 7.0  # depth this near a known shape is that shape's
_COARSE_MM = 5.0  # between the points that the palm and the camera are checked against
_MOST_OBSTACLES = 64


class Patch:
    """The picture around one fruit, where the lens is as good as linear."""

    def __init__(self, fruit: pb.Fruit, rays: Floats) -> None:
        """`rays` go through the points of _CROSS."""
        outline = fruit.outline
        self.fruit = fruit
        self.centre_mm = np.array(fruit.centre_mm[:])
        self.sight = unit(self.centre_mm)
        self.middle_px = np.array([outline.centre_x_px, outline.centre_y_px])
        self._ray = rays[0]
        self._per_px = (rays[1:3] - rays[3:]) / (2 * outline.major_px)
        (a, b), (c, d) = self._per_px.tolist()
        self._to_px = np.array([[d, -b], [-c, a]]) / (a * d - b * c)
        self.mm_per_px = fruit.centre_mm[2] * math.sqrt(abs(a * d - b * c))

    def pixels(self, offsets_mm: Floats) -> Floats:
        """Where points appear that are given from the fruit's centre."""
        points_mm = self.centre_mm + offsets_mm
        rays = points_mm[..., :2] / np.maximum(points_mm[..., 2:], 1)
        return np.asarray((rays - self._ray) @ self._to_px + self.middle_px)

    def points_mm(self, at_px: Floats, z_mm: ArrayLike) -> Floats:
        """In the camera's frame."""
        rays = self._ray + (at_px - self.middle_px) @ self._per_px
        return np.asarray(np.insert(rays, 2, 1, axis=-1) * np.asarray(z_mm)[..., None])

    def direction(self, along_px: Sequence[float]) -> Floats:
        """The unit vector, square to the line of sight, that appears as `along_px`."""
        return square_to(self.sight, np.array([*(np.array(along_px) @ self._per_px), 0]))


def patches_of(fruits: Sequence[pb.Fruit], lens: Lens) -> list[Patch]:
    outlines = np.array([(o.centre_x_px, o.centre_y_px, o.major_px) for o in (f.outline for f in fruits)])
    rays = lens.directions(outlines[:, None, :2] + outlines[:, None, 2:] * _CROSS)
    return list(map(Patch, fruits, rays))


class Surroundings:
    """Owns a frame's obstacles: its fruit as balls, its leaves as points, and its hard things as both."""

    def __init__(
        self,
        fruits: Sequence[pb.Fruit],
        wanted: Sequence[Patch],
        grid: DepthGrid,
        hand: PlacedHand,
        fixtures: Sequence[Shape],
    ) -> None:
        self.fruits = fruits
        self.grid = grid
        self._balls_mm = np.array([_ball_mm(fruit) for fruit in fruits], np.float32).T
        furthest_mm = _BEHIND_MM + max(each.centre_mm[2] + each.fruit.size.diameter_mm for each in wanted)
        left = (grid.points_mm[2] < furthest_mm) & ~_skins(fruits, grid)
        if hand.mounted:
            left[left] = ~hand.is_own(grid.at_mm(left).T)
        # A known rod is sought too: it may be known from a picture's edge, and several millimetres off.
        self._known_rods = [shape for shape in fixtures if shape.round]
        self._take_out([shape for shape in fixtures if not shape.round], left)
        self._rods = find_rods(grid, left, furthest_mm)
        self._take_out([*self._known_rods, *self._rods], left)
        hard = unlike_leaves(grid, left)
        self._leaves = left & ~hard
        self._hard_points_mm = grid.at_mm(hard)
        centres_mm = np.array([each.centre_mm for each in wanted])
        shapes = [shape.balls_mm(centres_mm, _AROUND_MM) for shape in (*fixtures, *self._rods)]
        seen_mm = _one_in_each_cube(self._hard_points_mm, 2 * grid.spacing_mm)
        self._hard_mm = np.hstack([np.insert(seen_mm, 3, grid.spacing_mm, axis=0), *shapes])

    @property
    def obstacles(self) -> list[Shape]:
        """The hard things that the robot did not know of."""
        rods = [rod for rod in self._rods if not self._is_known(rod)]
        return [*rods, *boxes_around(self._hard_points_mm)][:_MOST_OBSTACLES]

    def balls_mm(self, patch: Patch, within_mm: float) -> tuple[list[int], Points]:
        """The fruit near this one: their numbers, and their centres from its own with their radii."""
        balls_mm = self._balls_mm - np.append(patch.centre_mm, 0)[:, None].astype(np.float32)
        apart_mm = np.sqrt((balls_mm[:3] ** 2).sum(axis=0))
        # A second box on the same fruit is no neighbour.
        near = (apart_mm < within_mm + balls_mm[3]) & (apart_mm > 0.3 * patch.fruit.size.diameter_mm)
        return np.flatnonzero(near).tolist(), balls_mm[:, near]

    def hard_mm(self, patch: Patch) -> Points:
        """Balls that cover the hard things, likewise."""
        balls_mm = self._hard_mm - np.append(patch.centre_mm, 0)[:, None].astype(np.float32)
        within_mm = _AROUND_MM + patch.fruit.size.diameter_mm
        return np.asarray(balls_mm.compress((balls_mm[:3] ** 2).sum(axis=0) < within_mm**2, axis=1))

    def leaves_mm(self, patch: Patch, radius_mm: float, every: int = 1) -> Points:
        """All else around its line of sight, from its centre. It takes one of `every` rows and columns."""
        x, y = (patch.middle_px / self.grid.step).tolist()
        cells = radius_mm / patch.mm_per_px / self.grid.step
        rows = slice(max(0, int(y - cells)), int(y + cells) + 2, every)
        columns = slice(max(0, int(x - cells)), int(x + cells) + 2, every)
        points_mm = self.grid.points_mm[:, rows, columns].reshape(3, -1)
        points_mm = points_mm.compress(self._leaves[rows, columns].ravel(), axis=1)
        return np.asarray(points_mm - patch.centre_mm[:, None].astype(np.float32))

    def is_flat(self, patch: Patch) -> bool:
        """Whether its depth is a leaf's: on a fruit, the middle is nearer than any two opposite sides."""
        outline = patch.fruit.outline
        at = (patch.middle_px + _RINGS * outline.minor_px / 2) / self.grid.step
        z_mm = sample(self.grid.points_mm[2], at, cv2.INTER_NEAREST)
        bulges_mm = (z_mm[2] + z_mm[3] - z_mm[0] - z_mm[1]) / 2
        bulges_mm = np.abs(bulges_mm[np.isfinite(bulges_mm)])
        flat = np.count_nonzero(bulges_mm < _BULGE * patch.fruit.size.diameter_mm)
        return len(bulges_mm) > 2 and bool(flat > _FLAT_SHARE * len(bulges_mm))

    @functools.cached_property
    def usual_way_up(self) -> Floats | None:
        """Towards the stems, if the long fruit hang alike."""
        axes = np.reshape([fruit.axis[:] for fruit in self.fruits if fruit.axis], (-1, 3))
        if len(axes) < 3 or np.linalg.norm(middle := np.median(axes, axis=0)) < 0.7:
            return None
        return -unit(middle)

    @functools.cached_property
    def coarse_leaves_mm(self) -> Points:
        """Those before the furthest fruit."""
        every = max(1, round(_COARSE_MM / self.grid.spacing_mm))
        points_mm = self.grid.points_mm[:, ::every, ::every]
        before = points_mm[2] < np.nanmax(self._balls_mm[2])
        return np.asarray(points_mm[:, self._leaves[::every, ::every] & before])

    def _is_known(self, rod: Shape) -> bool:
        centre_mm = rod.centre_mm[:, None].astype(np.float32)
        return any(known.holds(centre_mm, 0).all() for known in self._known_rods)

    def _take_out(self, shapes: Sequence[Shape], left: Mask) -> None:
        for shape in shapes:
            left[left] = ~shape.holds(self.grid.at_mm(left), _KNOWN_MM)


def _skins(fruits: Sequence[pb.Fruit], grid: DepthGrid) -> Mask:
    """The points that are some fruit's own. One with no place owns all within its outline."""
    owners = np.zeros(grid.points_mm.shape[1:], np.uint16)
    balls_mm: list[tuple[float, ...]] = [(0.0, 0.0, 0.0, math.inf)]
    for fruit in sorted(fruits, key=lambda each: -each.centre_mm[2] if each.centre_mm else 0):
        outline = fruit.outline
        centre = outline.centre_x_px / grid.step, outline.centre_y_px / grid.step
        sides = _SKIN * np.array([outline.major_px, outline.minor_px]) / grid.step + 2 * _SKIN_CELLS
        cv2.ellipse(owners, (centre, sides.tolist(), outline.angle_deg), [len(balls_mm)], cv2.FILLED)
        # A long fruit's centre is near its top.
        radius_mm = max(fruit.size.diameter_mm / 2, fruit.size.thickness_mm / 2, 0.7 * fruit.size.length_mm)
        radius_mm = _SKIN * radius_mm + _SKIN_CELLS * grid.spacing_mm
        balls_mm.append((*fruit.centre_mm, radius_mm) if fruit.centre_mm else balls_mm[0])
    inside = owners > 0
    numbers = owners[inside].astype(np.intp)
    own_mm = np.array(balls_mm, np.float32).T.take(numbers, axis=1)
    radii = np.sqrt(((grid.at_mm(inside) - own_mm[:3]) ** 2).sum(axis=0)) / own_mm[3]
    is_own = radii < 1
    # Further out, only its colour tells a badly read skin from a branch that it rests on.
    colours = grid.rgb.reshape(-1, 3).compress(inside.ravel(), axis=0).T.astype(np.float32, order="C")
    hues = colours / (colours.sum(axis=0) + 1)
    sums = np.array([np.bincount(numbers, each * is_own, len(balls_mm)) for each in hues])
    further = np.flatnonzero(~is_own & (radii < _FURTHEST_RADII))
    own_hues = (sums / (sums.sum(axis=0) + 1e-6)).take(numbers[further], axis=1)
    is_own[further] = np.abs(hues.take(further, axis=1) - own_hues).sum(axis=0) < _SAME_HUE
    inside[inside] = is_own
    return inside


def _one_in_each_cube(points_mm: Points, side_mm: float) -> Points:
    cubes = np.floor(points_mm / side_mm).astype(np.int64)
    keys = (cubes[2] << 40) + (cubes[1] << 20) + cubes[0]
    _, firsts = np.unique(keys, return_index=True)
    return np.asarray(points_mm.take(firsts, axis=1))


def _ball_mm(fruit: pb.Fruit) -> tuple[float, ...]:
    """Its x, y, z and the radius that it fills on its unseen side too; NaN if it has no place."""
    if not fruit.centre_mm:
        return (math.nan,) * 4
    size = fruit.size
    return *fruit.centre_mm, (size.diameter_mm + min(size.diameter_mm, size.thickness_mm)) / 4
