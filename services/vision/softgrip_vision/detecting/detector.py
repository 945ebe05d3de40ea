"""Finds fruit, and stems, with an ONNX network. `cells` says what the network gives."""

import dataclasses
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Self

import cv2
import numpy as np
from numpy.typing import NDArray

from softgrip.crops import Crop
from softgrip.formats.classes import STEM
from softgrip.models.onnx_session import CPU, ONE_CORE, Runtime, open_session
from softgrip_vision.colour.light import brightened
from softgrip_vision.detecting import cells as channel
from softgrip_vision.detecting.cells import STRIDE_PX
from softgrip_vision.detecting.stems import attach_stems
from softgrip_vision.frames.boxes import Detections, Floats, Sightings, area, intersection
from softgrip_vision.frames.images import Rgb, sample, zoomed
from softgrip_vision.soundness.head import HEAD_FILE, Head, shipped_head

DEFAULT_MIN_SCORE = 0.35
MAX_FRUIT = 1000
FLOAT_FILE, INT8_FILE = "detector.onnx", "detector.int8.onnx"

_SEAM_PX = 6
_TILE_FROM_PX = 1000
_COARSER = 3  # each view of a frame, than the one before
_COARSEST_PX = 300
# In the finer of two views. Either may find a fruit between these sizes.
_CLOSE_FROM_PX = 122
_FINE_UP_TO_PX = 180
_TILED_ZOOM, _TILED_PX = 0.65, 2096  # the most of each
_SAME_FRUIT_IOU = 0.5
_SAME_FRUIT_INSIDE = 0.75  # of the smaller box
_SURE_SKIN_LOGIT = 1  # what is less sure is often a sepal
_MIN_STEM_SCORE = 0.1


@dataclass(frozen=True)
class Decoding:
    """How a network is run and read, as its file says. The defaults are for a file that says nothing."""

    window_px: int = 416  # what a frame is shrunk to, if it is not tiled
    tile_px: int = 416
    overlap_px: int = 80
    ripe_doubt: float = 1.0  # off the ripe logit: a berry left for a day costs less than a sour one
    green_doubt: float = 0.0  # off the presence logit of green fruit, which leaves pass for
    ripe_boldness: float = 0.0  # on the presence logit of ripe fruit, whose colour is checked afterwards
    far_share: float = 0.6  # of its score, that the smallest fruit keeps
    stems: bool = False
    details: bool = False  # whether it has learned damage, skin and the way to a stem
    ripening_lab: Sequence[Sequence[float]] = ()  # fitted to its labels, where the crop's did not suit them

    @classmethod
    def read(cls, metadata: Mapping[str, str]) -> Self:
        return cls(**json.loads(metadata.get("decoding", "{}")))

    def recoloured(self, crop: Crop) -> Crop:
        """The crop, as this network's farm grows it."""
        return crop.model_copy(update={"ripening_lab": self.ripening_lab}) if self.ripening_lab else crop

    def finest_zoom(self, side_px: int) -> float:
        """The scale at which the network sees the most detail of a frame with that longer side."""
        if side_px < _TILE_FROM_PX:
            return min(1.0, self.window_px / side_px)
        return min(_TILED_ZOOM, _TILED_PX / side_px)


