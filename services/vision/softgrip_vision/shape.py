"""From outlines and distances to sizes in millimetres.

A fruit is an oblate spheroid. From any side its outline's long axis is the diameter, but the short
axis is only an upper bound on thickness. The rest of the shape is in the depth.
"""

from typing import NamedTuple

import numpy as np

from softgrip.crops import Crop
from softgrip_vision import ellipses
from softgrip_vision.boxes import Floats
from softgrip_vision.ellipses import Ellipses

MIN_DEPTH_SHARE = 0.12  # of the points on a fruit
_SAME_ERROR_PX = 16  # a depth camera's errors are alike over about this many pixels


class Shape(NamedTuple):
    diameter_mm: float
    thickness_mm: float
    diameter_sd_mm: float
    thickness_sd_mm: float
    centre_mm: Floats | None


def from_axes(
    crop: Crop, major_mm: float, minor_mm: float, relative_sd: float, centre_mm: Floats | None = None
) -> Shape:
    """Without depth, thickness comes from the crop's shape ratio."""
    thickness_mm = min(crop.shape_ratio * major_mm, minor_mm)
    thickness_sd_mm = np.hypot(crop.shape_ratio_sd * major_mm, relative_sd * thickness_mm)
    return Shape(major_mm, thickness_mm, relative_sd * major_mm, thickness_sd_mm, centre_mm)


def at_distance(crop: Crop, outline: Ellipses, z_mm: float, relative_sd: float) -> Shape:
    """`outline` is on the plane z = 1, free of lens distortion."""
    axis, tangents = _cone(outline)
    centre_mm = axis * z_mm / axis[2]
    # The sight lines touch the fruit nearer than its centre, hence the sine.
    major_mm, minor_mm = 2 * np.linalg.norm(centre_mm) * tangents / np.hypot(1, tangents[0])
    return from_axes(crop, major_mm, minor_mm, relative_sd, centre_mm)


def from_depth(
    crop: Crop, outline: Ellipses, points: Floats, z_mm: Floats, area_px: float, relative_sd: float
) -> tuple[Shape, Floats] | None:
    """Fit the tilted shape. Also gives how far each point lies in front of it, in radii.

    For any ellipsoid inside the outline's cone, inverse depth at the image point p is exactly
    plane · p + bulge × sqrt(p' C p), with C the outline's conic: a linear fit of four numbers.
    """
    valid = np.isfinite(z_mm)
    if valid.mean() < MIN_DEPTH_SHARE:
        return None
    conic, radius = ellipses.conics(outline), float(outline.radii[0])
    offsets = points - outline.centre
    dome = np.sqrt(np.maximum(0, 1 - ((offsets @ np.linalg.inv(outline.axes)) ** 2).sum(axis=1)))
    design = np.column_stack([offsets / radius, np.ones_like(dome), dome])
    near_mm = float(np.median(z_mm[valid]))
    height = (near_mm / z_mm - 1) / radius  # towards the camera, in radii
    usable = valid & (dome > 0.35)  # depth is poor where the skin turns away
    if usable.mean() < MIN_DEPTH_SHARE:
        return None

    # The ratio's bulge, a prior that decides only when the depth is too coarse to say.
    bulge = min(1.0, crop.shape_ratio * radius / outline.radii[1])
    prior, precision = np.array([0, 0, -0.75 * bulge, bulge]), np.array([12, 12, 0.01, 30])
    fit, noise = prior, 0.3
    worth = min(1.0, area_px / _SAME_ERROR_PX / len(points))  # of one point, as independent evidence
    for _ in range(6):
        residual = np.where(usable, height - design @ fit, np.inf)
        weights = np.maximum(0, 1 - (residual / (4 * noise)) ** 2) ** 2
        if weights.mean() < MIN_DEPTH_SHARE / 2:
            return None
        weighted = design.T * (weights * worth / noise**2)
        covariance = np.linalg.inv(weighted @ design + np.diag(precision))
        fit = covariance @ (weighted @ np.nan_to_num(height) + precision * prior)
        scatter = 1.48 * np.median(np.abs(height - design @ fit)[weights > 0])
        noise = max(0.02, 0.5 * noise, float(scatter))
    if not 0.3 < fit[3] < 1.4:  # too flat or too pointed to be this fruit's skin
        fit, covariance = prior, np.diag(1 / precision)

    plane = np.append(fit[:2], 1 + radius * fit[2] - fit[:2] @ outline.centre) / near_mm
    form = np.outer(plane, plane) - (fit[3] * radius / near_mm) ** 2 * conic
    centre_mm = np.linalg.solve(form, plane)
    thickness_mm = 2 * np.sqrt((centre_mm @ plane - 1) / np.linalg.eigvalsh(form)[-1])
    # A depth camera's own scale is good to about 1 %.
    seen = at_distance(crop, outline, centre_mm[2], float(np.hypot(relative_sd, 0.01)))
    bulge_sd_mm = np.sqrt(covariance[3, 3]) * seen.diameter_mm
    shape = seen._replace(
        thickness_mm=min(thickness_mm, seen.diameter_mm),
        thickness_sd_mm=np.hypot(bulge_sd_mm, seen.diameter_sd_mm),
        centre_mm=centre_mm,
    )
    return shape, (height - design @ fit) - 3 * noise


def _cone(outline: Ellipses) -> tuple[Floats, Floats]:
    """The axis of the outline's cone of sight, and the tangents of its two half-angles.

    Off the optical axis a sphere's image is stretched; its cone is still round.
    """
    values, vectors = np.linalg.eigh(ellipses.conics(outline))
    return vectors[:, 2], np.sqrt(-values[2] / values[1::-1])
