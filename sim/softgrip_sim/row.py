"""A row of blueberry clusters that looks the same from every side, and says what a hand would touch.

Its frame is that of a camera that faces the row: x along it, y down, z into the plants.
"""

import dataclasses
from typing import NamedTuple

import cv2
import numpy as np

from softgrip.crops import shipped_crop
from softgrip_sim.bodies import Berry, Vector
from softgrip_sim.foliage import paint_bush, paint_leaf
from softgrip_sim.scene import Scene, random_berry, trace
from softgrip_sim.skins import skins_of

SIZE_PX, FOCAL_PX = (640, 480), 600.0
SPACING_MM = 85.0
_BACK_MM, _LEAF_MM = 240.0, 34.0
_LEAF_PX_MM = 4  # at which a leaf's true shape is drawn
_LIGHT = np.array([0.2, -0.55, -0.81]) / np.linalg.norm([0.2, -0.55, -0.81])
_TRAVEL_MM = 70.0  # of the fingers, straight in
_HEIGHTS, _TURNS = np.linspace(-1, 1, 900), np.arange(900) * np.pi * (3 - 5**0.5)
_BALL = np.column_stack([*(np.sqrt(1 - _HEIGHTS**2) * [np.cos(_TURNS), np.sin(_TURNS)]), _HEIGHTS])


class Hand(NamedTuple):
    """Two open fingers, at the end of their way in."""

    centre_mm: Vector
    approach: Vector
    closing: Vector
    opening_mm: float
    finger_mm: tuple[float, float, float] = (18, 7, 9)  # width, thickness, and reach past the centre


class Row:
    """Owns the berries that still hang, the leaves before them, and the wind."""

    def __init__(self, seed: int = 0, clusters: int = 3, sway_mm: float = 0.6) -> None:
        rng = np.random.default_rng(seed)
        self._seed, self._sway_mm, self.time_s = seed, sway_mm, 0.0
        self.length_mm = SPACING_MM * (clusters - 1)
        self._skins = skins_of(shipped_crop("blueberry"))
        self._backdrop = paint_bush(rng, 1024, 768, leaf_px=45 * FOCAL_PX / _BACK_MM)
        self.berries: dict[int, Berry] = {}  # at rest
        self._phases: dict[int, float] = {}
        self._leaves: list[Vector] = []
        for n in range(clusters):
            place_mm = np.array([SPACING_MM * n, rng.uniform(-18, 18), rng.uniform(145, 170)])
            phase = rng.uniform(0, 2 * np.pi)
            for berry in _cluster(rng, place_mm):
                self.hang(berry, phase)
            if rng.random() < 0.6:
                angle = rng.uniform(0, 2 * np.pi)
                self._leaves.append(place_mm + np.array([30 * np.cos(angle), 30 * np.sin(angle), -26]))
        self._leaf_points_mm = np.vstack(
            [np.zeros((0, 3)), *map(self._leaf_points, range(len(self._leaves)))]
        )

    def hang(self, berry: Berry, phase: float = 0.0) -> None:
        """Berries of one phase sway together."""
        number = len(self._phases)
        self.berries[number], self._phases[number] = berry, phase

    def now(self) -> dict[int, Berry]:
        """The berries where the wind has them."""
        return {
            n: dataclasses.replace(berry, centre_mm=berry.centre_mm + self._sway(self._phases[n]))
            for n, berry in self.berries.items()
        }

    def view(self, rng: np.random.Generator, origin_mm: Vector, turn: Vector) -> tuple[Scene, list[int]]:
        """From a camera there, turned by a few degrees at most. Also gives the numbers of its berries."""
        rgb, depth_mm = self._draw_backdrop(origin_mm, turn)
        owner, seen = np.full(depth_mm.shape, -1, np.int32), {}
        for n, berry in self.now().items():
            centre_mm = (berry.centre_mm - origin_mm) @ turn
            if centre_mm[2] > 30 and np.abs(centre_mm[:2]).max() < 0.6 * centre_mm[2] + 12:
                seen[n] = dataclasses.replace(berry, centre_mm=centre_mm, axis=berry.axis @ turn)
        boxes_px = {n: berry.extent() * FOCAL_PX + np.tile(SIZE_PX, 2) / 2 for n, berry in seen.items()}
        areas_px = {}
        for n in sorted(seen, key=lambda n: -seen[n].centre_mm[2]):
            own = np.random.default_rng([self._seed, 0, n])
            pixels = trace(own, seen[n], self._skins, boxes_px[n], _LIGHT, FOCAL_PX, rgb, depth_mm)
            owner[pixels], areas_px[n] = n, np.pi / 4 * np.prod(boxes_px[n][2:] - boxes_px[n][:2])
        for n, leaf_mm in enumerate(self._leaves):
            x_mm, y_mm, z_mm = (leaf_mm - origin_mm) @ turn
            if z_mm > 20 and abs(x_mm) < 0.6 * z_mm + _LEAF_MM:
                centre_px = np.array([x_mm, y_mm]) * FOCAL_PX / z_mm + np.divide(SIZE_PX, 2)
                own = np.random.default_rng([self._seed, 1, n])
                outline = paint_leaf(own, rgb, centre_px, _LEAF_MM * FOCAL_PX / z_mm)
                cv2.fillPoly(depth_mm, [outline], [z_mm])
                cv2.fillPoly(owner, [outline], [-1])
        cv2.GaussianBlur(rgb, (0, 0), 0.6, dst=rgb)
        rgb = rgb * rng.uniform(0.92, 1.08) + 2 * rng.standard_normal(rgb.shape, dtype=np.float32)
        shown_px = np.bincount(owner[owner >= 0], minlength=len(self._phases))
        visible = np.array([min(1, shown_px[n] / areas_px[n]) for n in seen])
        boxes = np.reshape(list(boxes_px.values()), (-1, 4))
        pixels_rgb = rgb.clip(0, 255).astype(np.uint8)
        return Scene(pixels_rgb, depth_mm, FOCAL_PX, list(seen.values()), boxes, visible), list(seen)

    def between(self, hand: Hand) -> int | None:
        """The berry that the fingers would close on."""
        apart_mm = {n: np.linalg.norm(berry.centre_mm - hand.centre_mm) for n, berry in self.now().items()}
        nearest = min(apart_mm, key=apart_mm.__getitem__, default=None)
        return (
            None if nearest is None or apart_mm[nearest] > self.berries[nearest].diameter_mm / 2 else nearest
        )

    def touched(self, hand: Hand, target: int | None) -> tuple[int, bool]:
        """How many other berries the fingers meet as they go in and close, and whether they meet a leaf."""
        near = [
            berry
            for n, berry in self.now().items()
            if n != target and np.linalg.norm(berry.centre_mm - hand.centre_mm) < _TRAVEL_MM
        ]
        held_mm = 0 if target is None else width_along(self.berries[target], hand.closing)
        count = sum(_meets(hand, _skin(berry), held_mm) for berry in near)
        return count, _meets(hand, self._leaf_points_mm, held_mm)

    def _sway(self, phase: float) -> Vector:
        return np.asarray(self._sway_mm * np.sin(np.array([1.9, 1.3, 2.3]) * self.time_s + phase))

    def _leaf_points(self, n: int) -> Vector:
        side_px = round(1.5 * _LEAF_MM * _LEAF_PX_MM)
        canvas, middle_px = np.zeros((side_px, side_px, 3), np.float32), np.full(2, side_px / 2)
        paint_leaf(np.random.default_rng([self._seed, 1, n]), canvas, middle_px, _LEAF_MM * _LEAF_PX_MM)
        flat_mm = (3 * np.argwhere(canvas[::3, ::3, 1] > 0)[:, ::-1] - middle_px) / _LEAF_PX_MM
        return np.asarray(np.pad(flat_mm, ((0, 0), (0, 1))) + self._leaves[n])

    def _draw_backdrop(self, origin_mm: Vector, turn: Vector) -> tuple[np.ndarray, np.ndarray]:
        (width, height), apart_mm = SIZE_PX, _BACK_MM - origin_mm[2]
        to_rays = turn @ np.array([[1, 0, 0.5 - width / 2], [0, 1, 0.5 - height / 2], [0, 0, FOCAL_PX]])
        px_mm = FOCAL_PX / _BACK_MM
        x_px, y_px = px_mm * origin_mm[:2] + [512, 384]
        to_texture = np.array([[px_mm * apart_mm, 0, x_px], [0, px_mm * apart_mm, y_px], [0, 0, 1]]) @ to_rays
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        rgb = cv2.warpPerspective(self._backdrop, to_texture, SIZE_PX, None, flags, cv2.BORDER_REFLECT)
        forward = (
            to_rays[2, 0] * np.arange(width) + to_rays[2, 1] * np.arange(height)[:, None] + to_rays[2, 2]
        )
        return rgb, (apart_mm * FOCAL_PX / forward).astype(np.float32)


