"""Leaves and twigs, painted flat."""

import cv2
import numpy as np
from numpy.typing import NDArray

Pixels = NDArray[np.float32]


def mottle(rng: np.random.Generator, shape: tuple[int, ...], cells: int) -> Pixels:
    """Smooth noise of about unit variance, `cells` blotches across."""
    coarse = rng.standard_normal((cells, cells), dtype=np.float32)
    return np.asarray(cv2.resize(coarse, (shape[1], shape[0]), interpolation=cv2.INTER_CUBIC))


def leaf_colour(rng: np.random.Generator) -> NDArray[np.float64]:
    """From new yellow growth, through deep green, to leaves that mirror the sky."""
    young, deep, sky = np.array([[150, 185, 70], [45, 100, 50], [120, 165, 165]])
    colour: NDArray[np.float64] = rng.dirichlet([0.6, 1.0, 0.4]) @ [young, deep, sky]
    return colour * rng.uniform(0.3, 1.35)


def paint_leaf(
    rng: np.random.Generator, rgb: Pixels, centre_px: NDArray[np.float64], length_px: float
) -> NDArray[np.int32]:
    """Paint one leaf and return its outline."""
    angle = rng.uniform(0, 2 * np.pi)
    axes = length_px * np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])
    along = np.linspace(-0.5, 0.5, 17)
    across = rng.uniform(0.12, 0.32) * (1 - 4 * along**2) ** rng.uniform(0.6, 1.0)
    rib = rng.uniform(-0.3, 0.3) * along**2
    midrib, left, right = (
        (np.column_stack([along, rib + side * across]) @ axes + centre_px).astype(np.int32)
        for side in (0, 1, -1)
    )
    colour = leaf_colour(rng)
    for edge in (left, right):
        half = np.vstack([edge, midrib[::-1]])
        cv2.fillPoly(rgb, [half], (colour * rng.uniform(0.75, 1.2)).tolist())
    veins = [np.array([midrib[i], edge[i + 2]]) for i in range(2, 13, 3) for edge in (left, right)]
    cv2.polylines(rgb, [midrib, *veins], False, (colour * rng.uniform(1.1, 1.4)).tolist())
    return np.vstack([left, right[::-1]])


def paint_bush(rng: np.random.Generator, width_px: int, height_px: int, leaf_px: float) -> Pixels:
    """Layers of foliage, each more blurred than the one before it."""
    rgb = np.empty((height_px, width_px, 3), np.float32)
    rgb[:] = [(18, 26, 16), (60, 50, 40), (200, 210, 215)][rng.choice(3, p=[0.7, 0.2, 0.1])]
    corner = np.array([width_px, height_px])
    for scale, cover in ((0.5, 0.9), (0.8, 0.6), (1.1, 0.3)):
        for _ in range(min(250, int(4 * cover * width_px * height_px / (scale * leaf_px) ** 2))):
            paint_leaf(rng, rgb, rng.random(2) * corner, scale * leaf_px * rng.uniform(0.6, 1.3))
        for _ in range(3):
            twig = rng.random(2) * corner + np.cumsum(rng.normal(0, leaf_px, (4, 2)), axis=0)
            bark = np.array([120, rng.uniform(55, 115), 55]) * rng.uniform(0.3, 1.3)
            width = max(1, int(leaf_px * scale * rng.uniform(0.02, 0.06)))
            cv2.polylines(rgb, [twig.astype(np.int32)], False, bark.tolist(), width)
        rgb *= np.exp(0.18 * mottle(rng, rgb.shape, int(rng.integers(5, 30))))[..., None]
        cv2.GaussianBlur(rgb, (0, 0), rng.uniform(0.6, 2.2), dst=rgb)
    return rgb
