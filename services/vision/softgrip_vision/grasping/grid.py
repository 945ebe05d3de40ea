"""A frame's depth as an even grid of points, lined up with its colours and without its false readings."""

import functools
import math

import cv2
import numpy as np
from numpy.typing import NDArray

from softgrip_vision.frames.depth import Depth
from softgrip_vision.frames.images import Rgb
from softgrip_vision.frames.lens import Lens

Points = NDArray[np.float32]  # x, y, z; then point
Mask = NDArray[np.bool_]

BLOCK = np.ones((3, 3), np.uint8)
_SPACING_MM = 1.2
_MOST_POINTS = 250_000
_MOST_SHIFT_RAD = math.radians(0.6)  # between a depth image and the colour image that it was aligned to
_CLEARLY_BETTER = 1.03
_BACKGROUND = 1.25  # times the fruit's distance
_EDGE = 0.03  # likewise
_ONE_SURFACE = 0.015  # likewise, between two neighbours


class DepthGrid:
    """Owns the points. A hole is NaN."""

    def __init__(self, rgb: Rgb, depth_mm: Depth, lens: Lens, distance_mm: float) -> None:
        """`distance_mm` is that of the fruit."""
        mm_per_px = distance_mm / lens.focal_px
        step = max(round(_SPACING_MM / mm_per_px), math.ceil(math.sqrt(depth_mm.size / _MOST_POINTS)))
        self.step = min(step, min(depth_mm.shape))
        self.spacing_mm = self.step * mm_per_px
        self.distance_mm = distance_mm
        self.rgb = rgb[:: self.step].take(np.arange(0, rgb.shape[1], self.step), axis=1)
        most = math.ceil(_MOST_SHIFT_RAD * lens.focal_px / self.step)
        shift = _shift(self.rgb, depth_mm[:: self.step, :: self.step], distance_mm, most)
        self.depth_mm: Depth = np.roll(depth_mm, np.rint(self.step * shift).astype(int), (0, 1))
        z_mm = self.depth_mm[:: self.step, :: self.step].copy()
        # A depth camera trails single false readings behind every edge.
        z_mm[like_neighbours(z_mm) < 2] = np.nan
        self.rays, self.pixels = _rays_and_pixels(lens, z_mm.shape, self.step)
        self.points_mm: Points = np.concatenate([self.rays * z_mm, z_mm[None]])

    def at_mm(self, mask: Mask) -> Points:
        """Several times quicker than indexing with it."""
        return self.points_mm.reshape(3, -1).compress(mask.ravel(), axis=1)

    def cells(self, length_mm: float) -> int:
        """The odd number of them that is nearest to that length, at the fruit's distance."""
        return 2 * int(length_mm / self.spacing_mm / 2) + 1


def like_neighbours(z_mm: Depth) -> NDArray[np.uint8]:
    """For each point, how many of the eight around it lie on its own surface."""
    height, width = z_mm.shape
    padded_mm = cv2.copyMakeBorder(z_mm, 1, 1, 1, 1, cv2.BORDER_CONSTANT, value=[math.nan])
    within_mm = _ONE_SURFACE * z_mm
    counts = np.zeros(z_mm.shape, np.uint8)
    for row, column in np.ndindex(3, 3):
        if (row, column) != (1, 1):
            counts += np.abs(padded_mm[row : row + height, column : column + width] - z_mm) < within_mm
    return counts


def filled_mm(z_mm: Depth, furthest_mm: float) -> Depth:
    """Small holes take the depth around them, and large ones are as far as anything can be."""
    return np.asarray(cv2.morphologyEx(np.fmin(z_mm, np.float32(furthest_mm)), cv2.MORPH_OPEN, BLOCK))


def _shift(rgb: Rgb, z_mm: Depth, distance_mm: float, most: int) -> NDArray[np.float64]:
    """Down and right, in cells: what best puts the depth's edges on the colour's."""
    if min(z_mm.shape) <= 2 * most:
        return np.zeros(2)
    steps_mm = cv2.morphologyEx(filled_mm(z_mm, _BACKGROUND * distance_mm), cv2.MORPH_GRADIENT, BLOCK)
    edges = (steps_mm > _EDGE * distance_mm)[most:-most, most:-most].astype(np.float32)
    changes = cv2.cvtColor(cv2.morphologyEx(rgb, cv2.MORPH_GRADIENT, BLOCK), cv2.COLOR_RGB2GRAY)
    fits = cv2.matchTemplate(np.sqrt(changes, dtype=np.float32), edges, cv2.TM_CCORR)
    if not fits.max() > _CLEARLY_BETTER * fits[most, most]:
        return np.zeros(2)
    weights = np.maximum(0, fits - fits.max() / _CLEARLY_BETTER)
    return np.asarray((np.indices(fits.shape) * weights).sum(axis=(1, 2)) / weights.sum() - most)


@functools.lru_cache(maxsize=16)
def _rays_and_pixels(lens: Lens, shape: tuple[int, int], step: int) -> tuple[Points, Points]:
    """Of every `step`th pixel. Kept, because a lens with distortion is slow to give them."""
    pixels = np.indices(shape)[::-1] * step + 0.5
    rays = np.moveaxis(lens.directions(np.dstack(list(pixels))), -1, 0)
    return rays.astype(np.float32, order="C"), pixels.astype(np.float32)
