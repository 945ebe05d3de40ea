"""Finds fruit, and stems, with an ONNX network.

For each 8 px cell the network gives the logit that a fruit is centred there, three maturity logits,
and the log distances, in cells, to the fruit's left, top, right and bottom edges. It may go on with
a logit and four distances for a stem.
"""

import json
import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from softgrip.formats.classes import STEM
from softgrip.models.onnx_session import CPU, ONE_CORE, Runtime, open_session
from softgrip_vision.boxes import Detections, Floats, area, intersection, iou
from softgrip_vision.images import Rgb, zoomed

STRIDE_PX = 8
FRUIT_CHANNELS = 8
DEFAULT_MIN_SCORE = 0.35
MAX_FRUIT = 1000
FLOAT_FILE, INT8_FILE = "detector.onnx", "detector.int8.onnx"

_SEAM_PX = 6
_TILE_FROM_PX = 1000
_OVERVIEW_PX = 416
_TILED_ZOOM, _TILED_PX = 0.65, 2096  # the most of each
_SAME_FRUIT_IOU = 0.5
_MIN_STEM_SCORE = 0.23


@dataclass(frozen=True)
class Decoding:
    """How a network is run and read, as its file says. The defaults are for a file that says nothing."""

    window_px: int = 416  # what a frame is shrunk to, if it is not tiled
    tile_px: int = 416
    overlap_px: int = 80
    ripe_doubt: float = 1.0  # off the ripe logit: a berry left for a day costs less than a sour one
    green_doubt: float = 0.0  # off the presence logit of green fruit, which leaves pass for
    far_share: float = 0.6  # of its score, that the smallest fruit keeps
    stems: bool = False

    @classmethod
    def read(cls, metadata: Mapping[str, str]) -> Self:
        return cls(**json.loads(metadata.get("decoding", "{}")))

    def finest_zoom(self, side_px: int) -> float:
        """The scale at which the network sees the most detail of a frame with that longer side."""
        if side_px < _TILE_FROM_PX:
            return min(1.0, self.window_px / side_px)
        return min(_TILED_ZOOM, _TILED_PX / side_px)


class Detector:
    """Owns one network's session, and turns its cells into one box for each fruit."""

    def __init__(self, model: bytes, runtime: Runtime = ONE_CORE) -> None:
        self.session = open_session(model, runtime)
        self.decoding = Decoding.read(self.session.get_modelmeta().custom_metadata_map)

    @classmethod
    def of(cls, files: Mapping[str, bytes], runtime: Runtime = ONE_CORE) -> Self:
        """A CPU runs the 8-bit copy, if there is one. Accelerators do best with the float one."""
        on_cpu = runtime.provider_list()[0] == CPU
        return cls(files[INT8_FILE if on_cpu and INT8_FILE in files else FLOAT_FILE], runtime)

    def detect(self, rgb: Rgb, min_score: float = DEFAULT_MIN_SCORE) -> Detections:
        return self.detect_with_stems(rgb, min_score)[0]

    def detect_with_stems(self, rgb: Rgb, min_score: float = DEFAULT_MIN_SCORE) -> tuple[Detections, Floats]:
        """Fruit in `rgb`, best first, and the boxes of stems. A large frame is seen whole and in tiles."""
        side_px, least = max(rgb.shape), min(min_score, DEFAULT_MIN_SCORE)
        finest = self.decoding.finest_zoom(side_px)
        zoom = finest if side_px < _TILE_FROM_PX else _OVERVIEW_PX / side_px
        detail = zoomed(rgb, finest)
        found = self._window(detail if zoom == finest else zoomed(detail, zoom / finest), least)
        found.boxes_px[:] /= zoom
        if zoom != finest:
            # What fits in the tiles' overlap is whole in one of them, and seen better there.
            longest_px = (found.boxes_px[:, 2:] - found.boxes_px[:, :2]).max(axis=1)
            found = found[longest_px * finest > self.decoding.overlap_px - 2 * _SEAM_PX]
            tiled = self._tiles(detail, least)
            tiled.boxes_px[:] /= finest
            found = _merge(found, tiled, zoom)
        found.boxes_px[:] = found.boxes_px.clip(0, rgb.shape[1::-1] * 2)
        found = found[area(found.boxes_px) > 4]
        fruit = _nearest_first(_suppress(found[found.maturity != STEM]), self.decoding.far_share)
        return fruit[fruit.scores >= min_score], _suppress(found[found.maturity == STEM]).boxes_px

    def _tiles(self, rgb: Rgb, min_score: float) -> Detections:
        (height, width, _), tile_px = rgb.shape, self.decoding.tile_px
        parts = []
        for y in self._tile_starts(height):
            for x in self._tile_starts(width):
                found = self._window(rgb[y : y + tile_px, x : x + tile_px], min_score)
                # Fruit that a seam cuts is whole in the next tile, or in the view of the frame.
                seams = np.array([x > 0, y > 0, x + tile_px < width, y + tile_px < height])
                margin_px = np.hstack([found.boxes_px[:, :2], tile_px - found.boxes_px[:, 2:]])
                found = found[~(seams & (margin_px < _SEAM_PX)).any(axis=1)]
                found.boxes_px[:] += [x, y, x, y]
                parts.append(found)
        return Detections.join(parts)

    def _tile_starts(self, length_px: int) -> list[int]:
        spare_px = max(0, length_px - self.decoding.tile_px)
        count = 1 + math.ceil(spare_px / (self.decoding.tile_px - self.decoding.overlap_px))
        return [round(start) for start in np.linspace(0, spare_px, count)]

    def _window(self, rgb: Rgb, min_score: float) -> Detections:
        rgba, name = padded_rgba(rgb), self.session.get_inputs()[0].name
        pixels = (
            rgba if name == "rgba" else np.ascontiguousarray(rgba.transpose(0, 3, 1, 2)[:, :3], np.float32)
        )
        cells = self.session.run(None, {name: pixels})[0][0]
        at, boxes_px, presence = _peaks(cells[:FRUIT_CHANNELS], min_score)
        odds = np.exp(at[:, 1:4] - at[:, 1:4].max(axis=1, keepdims=True) - [0, 0, self.decoding.ripe_doubt])
        doubted = (1 + np.tanh((at[:, 0] - self.decoding.green_doubt) / 2)) / 2
        presence = np.where(odds.argmax(axis=1) == 0, doubted, presence)
        fruit = Detections(boxes_px, odds.argmax(axis=1), presence * odds.max(axis=1) / odds.sum(axis=1))
        if not self.decoding.stems:
            return fruit
        _, boxes_px, presence = _peaks(cells[FRUIT_CHANNELS:], _MIN_STEM_SCORE)
        return Detections.join([fruit, Detections(boxes_px, np.full(len(presence), STEM), presence)])


