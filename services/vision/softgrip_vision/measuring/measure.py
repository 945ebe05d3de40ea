"""From detections to fruit: outline, colour and size."""

import math

import cv2
import numpy as np
from numpy.typing import NDArray

from softgrip.crops import Crop
from softgrip.formats.frames import MATURITIES
from softgrip.v1 import vision_pb2 as pb
from softgrip_vision.colour.light import NEUTRAL, light_of
from softgrip_vision.colour.ripeness import Skins, judge_skins
from softgrip_vision.detecting.detector import Detector
from softgrip_vision.detecting.stems import describe_stem
from softgrip_vision.frames.boxes import Floats, Sightings
from softgrip_vision.frames.images import Rgb, sample
from softgrip_vision.frames.lens import Lens
from softgrip_vision.frames.scale import NO_DEPTH, NO_SCALE, Scale
from softgrip_vision.measuring import ellipses, shape
from softgrip_vision.measuring.ellipses import Ellipses
from softgrip_vision.measuring.measure_long import measure_long
from softgrip_vision.measuring.outline import fit_outlines

_RIM = ellipses.circle(16)
_COLOUR_POINTS = ellipses.sunflower(240)
_DEPTH_POINTS = [ellipses.sunflower(count) for count in (250, 500, 1200)]
_PX_A_POINT = 8  # a smaller fruit has too few pixels to need the larger sets
_FRUIT_AT_ONCE = 64  # bounds the memory
# Relative standard deviations, by judgement. benchmarks/measure.py reports how often they hold.
_SHAPE_SD = 0.02  # real fruit is not quite a spheroid
_HIDDEN_SD = 0.15  # for a fruit that is wholly hidden
_EDGE_SD_PX = 3.0  # from real apples, whose edges are far less clean than rendered ones
_MAX_EDGE_SD = 0.06


def find_fruit(rgb: Rgb, detector: Detector, crop: Crop) -> list[pb.Fruit]:
    found = detector.detect(rgb)
    fruits = measure(rgb, found, detector.decoding.recoloured(crop), NO_SCALE, light_of(rgb, found))
    if head := detector.head_for(crop):
        head.judge(rgb, [fruit for fruit in fruits if fruit.maturity == pb.MATURITY_MATURE])
    return fruits


def measure(rgb: Rgb, found: Sightings, crop: Crop, scale: Scale, light: Floats = NEUTRAL) -> list[pb.Fruit]:
    """`light` is taken out before ripeness is judged."""
    fruits = [
        pb.Fruit(box_px=box_px, score=score, maturity=MATURITIES[maturity], damage=damage)
        for box_px, maturity, score, damage in zip(
            found.boxes_px.tolist(), found.maturity, found.scores, found.damage, strict=True
        )
    ]
    for i in np.flatnonzero(np.isfinite(found.stems_px[:, 0])):
        describe_stem(fruits[i], found.stems_px[i])
    if crop.is_long:
        skins = [measure_long(fruit, rgb, found, i, crop, scale) for i, fruit in enumerate(fruits)]
    else:
        batches = (fruits[start : start + _FRUIT_AT_ONCE] for start in range(0, len(fruits), _FRUIT_AT_ONCE))
        skins = [skin for batch in batches for skin in _measure_round(batch, rgb, crop, scale)]
    if fruits:
        judge_skins(fruits, Skins.seen(rgb, found, skins), light, crop)
    return fruits


def _measure_round(fruits: list[pb.Fruit], rgb: Rgb, crop: Crop, scale: Scale) -> list[Rgb]:
    """Fills in each outline and size, and gives the pixels of each skin."""
    outlines = fit_outlines(rgb, np.array([fruit.box_px for fruit in fruits]), scale.depth_mm)
    points_px = outlines.ellipses.at(_COLOUR_POINTS)
    visible = outlines.uncovered(_COLOUR_POINTS) & _in_frame(points_px, rgb)
    pixels = sample(rgb, points_px)
    inner = np.linalg.norm(_COLOUR_POINTS, axis=1) < 0.85
    skins = inner & visible
    skins[~skins.any(axis=1)] = inner
    shares = visible.mean(axis=1)
    edge_sd = np.minimum(_MAX_EDGE_SD, _EDGE_SD_PX / (2 * outlines.ellipses.radii[:, 0]))
    doubts = outlines.relative_sd**2 + edge_sd**2 + _SHAPE_SD**2 + (_HIDDEN_SD * (1 - shares)) ** 2
    for fruit, outline, share in zip(fruits, _describe(outlines.ellipses), shares.tolist(), strict=True):
        fruit.outline.CopyFrom(outline)
        fruit.visible_share = share
    _size(fruits, outlines.ellipses, np.sqrt(doubts), crop, scale)
    return [each[skin] for each, skin in zip(pixels, skins, strict=True)]


