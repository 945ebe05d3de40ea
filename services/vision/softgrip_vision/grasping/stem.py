"""Where a fruit's stem is in space, from the detector's point on it, or else from depth alone."""

import math
from typing import NamedTuple

import numpy as np

from softgrip.crops import Crop
from softgrip.v1 import vision_pb2 as pb
from softgrip_vision.frames.boxes import Floats
from softgrip_vision.frames.depth import Depth
from softgrip_vision.grasping.surroundings import Patch, Surroundings
from softgrip_vision.grasping.vectors import square_to, unit

_RADIUS_MM = 2.5  # around a point on a stem, in which its depth is sought
_READINGS = 4  # the least that show a stem
_ABOVE_MM = (8, 12, 16)  # the fruit's top: the slices in which depth is searched for one, past the sepals
_SLICE_MM = 5
_ASIDE_MM = 7  # from the fruit's axis, likewise
_DEPTH_COUNTS = 0.55  # towards that distance
_BESIDE_MM = 12  # from a round fruit's skin, where its stem is sought
_PLAIN_VIEW = 0.75  # the share of a fruit that must be seen to trust its axis
_ALIKE = math.cos(math.radians(50))
_THIN_SHARE = 0.7  # of the readings beside a stem that must be its own, or it is a leaf
# Standard deviations, by judgement: with the stem's own depth, and where only the picture shows it.
_READ_SD_MM = 1.5
_READ_SD_DEG = 15.0
_UNREAD_SD = 0.25  # of the fruit's diameter
_ON_AXIS_SD = 0.09  # likewise, of a cut where no stem is seen
_UNREAD_SD_DEG = 30.0


class Cut(NamedTuple):
    point_mm: Floats
    sd_mm: float


class Stem(NamedTuple):
    direction: Floats  # towards the plant
    sd_deg: float
    cut: Cut | None = None  # only if the stem itself was seen


def top_mm(fruit: pb.Fruit, crop: Crop) -> float:
    """From the middle of its widest section to its stem. A tapered fruit is widest near the top."""
    return fruit.size.thickness_mm / 2 * (1 - 0.8 * crop.taper)


def way_up(fruit: pb.Fruit, facing: Floats) -> Floats:
    """Of a long fruit. Depth shows so little of how it leans to the robot that it is taken not to."""
    return square_to(facing, -np.array(fruit.axis[:]))


def stem_of(
    patch: Patch, depth_mm: Depth, crop: Crop, robot_sd_mm: float, facing: Floats, usual_up: Floats | None
) -> Stem | None:
    """Depth is asked first, because a detector's point says little of how far off it is."""
    fruit = patch.fruit
    upwards = way_up(fruit, facing) if fruit.axis else np.zeros(3)
    # A fruit that seems to hang unlike the rest has more often been misjudged.
    odd = bool(fruit.axis) and usual_up is not None and upwards @ usual_up < _ALIKE
    if odd and usual_up is not None:
        upwards = square_to(facing, usual_up)
    if fruit.axis and "cut" in crop.detach:
        for above_mm in _ABOVE_MM:
            point_mm = _thin_thing(patch, depth_mm, upwards, top_mm(fruit, crop) + above_mm)
            if point_mm is not None:
                cut = Cut(point_mm, math.hypot(_READ_SD_MM, robot_sd_mm))
                _note_in_picture(patch, top_mm(fruit, crop) * upwards, point_mm - patch.centre_mm)
                return Stem(unit(point_mm - patch.centre_mm), _READ_SD_DEG, cut)
    if fruit.axis:
        stem = Stem(upwards, (2 if odd else 1) * _UNREAD_SD_DEG)
        return with_cut_on_axis(stem, patch, crop, robot_sd_mm) if fruit.cut_px else stem
    if fruit.cut_px:
        return _detected(patch, depth_mm, robot_sd_mm)
    if fruit.stem_box_px:
        to_stem_px = np.reshape(fruit.stem_box_px, (2, 2)).mean(axis=0) - patch.middle_px
        return Stem(patch.direction(to_stem_px), _UNREAD_SD_DEG) if to_stem_px.any() else None
    return None


def stem_beside(patch: Patch, around: Surroundings, approach: Floats) -> Stem | None:
    """The side of a round fruit on which depth shows its sepals and its stem, square to the approach."""
    radius_mm = patch.fruit.size.diameter_mm / 2
    points_mm = around.leaves_mm(patch, radius_mm + _BESIDE_MM).astype(float)
    near_mm = points_mm[:, np.linalg.norm(points_mm, axis=0) < radius_mm + _BESIDE_MM]
    return (
        Stem(square_to(approach, near_mm.mean(axis=1)), _UNREAD_SD_DEG)
        if near_mm.size > 3 * _READINGS
        else None
    )