def width_along(berry: Berry, direction: Vector) -> float:
    along = float(berry.axis @ direction) ** 2
    return float(np.sqrt(berry.diameter_mm**2 * (1 - along) + berry.thickness_mm**2 * along))


def _cluster(rng: np.random.Generator, place_mm: Vector) -> list[Berry]:
    """Each berry hangs within 7 mm of an earlier one."""
    berries: list[Berry] = []
    count = rng.integers(3, 7)
    while len(berries) < count:
        maturity = int(rng.choice(3, p=[0.25, 0.15, 0.6]))
        diameter_mm = rng.uniform(15, 21) if maturity == 2 else rng.uniform(12, 16)
        centre_mm = place_mm
        if berries:
            beside, way = berries[rng.integers(len(berries))], rng.normal(0, [1, 1, 0.35])
            apart_mm = (beside.diameter_mm + diameter_mm) / 2 + rng.uniform(0, 7)
            centre_mm = beside.centre_mm + apart_mm * way / np.linalg.norm(way)
        if (np.abs(centre_mm - place_mm) < [30, 28, 14]).all() and all(
            2 * np.linalg.norm(centre_mm - old.centre_mm) >= diameter_mm + old.diameter_mm for old in berries
        ):
            berries.append(random_berry(rng, centre_mm, maturity, diameter_mm, rng.uniform(0.62, 0.78)))
    return berries


def _skin(berry: Berry) -> Vector:
    squashed = (berry.thickness_mm - berry.diameter_mm) * np.outer(_BALL @ berry.axis, berry.axis)
    return np.asarray(berry.centre_mm + (berry.diameter_mm * _BALL + squashed) / 2)


def _meets(hand: Hand, points_mm: Vector, held_mm: float) -> bool:
    width_mm, thickness_mm, reach_mm = hand.finger_mm
    axes = np.array([hand.closing, np.cross(hand.approach, hand.closing), hand.approach])
    x, y, z = axes @ (points_mm - hand.centre_mm).T
    inside = (np.abs(x) < hand.opening_mm / 2 + thickness_mm) & (np.abs(y) < width_mm / 2) & (z > -_TRAVEL_MM)
    return bool((inside & (z < np.where(np.abs(x) > held_mm / 2, reach_mm, 0))).any())
