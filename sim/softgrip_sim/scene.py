"""Ray-traced frames of tilted, oblate berries on a bush, with depth and the true sizes."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.typing import NDArray

from softgrip_sim.foliage import Pixels, mottle, paint_bush, paint_leaf

Vector = NDArray[np.float64]

# For each maturity class, sRGB skins that are mixed at random.
_SKINS = np.array(
    [
        [(150, 185, 95), (195, 210, 150), (130, 160, 115), (220, 205, 185)],
        [(210, 135, 160), (160, 65, 95), (175, 125, 165), (125, 70, 115)],
        [(85, 110, 165), (35, 40, 70), (125, 145, 190), (55, 60, 100)],
    ]
)


@dataclass(frozen=True)
class Berry:
    centre_mm: Vector  # camera frame: x right, y down, z forward
    axis: Vector  # unit vector from stem to calyx
    diameter_mm: float
    thickness_mm: float
    maturity: int  # 0 immature, 1 semi-mature, 2 mature


@dataclass(frozen=True)
class Scene:
    rgb: NDArray[np.uint8]
    depth_mm: Pixels  # exact, along the optical axis
    focal_px: float  # the principal point is the middle of the frame
    berries: Sequence[Berry]
    boxes_px: Vector  # x0, y0, x1, y1 of each whole berry, hidden parts included
    visible_share: Vector


def random_berry(
    rng: np.random.Generator, centre_mm: Vector, maturity: int, diameter_mm: float = 0, shape_ratio: float = 0
) -> Berry:
    axis = rng.normal(size=3)
    diameter_mm = diameter_mm or rng.uniform(13, 22)
    thickness_mm = diameter_mm * (shape_ratio or rng.uniform(0.6, 0.85))
    return Berry(centre_mm, axis / np.linalg.norm(axis), diameter_mm, thickness_mm, maturity)


def random_scene(
    rng: np.random.Generator,
    *,
    distance_mm: tuple[float, float] = (110, 170),
    clusters: int = 5,
    per_cluster: int = 3,
    leaves: int = 2,
    size_px: tuple[int, int] = (640, 480),
    focal_px: float = 600,
) -> Scene:
    """Clusters of berries that touch but never interpenetrate."""
    berries: list[Berry] = []
    for _ in range(clusters):
        z_mm = rng.uniform(*distance_mm)
        place = np.append(rng.uniform(-0.4, 0.4, 2) * size_px / focal_px, 1) * z_mm
        for _ in range(rng.integers(1, per_cluster + 1)):
            centre_mm = place + rng.normal(0, [11, 11, 5])
            centre_mm[2] = np.clip(centre_mm[2], *distance_mm)
            new = random_berry(rng, centre_mm, int(rng.integers(3)))
            if all(
                2 * np.linalg.norm(centre_mm - old.centre_mm) > new.diameter_mm + old.diameter_mm
                for old in berries
            ):
                berries.append(new)
    return render(rng, berries, leaves=leaves, size_px=size_px, focal_px=focal_px)


def render(
    rng: np.random.Generator,
    berries: Sequence[Berry],
    *,
    leaves: int = 0,
    size_px: tuple[int, int] = (640, 480),
    focal_px: float = 600,
) -> Scene:
    """Draw `berries`, and `leaves` leaves that each hide part of one."""
    z_mm = [berry.centre_mm[2] for berry in berries] or [150.0]
    rgb = paint_bush(rng, *size_px, leaf_px=45 * focal_px / float(np.mean(z_mm)))
    depth_mm = (max(z_mm) + 70 + 12 * mottle(rng, rgb.shape, 8)).astype(np.float32)
    owner = np.full(depth_mm.shape, -1, np.int32)
    light = np.append(rng.normal([0, -0.5], 0.5), -1)
    light /= np.linalg.norm(light)
    boxes_px, areas_px = np.zeros((len(berries), 4)), np.ones(len(berries))
    for i in np.argsort(z_mm[: len(berries)])[::-1]:
        boxes_px[i] = _bounding_box(berries[i], focal_px, size_px)
        rows, columns = _trace(rng, berries[i], boxes_px[i], light, focal_px, rgb, depth_mm)
        owner[rows, columns] = i
        areas_px[i] = max(len(rows), 1)
    for i in rng.permutation(len(berries))[:leaves]:
        width_px = boxes_px[i, 2] - boxes_px[i, 0]
        angle = rng.uniform(0, 2 * np.pi)
        offset_px = 0.85 * width_px * np.array([np.cos(angle), np.sin(angle)])
        centre_px = boxes_px[i].reshape(2, 2).mean(axis=0) + offset_px
        outline = paint_leaf(rng, rgb, centre_px, 1.9 * width_px)
        cv2.fillPoly(depth_mm, [outline], [min(z_mm) - 15])
        cv2.fillPoly(owner, [outline], [-1])
    cv2.GaussianBlur(rgb, (0, 0), 0.6, dst=rgb)
    rgb += 2 * rng.standard_normal(rgb.shape, dtype=np.float32)
    visible = np.bincount(owner[owner >= 0], minlength=len(berries)) / areas_px
    return Scene(rgb.clip(0, 255).astype(np.uint8), depth_mm, focal_px, berries, boxes_px, visible)


def sensed_depth(
    rng: np.random.Generator, scene: Scene, noise_mm: float = 0.5, hole_share: float = 0.1
) -> Pixels:
    """Depth as a close-range stereo camera gives it: noisy, with 0 in patches and along edges."""
    shape = scene.depth_mm.shape
    noise = 0.9 * rng.standard_normal(shape) + 0.45 * mottle(rng, shape, shape[1] // 5)
    patches = mottle(rng, shape, shape[1] // 8)
    step_mm = cv2.morphologyEx(scene.depth_mm, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8))
    holes = (patches < np.quantile(patches, hole_share)) | ((step_mm > 5) & (rng.random(shape) < 0.5))
    return np.where(holes, 0, scene.depth_mm + noise_mm * noise).astype(np.float32)


def _spread(berry: Berry) -> Vector:
    """S such that the skin is the points x with x' inv(S) x = 1 about the centre."""
    a, c = berry.diameter_mm / 2, berry.thickness_mm / 2
    return a**2 * np.eye(3) + (c**2 - a**2) * np.outer(berry.axis, berry.axis)


