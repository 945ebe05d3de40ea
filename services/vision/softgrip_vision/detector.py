"""Finds fruit with an ONNX network.

For each 8 px cell the network gives eight numbers: the logit that a fruit is centred there, three
maturity logits, and the log distances, in cells, to the fruit's left, top, right and bottom edges.
"""

import math

import cv2
import numpy as np
from scipy.special import expit, softmax

from softgrip.models.onnx_session import open_session
from softgrip_vision.boxes import Detections, area, intersection, iou
from softgrip_vision.images import Rgb

STRIDE_PX = 8
DEFAULT_MIN_SCORE = 0.35
MAX_FRUIT = 1000

_WINDOW_PX = 416  # the most that the network sees at once
_OVERLAP_PX = 80
_SEAM_PX = 6
_TILE_FROM_PX = 1000
_TILED_PX = 2096  # six tiles across
_SAME_FRUIT_IOU = 0.5
_RIPE_DOUBT = 1.0  # off the ripe logit: a berry left for a day costs less than a sour one
_FAR_SHARE = 0.6


class Detector:
    def __init__(self, model: bytes) -> None:
        self.session = open_session(model)

    def detect(self, rgb: Rgb, min_score: float = DEFAULT_MIN_SCORE) -> Detections:
        """Fruit in `rgb`, best first. A large frame is seen whole and then in tiles."""
        side_px, least = max(rgb.shape), min(min_score, DEFAULT_MIN_SCORE)
        zoom = min(1.0, _WINDOW_PX / side_px)
        found = self._window(_zoomed(rgb, zoom), least)
        found.boxes_px[:] /= zoom
        if side_px >= _TILE_FROM_PX:
            # What fits in the tiles' overlap is whole in one of them, and seen better there.
            longest_px = (found.boxes_px[:, 2:] - found.boxes_px[:, :2]).max(axis=1)
            found = found[longest_px * finest_zoom(side_px) > _OVERLAP_PX - 2 * _SEAM_PX]
            found = _merge(found, self._tiles(rgb, least), zoom)
        found.boxes_px[:] = found.boxes_px.clip(0, rgb.shape[1::-1] * 2)
        found = _nearest_first(_suppress(found[area(found.boxes_px) > 4]))
        return found[found.scores >= min_score]

    def _tiles(self, rgb: Rgb, min_score: float) -> Detections:
        zoom = finest_zoom(max(rgb.shape))
        rgb = _zoomed(rgb, zoom)
        height, width, _ = rgb.shape
        parts = []
        for y in _tile_starts(height):
            for x in _tile_starts(width):
                found = self._window(rgb[y : y + _WINDOW_PX, x : x + _WINDOW_PX], min_score)
                # Fruit that a seam cuts is whole in the next tile, or in the view of the frame.
                seams = np.array([x > 0, y > 0, x + _WINDOW_PX < width, y + _WINDOW_PX < height])
                margin_px = np.hstack([found.boxes_px[:, :2], _WINDOW_PX - found.boxes_px[:, 2:]])
                found = found[~(seams & (margin_px < _SEAM_PX)).any(axis=1)]
                found.boxes_px[:] = (found.boxes_px + np.array([x, y, x, y])) / zoom
                parts.append(found)
        return Detections.join(parts)

    def _window(self, rgb: Rgb, min_score: float) -> Detections:
        height, width, _ = rgb.shape
        padded = np.zeros((1, 3, *(max(64, -(-n // 32) * 32) for n in (height, width))), np.float32)
        padded[0, :, :height, :width] = rgb.transpose(2, 0, 1)
        cells = self.session.run(None, {"rgb": padded})[0][0]
        presence = cells[0]
        peaks = presence == cv2.dilate(presence, np.ones((3, 3), np.uint8))
        rows, columns = np.nonzero(peaks & (expit(presence) >= min_score))
        at = cells[:, rows, columns].T.astype(float)
        maturity = softmax(at[:, 1:4] - [0, 0, _RIPE_DOUBT], axis=1)
        centres = np.column_stack([columns, rows, columns, rows]) + 0.5
        boxes_px = (centres + np.exp(at[:, 4:]) * [-1, -1, 1, 1]) * STRIDE_PX
        scores = expit(at[:, 0]) * maturity.max(axis=1)
        return Detections(boxes_px, maturity.argmax(axis=1), scores)


def finest_zoom(side_px: int) -> float:
    """The scale at which the network sees the most detail of a frame with that longer side."""
    if side_px < _TILE_FROM_PX:
        return min(1.0, _WINDOW_PX / side_px)
    return min(_WINDOW_PX / 640, _TILED_PX / side_px)


def _zoomed(rgb: Rgb, zoom: float) -> Rgb:
    # Averaging is slow at odd ratios, and only needed where interpolation would skip pixels.
    method = cv2.INTER_AREA if zoom < 0.6 else cv2.INTER_LINEAR
    size_px = [max(1, round(n * zoom)) for n in rgb.shape[1::-1]]
    return np.asarray(cv2.resize(rgb, size_px, interpolation=method))


def _tile_starts(length_px: int) -> list[int]:
    spare_px = max(0, length_px - _WINDOW_PX)
    count = 1 + math.ceil(spare_px / (_WINDOW_PX - _OVERLAP_PX))
    return [round(start) for start in np.linspace(0, spare_px, count)]


def _merge(whole: Detections, tiled: Detections, zoom: float) -> Detections:
    """Tiles take parts of a close fruit, such as its calyx, for small fruit. Drop those."""
    close = whole[(area(whole.boxes_px) * zoom**2 > 48**2) & (whole.scores > DEFAULT_MIN_SCORE)]
    own_area = area(tiled.boxes_px)[:, None]
    inside = intersection(tiled.boxes_px, close.boxes_px) > 0.9 * own_area
    part = (inside & (own_area < 0.4 * area(close.boxes_px))).any(axis=1)
    return Detections.join([whole, tiled[np.flatnonzero(~part)]])


def _nearest_first(found: Detections) -> Detections:
    """Fruit that looks small beside the surest ones is further from the gripper, and scores lower."""
    if not (sure := found[found.scores >= DEFAULT_MIN_SCORE]):
        return found
    usual_px = np.average(np.sqrt(area(sure.boxes_px)), weights=sure.scores**4)
    scores = found.scores * np.clip(np.sqrt(area(found.boxes_px)) / usual_px, _FAR_SHARE, 1)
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
