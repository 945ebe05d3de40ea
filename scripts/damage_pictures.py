"""Pictures for the second look to learn from: tomatoes pasted into scenes, and their lesions onto berries."""

import cv2
import numpy as np

from softgrip_vision.soundness.features import MARGIN, SQUARE_PX, square_of
from softgrip_vision.training.lighting import saturate

FRUIT_PX = SQUARE_PX / MARGIN


def cutout(rgb):
    """The one fruit on a plain ground, with its outline as a fourth channel."""
    mask = outline(rgb)
    x, y, width, height = cv2.boundingRect(mask)
    return np.dstack([rgb, mask])[y : y + height, x : x + width]


def outline(rgb):
    """The hull of what differs from the ground in colour or, on pure white, in lightness, as mould does."""
    lab = cv2.cvtColor(cv2.blur(rgb, (3, 3)), cv2.COLOR_RGB2LAB).astype(float)
    ground = np.median(np.vstack([lab[0], lab[-1], lab[:, 0], lab[:, -1]]), axis=0)
    differs = np.linalg.norm((lab - ground)[..., 1:], axis=-1) > 18
    differs |= (lab[..., 0] < 240) & (ground[0] > 250)
    kernel = np.ones((5, 5), np.uint8)
    solid = cv2.morphologyEx(differs.astype(np.uint8), cv2.MORPH_OPEN, kernel)
    contours, _ = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    hull = cv2.convexHull(max(contours, key=cv2.contourArea))
    return cv2.erode(cv2.fillConvexPoly(np.zeros_like(solid), hull, [255]), kernel)


def scenery(rng, photo):
    rgb = photo.pixels()
    side_px = rng.uniform(0.08, 0.25) * min(rgb.shape[:2])
    corner_px = rng.uniform(side_px / 4, np.array(rgb.shape[1::-1]) - 1.25 * side_px)
    return square_of(rgb, np.concatenate([corner_px, corner_px + side_px]))


def pasted(rng, fruit, scene):
    """As the second look would see it: at any turn, from any distance, and in other light."""
    sides = rng.permutation([1, rng.uniform(0.75, 1)]) * rng.uniform(0.92, 1.08)
    size_px = (sides * FRUIT_PX).astype(int)
    turned = np.rot90(fruit, rng.integers(4))[:, :: rng.choice([1, -1])]
    layers = cv2.resize(turned, size_px, interpolation=cv2.INTER_AREA)
    cover = cv2.blur(layers[..., 3], (3, 3)) / 255
    square = overlaid(scene, layers[..., :3] * rng.uniform(0.8, 1.3), cover, rng.integers(-4, 5, 2))
    seen_px = min(SQUARE_PX, round(np.exp(rng.uniform(np.log(40), np.log(200)))))
    small = cv2.resize(square, (seen_px, seen_px), interpolation=cv2.INTER_AREA)
    square = cv2.resize(small, (SQUARE_PX, SQUARE_PX), interpolation=cv2.INTER_CUBIC)
    return in_other_light(rng, square)


def in_other_light(rng, square):
    saturation, exposure, warmth = np.exp(rng.normal(0, [0.15, 0.15, 0.13]))
    return cv2.transform(square, saturate(saturation) * exposure * [[warmth], [1], [1 / warmth]])


def lesion(fruit):
    """A cutout's largest dull patch, if it is large and compact, with its outline as a fourth channel."""
    lab = cv2.cvtColor(cv2.blur(fruit[..., :3], (3, 3)), cv2.COLOR_RGB2LAB).astype(float)
    chroma = np.linalg.norm(lab[..., 1:] - 128, axis=-1)
    inside = cv2.erode(fruit[..., 3], np.ones((7, 7)), borderValue=0) > 0
    dull = inside & (chroma < 0.55 * np.quantile(chroma[inside], 0.8))
    if not dull.any():
        return None
    _, patches, sizes, _ = cv2.connectedComponentsWithStats(dull.astype(np.uint8))
    largest = 1 + sizes[1:, cv2.CC_STAT_AREA].argmax()
    x, y, width, height, area_px = sizes[largest]
    if area_px < max(0.07 * inside.sum(), 0.4 * width * height):
        return None
    mask = np.uint8(255) * (patches == largest)
    return np.dstack([fruit[..., :3], mask])[y : y + height, x : x + width]


def skin_like(patch, square):
    """Sound skin in a lesion's outline. Grafts of it show that a seam is no sign of damage."""
    middle = slice(SQUARE_PX // 3, -SQUARE_PX // 3)
    return np.dstack([cv2.resize(square[middle, middle], patch.shape[1::-1]), patch[..., 3]])


def grafted(rng, patch, square):
    """The patch covers a tenth to a third of the fruit, in the fruit's own light."""
    turned = np.rot90(patch, rng.integers(4))
    zoom = rng.uniform(0.3, 0.6) * FRUIT_PX / np.sqrt(patch[..., 0].size)
    size_px = np.clip(zoom * np.array(turned.shape[1::-1]), 8, 70).astype(int)
    layers = cv2.resize(turned, size_px, interpolation=cv2.INTER_AREA)
    cover = cv2.blur(layers[..., 3], (5, 5), borderType=cv2.BORDER_CONSTANT) / 255 * rng.uniform(0.7, 1)
    middle = slice(SQUARE_PX // 4, -SQUARE_PX // 4)
    exposure = np.clip(square[middle, middle].max(axis=2).mean() / 180, 0.4, 1.2)
    return in_other_light(rng, overlaid(square, exposure * layers[..., :3], cover, rng.integers(-14, 15, 2)))


def overlaid(square, pixels, cover, off_centre_px):
    top, left = (SQUARE_PX - np.array(cover.shape)) // 2 + off_centre_px
    result = square.copy()
    behind = result[top : top + cover.shape[0], left : left + cover.shape[1]]
    behind[:] = behind + cover[..., None] * (pixels.clip(0, 255) - behind)
    return result