def _note_in_picture(patch: Patch, foot_mm: Floats, cut_mm: Floats) -> None:
    """In place of any that the detector gave."""
    foot_px, cut_px = patch.pixels(np.array([foot_mm, cut_mm]))
    fruit = patch.fruit
    fruit.stem_px[:] = foot_px.tolist()
    fruit.cut_px[:] = cut_px.tolist()
    fruit.cut_sd_px = _READ_SD_MM / patch.mm_per_px
    fruit.stem_direction_px[:] = unit(cut_px - foot_px).tolist()


def with_cut_on_axis(stem: Stem, patch: Patch, crop: Crop, robot_sd_mm: float) -> Stem:
    """Where its stem should be, if the fruit is seen well enough to say."""
    fruit = patch.fruit
    if not fruit.axis or fruit.visible_share < _PLAIN_VIEW:
        return stem
    point_mm = patch.centre_mm + (top_mm(fruit, crop) + _ABOVE_MM[0]) * stem.direction
    return stem._replace(cut=Cut(point_mm, math.hypot(_ON_AXIS_SD * fruit.size.diameter_mm, robot_sd_mm)))


def _detected(patch: Patch, depth_mm: Depth, robot_sd_mm: float) -> Stem:
    """A stem is thin, so depth often misses it. It is then taken to be level with its fruit."""
    fruit = patch.fruit
    diameter_mm = fruit.size.diameter_mm
    foot_z_mm = patch.centre_mm[2]
    readings_mm = _points_mm(patch, depth_mm, np.array(fruit.cut_px[:]), _RADIUS_MM)[:, 2]
    readings_mm = readings_mm[np.abs(readings_mm - foot_z_mm) < 0.6 * diameter_mm]
    read = len(readings_mm) >= _READINGS
    point_mm = patch.points_mm(np.array(fruit.cut_px[:]), np.median(readings_mm) if read else foot_z_mm)
    depth_sd_mm = _READ_SD_MM if read else _UNREAD_SD * diameter_mm
    sd_mm = math.hypot(fruit.cut_sd_px * patch.mm_per_px, depth_sd_mm, robot_sd_mm)
    # The picture gives its direction, and the line from the fruit to the cut how it leans out of that.
    lean = unit(point_mm - patch.centre_mm) @ patch.sight
    direction = math.sqrt(1 - lean**2) * patch.direction(fruit.stem_direction_px) + lean * patch.sight
    return Stem(direction, _READ_SD_DEG if read else _UNREAD_SD_DEG, Cut(point_mm, sd_mm))


def _thin_thing(patch: Patch, depth_mm: Depth, upwards: Floats, height_mm: float) -> Floats | None:
    """The middle of one thin line that crosses a slice above the fruit, near its axis."""
    middle_mm = height_mm * upwards
    offsets_mm = (
        _points_mm(patch, depth_mm, patch.pixels(middle_mm), _ASIDE_MM + 3 * _RADIUS_MM) - patch.centre_mm
    )
    along_mm = offsets_mm @ upwards
    aside_mm = offsets_mm - along_mm[:, None] * upwards
    # The picture shows how a fruit leans sideways, and not how it leans away.
    deeper_mm = aside_mm @ patch.sight
    from_axis_mm = np.linalg.norm(aside_mm - (1 - _DEPTH_COUNTS) * deeper_mm[:, None] * patch.sight, axis=1)
    in_slice = np.abs(along_mm - height_mm) < _SLICE_MM / 2
    near = np.flatnonzero(in_slice & (from_axis_mm < _ASIDE_MM))
    if len(near) < _READINGS:
        return None
    seed_mm = np.median(aside_mm[near[np.argsort(from_axis_mm[near])[: 4 * _READINGS]]], axis=0)
    apart_mm = np.linalg.norm(aside_mm - seed_mm, axis=1)
    own = in_slice & (apart_mm < 1.5 * _RADIUS_MM)
    beside = in_slice & (apart_mm < 3 * _RADIUS_MM)
    if own.sum() < max(_READINGS, _THIN_SHARE * beside.sum()) or np.ptp(along_mm[own]) < _SLICE_MM / 2:
        return None
    return np.asarray(patch.centre_mm + np.median(offsets_mm[own], axis=0))


def _points_mm(patch: Patch, depth_mm: Depth, at_px: Floats, radius_mm: float) -> Floats:
    """Every reading in a square of the picture, in the camera's frame."""
    radius_px = max(2, radius_mm / patch.mm_per_px)
    left, top = np.maximum(0, at_px - radius_px).astype(int)
    right, bottom = np.maximum(0, at_px + radius_px + 1).astype(int)
    window_mm = depth_mm[top:bottom, left:right]
    rows, columns = np.nonzero(np.isfinite(window_mm))
    return patch.points_mm(np.column_stack([columns + left, rows + top]) + 0.5, window_mm[rows, columns])