def padded_rgba(rgb: Rgb) -> NDArray[np.uint8]:
    """A batch of one, with the sides in whole blocks of 32 px."""
    bottom, right = (max(64, -(-n // 32) * 32) - n for n in rgb.shape[:2])
    padded = cv2.copyMakeBorder(
        cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA), 0, bottom, 0, right, cv2.BORDER_CONSTANT
    )
    return np.asarray(padded, np.uint8)[None]


def _peaks(cells: NDArray[np.float32], min_score: float) -> tuple[Floats, Floats, Floats]:
    """The numbers, box and presence of each cell whose logit, the first number, beats its neighbours'."""
    presence = (1 + np.tanh(cells[0] / 2)) / 2
    peaks = cells[0] == cv2.dilate(cells[0], np.ones((3, 3), np.uint8))
    rows, columns = np.nonzero(peaks & (presence >= min_score))
    at = cells[:, rows, columns].T.astype(float)
    centres = np.column_stack([columns, rows, columns, rows]) + 0.5
    boxes_px = (centres + np.exp(at[:, -4:]) * [-1, -1, 1, 1]) * STRIDE_PX
    return at, boxes_px, presence[rows, columns].astype(float)


def _merge(whole: Detections, tiled: Detections, zoom: float) -> Detections:
    """Tiles take parts of a close fruit, such as its calyx, for small fruit. Drop those."""
    sure = (whole.scores > DEFAULT_MIN_SCORE) & (whole.maturity != STEM)
    close = whole[sure & (area(whole.boxes_px) * zoom**2 > 48**2)]
    own_area = area(tiled.boxes_px)[:, None]
    inside = intersection(tiled.boxes_px, close.boxes_px) > 0.9 * own_area
    part = (inside & (own_area < 0.4 * area(close.boxes_px))).any(axis=1)
    return Detections.join([whole, tiled[np.flatnonzero(~part)]])


def _nearest_first(found: Detections, far_share: float) -> Detections:
    """Fruit that looks small beside the surest ones is further from the gripper, and scores lower."""
    if not (sure := found[found.scores >= DEFAULT_MIN_SCORE]):
        return found
    usual_px = np.average(np.sqrt(area(sure.boxes_px)), weights=sure.scores**4)
    scores = found.scores * np.clip(np.sqrt(area(found.boxes_px)) / usual_px, far_share, 1)
    return Detections(found.boxes_px, found.maturity, scores)[np.argsort(-scores, kind="stable")]


def _suppress(found: Detections) -> Detections:
    """One box for each fruit, whatever its class."""
    found = found[np.argsort(-found.scores, kind="stable")[: 2 * MAX_FRUIT]]
    overlaps = iou(found.boxes_px, found.boxes_px) > _SAME_FRUIT_IOU
    keep = np.ones(len(found), bool)
    for i in range(len(found)):
        if keep[i]:
            keep[i + 1 :] &= ~overlaps[i, i + 1 :]
    return found[keep][:MAX_FRUIT]