class Detector:
    """Owns one network's session, and turns its cells into one box for each fruit."""

    def __init__(self, model: bytes, runtime: Runtime = ONE_CORE, head: Head | None = None) -> None:
        self._head = head
        self.session = open_session(model, runtime)
        self.decoding = Decoding.read(self.session.get_modelmeta().custom_metadata_map)

    @classmethod
    def of(cls, files: Mapping[str, bytes], runtime: Runtime = ONE_CORE) -> Self:
        """A CPU runs the 8-bit copy, if there is one. Accelerators do best with the float one."""
        on_cpu = runtime.provider_list()[0] == CPU
        head = Head.model_validate_json(files[HEAD_FILE]) if HEAD_FILE in files else None
        return cls(files[INT8_FILE if on_cpu and INT8_FILE in files else FLOAT_FILE], runtime, head)

    def head_for(self, crop: Crop) -> Head | None:
        """The second look's: the one that was taught with this detector, or else the crop's."""
        return self._head or shipped_head(crop.name)

    def detect(self, rgb: Rgb, min_score: float = DEFAULT_MIN_SCORE) -> Sightings:
        """Fruit in `rgb`, best first. Coarser and coarser views find what is too close for the finest."""
        least = min(min_score, DEFAULT_MIN_SCORE)
        zoom = self.decoding.finest_zoom(max(rgb.shape))
        view = brightened(zoomed(rgb, zoom))
        found = self._tiles(view, least)
        found.boxes_px[:] /= zoom
        while max(view.shape) > _COARSEST_PX:
            view = _coarser(view)
            close = self._tiles(view, least)
            close.boxes_px[:] *= _COARSER / zoom
            # What fits in the tiles' overlap is whole in one of them.
            least_px = min(_CLOSE_FROM_PX, self.decoding.overlap_px - 2 * _SEAM_PX)
            close = close[(_longest_px(close) * zoom > least_px) | (close.maturity == STEM)]
            found = _merge(close, found[_longest_px(found) * zoom < _FINE_UP_TO_PX])
            zoom /= _COARSER
        found.boxes_px[:] = found.boxes_px.clip(0, rgb.shape[1::-1] * 2)
        found = found[area(found.boxes_px) > 4]
        fruit = _nearest_first(_suppress(found[found.maturity != STEM]), self.decoding.far_share)
        fruit = fruit[fruit.scores >= min_score]
        attach_stems(fruit, _suppress(found[found.maturity == STEM]))
        return fruit

    def _tiles(self, rgb: Rgb, min_score: float) -> Sightings:
        height, width, _ = rgb.shape
        tile_px = self.decoding.tile_px
        parts = []
        for y in self._tile_starts(height):
            for x in self._tile_starts(width):
                found = self._window(rgb[y : y + tile_px, x : x + tile_px], min_score)
                # Fruit that a seam cuts is whole in the next tile, or in a coarser view.
                seams = np.array([x > 0, y > 0, x + tile_px < width, y + tile_px < height])
                margin_px = np.hstack([found.boxes_px[:, :2], tile_px - found.boxes_px[:, 2:]])
                found = found[~(seams & (margin_px < _SEAM_PX)).any(axis=1)]
                found.boxes_px[:] += [x, y, x, y]
                parts.append(found)
        return Sightings.join(parts)

    def _tile_starts(self, length_px: int) -> list[int]:
        spare_px = max(0, length_px - self.decoding.tile_px)
        count = 1 + math.ceil(spare_px / (self.decoding.tile_px - self.decoding.overlap_px))
        return [round(start) for start in np.linspace(0, spare_px, count)]

    def _window(self, rgb: Rgb, min_score: float) -> Sightings:
        rgba = padded_rgba(rgb)
        name = self.session.get_inputs()[0].name
        pixels = (
            rgba if name == "rgba" else np.ascontiguousarray(rgba.transpose(0, 3, 1, 2)[:, :3], np.float32)
        )
        cells = self.session.run(None, {name: pixels})[0][0]
        fruit = self._fruit(cells, min_score)
        if not self.decoding.stems:
            return fruit
        at, boxes_px = _peaks(cells, channel.STEM_PRESENCE, channel.STEM_REACH, _MIN_STEM_SCORE)
        stems = Detections(boxes_px, np.full(len(at), STEM), _chance(at[:, channel.STEM_PRESENCE]))
        return Sightings.join([fruit, Sightings.plain(stems)])

    def _fruit(self, cells: NDArray[np.float32], min_score: float) -> Sightings:
        at, boxes_px = _peaks(
            cells, channel.PRESENCE, channel.REACH, min_score / math.exp(self.decoding.ripe_boldness)
        )
        logits = at[:, channel.MATURITY] - [0, 0, self.decoding.ripe_doubt]
        maturity = logits.argmax(axis=1)
        sureness = 1 / np.exp(logits - logits.max(axis=1, keepdims=True)).sum(axis=1)
        shifts = np.array([-self.decoding.green_doubt, 0, self.decoding.ripe_boldness])
        presence = _chance(at[:, channel.PRESENCE] + shifts[maturity])
        fruit = Sightings.plain(Detections(boxes_px, maturity, presence * sureness))
        if self.decoding.details and len(fruit):
            fruit.damage[:] = _chance(at[:, channel.DAMAGE])
            fruit.skin[:] = sample(_skin_logits(cells), fruit.grid_px / (STRIDE_PX / 2)) > _SURE_SKIN_LOGIT
            if self.decoding.stems:
                fruit.stemward[:] = at[:, channel.STEMWARD]
                fruit.stem_scores[:] = _chance(at[:, channel.STEM_SEEN])
        return fruit[fruit.scores >= min_score]


