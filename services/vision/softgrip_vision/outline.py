"""Fits each fruit's outline from its box. A box is not a size: it is loose, cut or turned.

Rays leave the box's middle, and each notes where the colour changes. Ellipses through the edges of
a few rays then compete for the support of all the others, so a leaf, a calyx or a neighbour costs
some rays but does not bend the fit. Lengths are in units of the box's half-width and half-height.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.typing import NDArray

from softgrip_vision import ellipses
from softgrip_vision.boxes import Floats
from softgrip_vision.ellipses import Ellipses
from softgrip_vision.images import Rgb, sample

_RAYS = ellipses.circle(48)
_RADII = np.linspace(0.2, 1.5, 53)
_STEP = _RADII[1] - _RADII[0]
_INSCRIBED = np.array([1.0, 0, 1, 0, 0])
_FAINT = 7.0  # a change of this many colour levels is half an edge
_MIN_SUPPORT = 0.3


def _samples_of_rays(count: int = 96) -> NDArray[np.int64]:
    """Five rays each, spread over an arc of from a half to the whole rim."""
    rng = np.random.default_rng(0)
    spread = (np.arange(5) + rng.uniform(0, 0.6, (count, 5))) / 5 * rng.uniform(0.55, 1, (count, 1))
    return np.asarray(((rng.random((count, 1)) + spread) * len(_RAYS)).astype(int) % len(_RAYS))


_SAMPLES = _samples_of_rays()


class Outlines(NamedTuple):
    ellipses: Ellipses  # in pixel edges
    relative_sd: Floats  # of the long axis
    clear: Floats  # (fruit, ray): the share of each radius that nothing covers
    ray_frames: Floats  # (fruit, 2, 2): turns a pixel offset into the rays' directions

    def uncovered(self, unit_points: Floats) -> NDArray[np.bool_]:
        """Whether each point of the unit disc shows the fruit itself."""
        x, y = np.moveaxis(unit_points @ self.ellipses.axes @ self.ray_frames, -1, 0)
        rays = (np.arctan2(y, x) / (2 * np.pi) * len(_RAYS) % len(_RAYS)).astype(int) % len(_RAYS)
        reach: Floats = np.take_along_axis(self.clear, rays, axis=1)
        return np.asarray(np.linalg.norm(unit_points, axis=1) <= reach)


def fit_outlines(rgb: Rgb, boxes_px: Floats, depth_mm: NDArray[np.float32] | None) -> Outlines:
    middle, half = (boxes_px[:, :2] + boxes_px[:, 2:]) / 2, (boxes_px[:, 2:] - boxes_px[:, :2]) / 2
    points = middle[:, None, None] + half[:, None, None] * (_RAYS[:, None] * _RADII[:, None])
    change, edges = _edges(rgb, points, half)
    if depth_mm is not None:
        edges *= _depth_evidence(depth_mm, points)
    weights, support = _refine(_best_guess(edges), edges, change)
    trusted = (support.mean(axis=1) >= _MIN_SUPPORT) & (_implausibility(weights) < 0.6)
    weights[~trusted] = _INSCRIBED

    reach = _reach(weights)
    rim = middle[:, None] + half[:, None] * (_RAYS * reach[..., None])
    seen = support.mean(axis=1)
    # Matched to the errors on rendered berries: they grow fast as the rim is hidden.
    relative_sd = np.hypot(0.25 / half.min(axis=1), 0.006 + 0.13 * (1 - seen) ** 2.5)
    return Outlines(
        ellipses.through(rim),
        np.where(trusted, relative_sd, np.maximum(relative_sd, 0.1)),
        _clear_share(edges, reach, support),
        np.eye(2) / half[:, None],
    )


def _edges(rgb: Rgb, points: Floats, half: Floats) -> tuple[Floats, Floats]:
    """The change of colour along each ray, and how much each peak of it looks like the rim."""
    colours = sample(rgb, points).astype(np.float32)
    change = np.zeros(points.shape[:-1])
    difference = colours[:, :, 2:] - colours[:, :, :-2]
    change[..., 1:-1] = np.sqrt(np.einsum("...c,...c", difference, difference) / 3)
    # On a small fruit the samples are under a pixel apart, and each step sees less of the edge.
    change /= np.minimum(1, _STEP * half.mean(axis=1))[:, None, None]
    change[((points < 0) | (points > rgb.shape[1::-1])).any(axis=-1)] = 0

    # The rim has the fruit's own hue just inside it; an edge out in the foliage does not.
    hue = colours[..., ::2] / (colours.sum(axis=-1, keepdims=True) + 40)
    own = np.median(hue[:, :, 4:20:2].reshape(len(hue), -1, 2), axis=1)
    foreign = np.abs(hue - own[:, None, None]).sum(axis=-1)
    inside = np.roll(1 / (1 + (foreign / 0.12) ** 2), 3, axis=-1)
    peaks = change == _running_max(change, 5)
    return change, peaks * change / (change + _FAINT) * (0.3 + 0.7 * inside)


def _running_max(along_rays: Floats, samples: int) -> Floats:
    rows = along_rays.reshape(-1, len(_RADII))
    return np.asarray(cv2.dilate(rows, np.ones((1, samples), np.uint8)), float).reshape(along_rays.shape)


def _depth_evidence(depth_mm: NDArray[np.float32], points: Floats) -> Floats:
    """Near 1 where depth allows a rim: the fruit just inside it, and nothing nearer just outside."""
    z_mm = sample(depth_mm, points, cv2.INTER_NEAREST)
    core = np.sort(z_mm[:, :, :14].reshape(len(z_mm), -1), axis=1)  # NaN sorts last
    middle = np.isfinite(core).sum(axis=1, keepdims=True) // 2
    behind = z_mm / np.take_along_axis(core, middle, axis=1)[..., None] - 1
    inside, outside = np.roll(behind, 3, axis=-1), np.roll(behind, -3, axis=-1)
    return np.where((np.abs(inside) > 0.12) | (outside < -0.035), 0.3, 1.0)


def _reach(weights: Floats) -> Floats:
    """How far each ray runs inside each ellipse."""
    terms = ellipses.monomials(_RAYS)
    a, b = weights[..., :3] @ terms[:, :3].T, weights[..., 3:] @ terms[:, 3:].T
    reach: Floats = 2 / np.maximum(b + np.sqrt(np.maximum(b * b + 4 * a, 0)), 0.1)
    return reach


def _index(reach: Floats) -> NDArray[np.int64]:
    return np.asarray(np.rint((reach - _RADII[0]) / _STEP).astype(int).clip(0, len(_RADII) - 1))


def _implausibility(weights: Floats) -> Floats:
    """How badly an ellipse suits its box, in units of the support that it must make up."""
    xx, xy, yy, x, y = np.moveaxis(weights, -1, 0)
    determinant = xx * yy - xy * xy / 4
    valid = (xx > 0) & (determinant > 1e-3)
    determinant = np.where(valid, determinant, 1)
    centre = np.stack([xy * y / 2 - yy * x, xy * x / 2 - xx * y]) / (2 * determinant)
    level = 1 - (centre[0] * x + centre[1] * y) / 2
    extent = np.sqrt(np.abs(np.stack([yy, xx]) * level / determinant))
    beyond = np.concatenate([extent + centre, extent - centre]) - 1
    # A box drawn round what is visible may cut the fruit on a side or two; it is seldom loose.
    misfit = np.where(beyond > 0, 0.45 * beyond, -0.6 * beyond).sum(axis=0)
    slant = np.abs(xy) / (2 * np.sqrt(np.abs(xx * yy)) + 1e-9)
    return np.where(valid, misfit + 2 * np.maximum(0, slant - 0.45), np.inf)


def _best_guess(edges: Floats) -> Floats:
    strongest = (edges * np.exp(-(((_RADII - 1) / 0.45) ** 2))).argmax(axis=-1)
    design = ellipses.monomials(_RAYS * _RADII[strongest][..., None])[:, _SAMPLES]
    guesses = np.linalg.solve(design + 1e-6 * np.eye(5), np.ones((5, 1)))[..., 0].astype(float)
    guesses[:, 0] = _INSCRIBED
    near = np.maximum(edges, 0.8 * _running_max(edges, 3))
    near = np.maximum(near, 0.4 * _running_max(edges, 5))
    along = np.take_along_axis(near, np.swapaxes(_index(_reach(guesses)), 1, 2), axis=-1)
    best = (along.mean(axis=1) - _implausibility(guesses)).argmax(axis=1)
    chosen: Floats = guesses[np.arange(len(edges)), best]
    return chosen


def _refine(weights: Floats, edges: Floats, change: Floats) -> tuple[Floats, NDArray[np.bool_]]:
    """Least squares on the edges near the ellipse, and which rays had one."""
    for band in (0.1, 0.07, 0.05):
        closeness = np.maximum(0, 1 - ((_RADII - _reach(weights)[..., None]) / band) ** 2)
        votes = edges * closeness
        peak = votes.argmax(axis=-1)[..., None].clip(1, len(_RADII) - 2)
        before, at, after = np.moveaxis(np.take_along_axis(change, peak + np.arange(-1, 2), -1), -1, 0)
        shift = ((after - before) / np.maximum(4 * at - 2 * (before + after), 1e-6)).clip(-0.5, 0.5)
        design = ellipses.monomials(_RAYS * (_RADII[peak[..., 0]] + shift * _STEP)[..., None])
        vote = votes.max(axis=-1)
        weighted = np.swapaxes(design * vote[..., None] ** 2, 1, 2)
        # The light pull towards the last fit decides only what the visible arc leaves open.
        normal, pull = weighted @ design + 0.03 * np.eye(5), 0.03 * weights
        weights = np.linalg.solve(normal, (weighted.sum(axis=-1) + pull)[..., None])[..., 0]
    return weights, vote > 0.2


def _clear_share(edges: Floats, reach: Floats, support: NDArray[np.bool_]) -> Floats:
    """Where the rim is missing and a firm edge lies further in, something covers the rest."""
    inner = edges * (reach[..., None] - 0.06 > _RADII)
    covered = ~support & (inner.max(axis=-1) > 0.3)
    covered &= np.roll(covered, 1, axis=1) | np.roll(covered, -1, axis=1)
    return np.where(covered, _RADII[inner.argmax(axis=-1)] / reach, 1.0)
