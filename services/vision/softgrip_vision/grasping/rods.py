"""Finds canes, vines and posts of any colour, from the few places where leaves and fruit do not hide them.

Each line of the grid that crosses one meets a short run of depth that stands before both its sides. A leaf
gives such runs too, but they differ in width, and the camera sees past its ends.
"""

import math

import numpy as np

from softgrip_vision.frames.boxes import Floats
from softgrip_vision.grasping.grid import DepthGrid, Mask, filled_mm
from softgrip_vision.grasping.shapes import Shape
from softgrip_vision.grasping.vectors import cross, square_to, unit

_WIDTHS_MM = (5.5, 32.0)  # thinner stems bend
_STANDS_OUT_MM = 6.0
_SEEN_MM = 24.0  # of its length, at the least
_UNBROKEN_MM = 110.0  # likewise, where it is seen or may be hidden
_PAST_EDGE_MM = 60.0  # how far it is taken to go on outside the picture
_ASIDE_MM = 1.6  # by which a run may be off its line
_DEEPER_MM = 4.0
_WIDER_MM = 2.2
_THROUGH_MM = 10.0  # a reading so far behind its line shows that it is not there
_MOST_SLOPE = 1.1  # from square to the grid's lines
_LINES = 300
_MOST_RUNS = 1200
_MOST_RODS = 4  # in each direction


def find_rods(grid: DepthGrid, unexplained: Mask, furthest_mm: float) -> list[Shape]:
    filled = filled_mm(grid.points_mm[2], furthest_mm + 2 * _STANDS_OUT_MM)
    upright = _rods_across_rows(grid, filled, grid.points_mm[2], unexplained, grid.rays)
    return upright + _rods_across_rows(
        grid, filled.T, grid.points_mm[2].T, unexplained.T, grid.rays.swapaxes(1, 2)
    )


def _rods_across_rows(
    grid: DepthGrid, filled: np.ndarray, z_mm: np.ndarray, unexplained: Mask, rays: np.ndarray
) -> list[Shape]:
    runs = _runs(filled, unexplained, grid.spacing_mm / grid.distance_mm)
    runs[2] = np.fmax(
        runs[2], z_mm[runs[0].astype(int), runs[1].astype(int)]
    )  # filling takes the nearest noise
    stride = 1 + runs.shape[1] // _MOST_RUNS
    runs = runs[:, ::stride]
    least = max(4, _SEEN_MM / grid.spacing_mm / stride)
    if runs.shape[1] < least:
        return []
    runs = runs.astype(np.float32)
    rows = runs[0]
    # Each line goes through two runs that are not far apart, and gives a column, a depth and a width.
    rng = np.random.default_rng(0)
    firsts = rng.integers(len(rows), size=_LINES)
    rises = rows - rows[firsts, None]
    alike = (np.abs(runs[1] - runs[1, firsts, None]) < _MOST_SLOPE * np.abs(rises)) & (np.abs(rises) > 3)
    alike &= np.abs(runs[2] - runs[2, firsts, None]) < _DEEPER_MM + grid.spacing_mm * np.abs(rises) / 2
    alike &= np.abs(runs[3] - runs[3, firsts, None]) < _WIDER_MM
    seconds = (alike * rng.random(alike.shape, np.float32)).argmax(axis=1)
    firsts, seconds = firsts[alike.any(axis=1)], seconds[alike.any(axis=1)]
    slopes = (runs[1:, seconds] - runs[1:, firsts]) / (rows[seconds] - rows[firsts])
    rises = rows - rows[firsts, None]
    on_line = np.abs(runs[3] - runs[3, firsts, None]) < max(_WIDER_MM, grid.spacing_mm)
    for each, slope, within in zip(
        runs[1:3], slopes, (max(1, _ASIDE_MM / grid.spacing_mm), _DEEPER_MM), strict=False
    ):
        on_line &= np.abs(each[firsts, None] + slope[:, None] * rises - each) < within

    rods: list[Shape] = []
    while len(rods) < _MOST_RODS and on_line.sum(axis=1).max(initial=0) >= least:
        own = on_line[on_line.sum(axis=1).argmax()].copy()
        if rod := _rod(runs[:, own].astype(float), z_mm, rays, grid.spacing_mm, stride):
            rods.append(rod)
        on_line = on_line[(on_line & own).sum(axis=1) < on_line.sum(axis=1) / 2]
    return rods


def _runs(z_mm: np.ndarray, unexplained: Mask, cell_rad: float) -> Floats:
    """The row, the middle column, the depth and the width in millimetres of each."""
    steps_mm = np.diff(z_mm, axis=1)
    rows, columns = np.nonzero(np.abs(steps_mm) > _STANDS_OUT_MM)
    nearer = steps_mm[rows, columns] < 0
    starts = np.flatnonzero(nearer[:-1] & ~nearer[1:] & (rows[:-1] == rows[1:]))
    rows = rows[starts]
    middles = (columns[starts] + 1 + columns[starts + 1]) / 2
    depths_mm = z_mm[rows, middles.astype(int)]
    widths_mm = (columns[starts + 1] - columns[starts]) * cell_rad * depths_mm
    kept = unexplained[rows, middles.astype(int)] & (widths_mm > _WIDTHS_MM[0]) & (widths_mm < _WIDTHS_MM[1])
    return np.array([rows, middles, depths_mm, widths_mm])[:, kept]


def _rod(runs: Floats, z_mm: np.ndarray, rays: np.ndarray, spacing_mm: float, stride: int) -> Shape | None:
    """As far as the camera does not see through the line of those runs, which are one in `stride`."""
    height, width = z_mm.shape
    slopes, starts = np.polyfit(runs[0], runs[1:3].T, 1)
    rows = np.arange(height)
    columns, depths_mm = starts[:, None] + slopes[:, None] * rows
    inside = (columns >= 0) & (columns <= width - 1)
    columns = np.rint(columns.clip(0, width - 1)).astype(int)
    through = inside & (z_mm[rows, columns] > depths_mm + _THROUGH_MM)
    breaks = np.flatnonzero(np.convolve(through, np.ones(5), "same") >= 3)
    middle = np.median(runs[0])
    first = breaks[breaks < middle].max(initial=rows[inside][0])
    last = breaks[breaks > middle].min(initial=rows[inside][-1])
    seen = np.count_nonzero((runs[0] >= first) & (runs[0] <= last))
    # One that is seen to end is more likely to be a leaf, and needs more to show for it.
    least_mm = _SEEN_MM * (1 + (first in breaks) + (last in breaks))
    if (last - first) * spacing_mm < _UNBROKEN_MM or seen * stride * spacing_mm < least_mm:
        return None
    ends_mm = [np.append(rays[:, row, columns[row]], 1) * depths_mm[row] for row in (first, last)]
    axis = unit(ends_mm[1] - ends_mm[0])
    top_mm, bottom_mm = (
        end_mm + sign * _PAST_EDGE_MM * axis * (row not in breaks)
        for end_mm, sign, row in zip(ends_mm, (-1, 1), (first, last), strict=True)
    )
    diameter_mm = float(runs[3].mean()) / math.hypot(1, slopes[0]) + spacing_mm
    away = square_to(axis, unit(top_mm + bottom_mm))
    centre_mm = (top_mm + bottom_mm) / 2 + 0.45 * diameter_mm * away
    size_mm = np.array([diameter_mm, diameter_mm, math.dist(top_mm, bottom_mm)])
    return Shape(np.array([cross(away, axis), away, axis]), centre_mm, size_mm, round=True)