def _bounding_box(berry: Berry, focal_px: float, size_px: tuple[int, int]) -> Vector:
    """From the outline's dual conic; in pixel edges, so that pixel 0 spans 0 to 1."""
    dual = _spread(berry) - np.outer(berry.centre_mm, berry.centre_mm)
    middle = dual[:2, 2] / dual[2, 2]
    half = np.sqrt(middle**2 - np.diag(dual)[:2] / dual[2, 2])
    return np.asarray(np.concatenate([middle - half, middle + half]) * focal_px + np.tile(size_px, 2) / 2)


def _trace(
    rng: np.random.Generator,
    berry: Berry,
    box_px: Vector,
    light: Vector,
    focal_px: float,
    rgb: Pixels,
    depth_mm: Pixels,
) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Paint one berry into `rgb` and `depth_mm`, and return the pixels that it covers."""
    height, width = depth_mm.shape
    x0, y0, x1, y1 = np.clip(np.add(box_px, [0, 0, 1, 1]), 0, [width, height] * 2).astype(int)
    rows, columns = np.mgrid[y0:y1, x0:x1]
    if not rows.size:
        return rows.ravel(), columns.ravel()
    rays = np.stack([columns + 0.5 - width / 2, rows + 0.5 - height / 2, 0 * rows + focal_px], -1)
    rays /= focal_px
    form, centre = np.linalg.inv(_spread(berry)), berry.centre_mm
    a, b = ((rays @ form) * rays).sum(-1), rays @ form @ centre
    discriminant = b**2 - a * (centre @ form @ centre - 1)
    hit = discriminant > 0
    z_mm = (b[hit] - np.sqrt(discriminant[hit])) / a[hit]
    normals = (rays[hit] * z_mm[:, None] - centre) @ form
    normals /= np.linalg.norm(normals, axis=1, keepdims=True)
    bloom = 0.7 * mottle(rng, hit.shape, 5) + 0.4 * mottle(rng, hit.shape, 24)
    rgb[rows[hit], columns[hit]] = _shade(rng, berry, normals, light, bloom[hit])
    depth_mm[rows[hit], columns[hit]] = z_mm
    return rows[hit], columns[hit]


def _shade(rng: np.random.Generator, berry: Berry, normals: Vector, light: Vector, bloom: Pixels) -> Vector:
    skin = rng.dirichlet([0.5] * 4) @ _SKINS[berry.maturity]
    colour = skin + rng.uniform(2, 13) * bloom[:, None]
    if berry.maturity == 1:  # the stem end turns last
        pale = np.clip(-(normals @ berry.axis) - rng.uniform(0, 1), 0, 1)[:, None]
        colour += pale * (_SKINS[0, 1] - colour)
    sideways = np.cross(berry.axis, light)
    around = np.arctan2(normals @ sideways, normals @ np.cross(berry.axis, sideways))
    calyx = np.arccos(np.clip(normals @ berry.axis, -1, 1)) / rng.uniform(0.17, 0.3)
    calyx /= 1 + 0.15 * np.cos(5 * around)
    colour *= np.interp(calyx, [0, 0.3, 0.8, 1, 1.25], [0.6, 0.25, 0.35, 1.15, 1])[:, None]
    ambient = rng.uniform(0.3, 0.7)
    colour *= (ambient + (1.1 - ambient) * np.clip(normals @ light, 0, 1))[:, None]
    halfway = light - [0, 0, 1]
    glare = np.clip(normals @ halfway / np.linalg.norm(halfway), 0, 1) ** rng.uniform(15, 120)
    lit: Vector = colour * rng.uniform(0.7, 1.1) + rng.uniform(0, 80) * glare[:, None]
    return lit