def padded_rgba(rgb: Rgb) -> NDArray[np.uint8]:
    """A batch of one, with the sides in whole blocks of 32 px."""
    bottom, right = (max(64, -(-n // 32) * 32) - n for n in rgb.shape[:2])
    padded = cv2.copyMakeBorder(
        cv2.cvtColor(rgb, cv2.COLOR_RGB2RGBA), 0, bottom, 0, right, cv2.BORDER_CONSTANT
    )
    return np.asarray(padded, np.uint8)[None]


def _peaks(
    cells: NDArray[np.float32], presence: int, reach: slice, min_score: float
) -> tuple[Floats, Floats]:
    """The numbers and the box of each cell whose presence beats its neighbours'."""
    logits = cells[presence]
    peaks = logits == cv2.dilate(logits, np.ones((3, 3), np.uint8))
    rows, columns = np.nonzero(peaks)
    likely = _chance(logits[rows, columns]) >= min_score
    rows, columns = rows[likely], columns[likely]
    at = cells[:, rows, columns].T.astype(float)
    centres = np.column_stack([columns, rows, columns, rows]) + 0.5
    return at, (centres + np.exp(at[:, reach]) * [-1, -1, 1, 1]) * STRIDE_PX


def _chance(logits: NDArray[np.floating]) -> Floats:
    return np.asarray((1 + np.tanh(logits / 2)) / 2, float)


def _skin_logits(cells: NDArray[np.float32]) -> NDArray[np.float32]:
    """A picture with four pixels for each cell."""
    _, rows, columns = cells.shape
    return cells[channel.SKIN].reshape(2, 2, rows, columns).transpose(2, 0, 3, 1).reshape(2 * rows, -1)


def _coarser(rgb: Rgb) -> Rgb:
    """Whole blocks are averaged several times faster than fractions of them."""
    height, width = (max(1, side // _COARSER) for side in rgb.shape[:2])
    whole = rgb[: height * _COARSER, : width * _COARSER]
    return np.asarray(cv2.resize(whole, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def _longest_px(found: Detections) -> Floats:
    return np.asarray((found.boxes_px[:, 2:] - found.boxes_px[:, :2]).max(axis=1))


def _merge(close: Sightings, fine: Sightings) -> Sightings:
    """A fine view sees a close fruit in parts, and may take its calyx for a small fruit. Drop those."""
    sure = close[(close.scores > DEFAULT_MIN_SCORE) & (close.maturity != STEM)]
    inside = intersection(fine.boxes_px, sure.boxes_px) / area(fine.boxes_px)[:, None]
    small = area(fine.boxes_px)[:, None] < 0.4 * area(sure.boxes_px)
    # A cluster may pass for one fruit, but less surely than its members do.
    part = (inside > 0.85) & small & (0.8 * fine.scores[:, None] < sure.scores)
    return Sightings.join([close, fine[~part.any(axis=1) | (fine.maturity == STEM)]])


def _nearest_first(found: Sightings, far_share: float) -> Sightings:
    """Fruit that looks small beside the surest ones is further from the gripper, and scores lower."""
    sure = found[found.scores >= DEFAULT_MIN_SCORE]
    if not sure:
        return found
    usual_px = np.average(np.sqrt(area(sure.boxes_px)), weights=sure.scores**4)
    scores = found.scores * np.clip(np.sqrt(area(found.boxes_px)) / usual_px, far_share, 1)
    return dataclasses.replace(found, scores=scores)[np.argsort(-scores, kind="stable")]


def _suppress(found: Sightings) -> Sightings:
    """One box for each fruit, whatever its class."""
    found = found[np.argsort(-found.scores, kind="stable")[: 2 * MAX_FRUIT]]
    areas = area(found.boxes_px)
    shared = intersection(found.boxes_px, found.boxes_px)
    smaller = np.minimum.outer(areas, areas)
    overlaps = shared > _SAME_FRUIT_IOU * (np.add.outer(areas, areas) - shared)
    overlaps |= (shared > _SAME_FRUIT_INSIDE * smaller) & (smaller > 0.2 * np.maximum.outer(areas, areas))
    keep = np.ones(len(found), bool)
    for i in range(len(found)):
        if keep[i]:
            keep[i + 1 :] &= ~overlaps[i, i + 1 :]
    return found[keep][:MAX_FRUIT]
