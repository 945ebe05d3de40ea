"""From detections to fruit: outline, colour and size."""

import math
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from softgrip.crops import Crop
from softgrip.errors import InputError, require_between
from softgrip.formats.frames import MATURITIES
from softgrip.outcomes import Refusal
from softgrip.v1 import vision_pb2 as pb
from softgrip.v1.common_pb2 import REASON_UNKNOWN_SCALE
from softgrip_vision import colour, ellipses, marker, shape
from softgrip_vision.boxes import Detections, Floats
from softgrip_vision.depth import depth_of
from softgrip_vision.ellipses import Ellipses
from softgrip_vision.images import Picture, Rgb, sample
from softgrip_vision.lens import Lens
from softgrip_vision.outline import fit_outlines

_RIM = ellipses.circle(16)
_COLOUR_POINTS, _DEPTH_POINTS = ellipses.sunflower(240), ellipses.sunflower(1200)
_FRUIT_AT_ONCE = 64  # bounds the memory
# Relative standard deviations, by judgement. benchmarks/measure.py reports how often they hold.
_SHAPE_SD = 0.02  # real fruit is not quite a spheroid
_HIDDEN_SD = 0.15  # for a fruit that is wholly hidden
_STATED_SCALE_SD = 0.03  # one figure cannot hold for fruit at every depth in a cluster


@dataclass(frozen=True)
class Scale:
    """At most one of the first four is set."""

    mm_per_px: float | None = None
    distance_mm: float | None = None
    depth_mm: NDArray[np.float32] | None = None
    unknown: Refusal | None = None
    lens: Lens | None = None
    relative_sd: float = _STATED_SCALE_SD


def scale_of(frame: pb.Frame, picture: Picture) -> Scale:
    lens = Lens(frame.camera, picture) if frame.HasField("camera") else None
    match frame.WhichOneof("scale"):
        case "mm_per_px":
            mm_per_px = require_between("mm per pixel", frame.mm_per_px, 0.001, 20)
            if lens:
                return Scale(distance_mm=mm_per_px * lens.focal_px, lens=lens)
            return Scale(mm_per_px=mm_per_px)
        case "marker_mm":
            side_mm = require_between("the marker's side in mm", frame.marker_mm, 2, 2000)
            found = marker.find_scale(picture.rgb, side_mm, lens)
            if isinstance(found, Refusal):
                return Scale(unknown=found)
            if lens:
                return Scale(distance_mm=found.mm_per_unit, lens=lens, relative_sd=found.relative_sd)
            return Scale(mm_per_px=found.mm_per_unit, relative_sd=found.relative_sd)
        case "distance_mm" | "depth" if lens is None:
            raise InputError("a distance or a depth image needs the camera's calibration too")
        case "distance_mm":
            distance_mm = require_between("the distance in mm", frame.distance_mm, 20, 20_000)
            return Scale(distance_mm=distance_mm, lens=lens)
        case "depth":
            return Scale(depth_mm=depth_of(frame.depth, picture), lens=lens)
    return Scale(unknown=Refusal(REASON_UNKNOWN_SCALE, "the frame came without a scale"))


def measure(rgb: Rgb, found: Detections, crop: Crop, scale: Scale) -> list[pb.Fruit]:
    return [
        fruit
        for start in range(0, len(found), _FRUIT_AT_ONCE)
        for fruit in _measure_some(rgb, found[start : start + _FRUIT_AT_ONCE], crop, scale)
    ]