def _size(fruits: list[pb.Fruit], outlines: Ellipses, outline_sd: Floats, crop: Crop, scale: Scale) -> None:
    relative_sd = np.hypot(outline_sd, scale.relative_sd)
    if scale.mm_per_px:
        _note_sizes(fruits, shape.from_axes(crop, 2 * outlines.radii * scale.mm_per_px, relative_sd))
    elif scale.lens and scale.distance_mm:
        cones = ellipses.through(scale.lens.directions(outlines.at(_RIM)))
        _note_sizes(fruits, shape.at_distance(crop, cones, scale.distance_mm, relative_sd))
    elif scale.lens and scale.depth_mm is not None:
        _fit_depth(fruits, outlines, outline_sd, crop, scale.lens, scale.depth_mm)
    for fruit in fruits:
        if not fruit.HasField("size"):
            fruit.reason, fruit.detail = scale.unknown or NO_DEPTH


def _fit_depth(
    fruits: list[pb.Fruit],
    outlines: Ellipses,
    outline_sd: Floats,
    crop: Crop,
    lens: Lens,
    depth_mm: NDArray[np.float32],
) -> None:
    area_px = np.pi * outlines.radii.prod(axis=1)
    classes = np.digitize(area_px / _PX_A_POINT, [len(points) for points in _DEPTH_POINTS[:-1]])
    for size_class in np.unique(classes):
        some = np.flatnonzero(classes == size_class)
        outline = Ellipses(outlines.centre[some], outlines.axes[some])
        points_px = np.floor(outline.at(_DEPTH_POINTS[size_class])) + 0.5
        z_mm = sample(depth_mm, points_px, cv2.INTER_NEAREST).astype(float)
        z_mm[~_in_frame(points_px, depth_mm)] = np.nan
        cones = ellipses.through(lens.directions(outline.at(_RIM)))
        rays = lens.directions(points_px)
        shapes, shares = shape.from_depth(crop, cones, rays, z_mm, area_px[some], outline_sd[some])
        _note_sizes([fruits[i] for i in some], shapes)
        for i, share in zip(some, shares.tolist(), strict=True):
            if fruits[i].HasField("size"):
                fruits[i].visible_share = min(fruits[i].visible_share, share)


def _note_sizes(fruits: list[pb.Fruit], shapes: shape.Shapes) -> None:
    centres_mm = [[]] * len(fruits) if shapes.centre_mm is None else shapes.centre_mm.tolist()
    for fruit, figures, centre_mm in zip(fruits, np.transpose(shapes[:4]).tolist(), centres_mm, strict=True):
        if math.isfinite(sum(figures)):
            size = fruit.size
            size.diameter_mm, size.thickness_mm, size.diameter_sd_mm, size.thickness_sd_mm = figures
            fruit.centre_mm.extend(centre_mm)


def _in_frame(points_px: Floats, image: NDArray[np.generic]) -> NDArray[np.bool_]:
    x = points_px[..., 0]
    y = points_px[..., 1]
    return np.asarray((x >= 0) & (x <= image.shape[1]) & (y >= 0) & (y <= image.shape[0]))


def _describe(outlines: Ellipses) -> list[pb.Ellipse]:
    angles_deg = np.degrees(np.arctan2(outlines.axes[:, 0, 1], outlines.axes[:, 0, 0])) % 180
    return [
        pb.Ellipse(centre_x_px=x, centre_y_px=y, major_px=major, minor_px=minor, angle_deg=angle_deg)
        for x, y, major, minor, angle_deg in np.column_stack(
            [outlines.centre, 2 * outlines.radii, angles_deg]
        ).tolist()
    ]