def _measure_some(rgb: Rgb, found: Detections, crop: Crop, scale: Scale) -> list[pb.Fruit]:
    outlines = fit_outlines(rgb, found.boxes_px, scale.depth_mm)
    points_px = outlines.ellipses.at(_COLOUR_POINTS)
    visible = outlines.uncovered(_COLOUR_POINTS) & _in_frame(points_px, rgb)
    lab = colour.to_lab(sample(rgb, points_px))
    inner = np.linalg.norm(_COLOUR_POINTS, axis=1) < 0.85
    fruits = []
    for i, outline in enumerate(map(Ellipses, *outlines.ellipses)):
        skin = inner & visible[i]
        skin_lab = colour.without_glare(lab[i, skin if skin.any() else inner])
        mean_lab = skin_lab.mean(axis=0)
        fruit = pb.Fruit(
            box_px=found.boxes_px[i],
            score=found.scores[i],
            maturity=MATURITIES[found.maturity[i]],
            maturity_score=colour.maturity_score(skin_lab, crop.ripening_lab),
            lab=mean_lab,
            lch=colour.to_lch(mean_lab),
            outline=_describe(outline),
            visible_share=visible[i].mean(),
        )
        doubts = outlines.relative_sd[i], _SHAPE_SD, _HIDDEN_SD * (1 - fruit.visible_share)
        _size(fruit, outline, math.hypot(*doubts), crop, scale)
        fruits.append(fruit)
    return fruits


def _size(fruit: pb.Fruit, outline: Ellipses, outline_sd: float, crop: Crop, scale: Scale) -> None:
    relative_sd = math.hypot(outline_sd, scale.relative_sd)
    if scale.mm_per_px:
        major_mm, minor_mm = 2 * outline.radii * scale.mm_per_px
        sized = shape.from_axes(crop, major_mm, minor_mm, relative_sd)
    elif scale.lens and scale.distance_mm:
        cone = ellipses.through(scale.lens.directions(outline.at(_RIM)))
        sized = shape.at_distance(crop, cone, scale.distance_mm, relative_sd)
    elif (
        scale.lens
        and scale.depth_mm is not None
        and (fitted := _fit_depth(outline, outline_sd, crop, scale.lens, scale.depth_mm))
    ):
        sized, visible_share = fitted
        fruit.visible_share = min(fruit.visible_share, visible_share)
    else:
        no_depth = Refusal(REASON_UNKNOWN_SCALE, "the depth image has too few readings on this fruit")
        fruit.reason, fruit.detail = scale.unknown or no_depth
        return
    fruit.size.diameter_mm, fruit.size.thickness_mm = sized.diameter_mm, sized.thickness_mm
    fruit.size.diameter_sd_mm, fruit.size.thickness_sd_mm = (sized.diameter_sd_mm, sized.thickness_sd_mm)
    if sized.centre_mm is not None:
        fruit.centre_mm.extend(sized.centre_mm)


def _fit_depth(
    outline: Ellipses, outline_sd: float, crop: Crop, lens: Lens, depth_mm: NDArray[np.float32]
) -> tuple[shape.Shape, float] | None:
    """The shape, and the share of it that nothing stands in front of."""
    points_px = np.floor(outline.at(_DEPTH_POINTS)) + 0.5
    z_mm = sample(depth_mm, points_px[None], cv2.INTER_NEAREST)[0].astype(float)
    z_mm[~_in_frame(points_px, depth_mm)] = np.nan
    cone = ellipses.through(lens.directions(outline.at(_RIM)))
    area_px = float(np.pi * outline.radii.prod())
    fitted = shape.from_depth(crop, cone, lens.directions(points_px), z_mm, area_px, outline_sd)
    if fitted is None:
        return None
    sized, in_front = fitted
    return sized, float(np.mean(in_front[np.isfinite(in_front)] < 0.4))


def _in_frame(points_px: Floats, image: NDArray[np.generic]) -> NDArray[np.bool_]:
    return np.asarray(((points_px >= 0) & (points_px <= image.shape[1::-1])).all(axis=-1))


def _describe(outline: Ellipses) -> pb.Ellipse:
    (x, y), (major, minor), (dx, dy) = outline.centre, 2 * outline.radii, outline.axes[0]
    angle_deg = np.degrees(np.arctan2(dy, dx)) % 180
    return pb.Ellipse(centre_x_px=x, centre_y_px=y, major_px=major, minor_px=minor, angle_deg=angle_deg)
