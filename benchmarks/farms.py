"""Real photos that no shipped detector has learned from: as they are, in other light, and from close by."""

import dataclasses
import functools
from collections.abc import Callable
from typing import NamedTuple

import common

import cv2
import numpy as np

from softgrip.crops import shipped_crop
from softgrip.formats.classes import MATURE
from softgrip.models.learning import fingerprint
from softgrip_vision.colour.light import relit
from softgrip_vision.frames.boxes import Detections, area, intersection, middles
from softgrip_vision.training.dataset import load_splits
from softgrip_vision.training.photo import Photo

CLASSES = {
    "fruit_ripe": "ripe",
    "fruit_unripe": "unripe",
    "damaged-grey-mould": "damaged",
    "damaged-powdery-mildew": "damaged",
    "damaged-fruit": "damaged",
    **{f"lesion-{kind}": "ignore" for kind in ("black-rot", "spot", "soft-rot", "borehole", "split")},
}
CLOSE_PX, FRAME_PX = 300, 640


def lit(gains, photo):
    return [dataclasses.replace(photo, pixels=lambda: relit(photo.pixels(), np.array(gains)))]


def close_ups(photo):
    """The largest ripe fruit, if it is whole and alone, enlarged to 300 px in the middle of the frame."""
    truth = photo.truth
    alone = intersection(truth.boxes_px, truth.boxes_px).sum(axis=1) < 1.2 * area(truth.boxes_px)
    sides_px = np.sort(truth.boxes_px[:, 2:] - truth.boxes_px[:, :2])
    fit = (truth.maturity == MATURE) & alone & (sides_px[:, 0] > np.maximum(50, 0.7 * sides_px[:, 1]))
    if not fit.any():
        return []
    box_px = max(truth.boxes_px[fit], key=area)
    zoom = CLOSE_PX / np.sqrt(area(box_px))
    shift_px = FRAME_PX / 2 - zoom * middles(box_px)
    warp = np.column_stack([zoom * np.eye(2), shift_px])
    boxes_px = truth.boxes_px * zoom + np.tile(shift_px, 2)
    in_view = area(boxes_px.clip(0, FRAME_PX)) > 0.9 * area(boxes_px)
    return [
        Photo(
            lambda: cv2.warpAffine(photo.pixels(), warp, (FRAME_PX, FRAME_PX), flags=cv2.INTER_CUBIC),
            Detections(boxes_px, truth.maturity, truth.scores * in_view),
        )
    ]


class Case(NamedTuple):
    folder: str
    splits: tuple[str, ...] = ("train", "val")
    change: Callable = lambda photo: [photo]

    @property
    def crop(self):
        return shipped_crop(self.folder.partition("-")[0])

    def photos(self):
        splits = splits_of(self.folder)
        return [each for split in self.splits for photo in splits[split] for each in self.change(photo)]


@functools.cache
def splits_of(folder):
    root = common.REFERENCE / "images" / folder
    splits = load_splits(root, Case(folder).crop.classes, CLASSES)
    photos = {photo.fingerprint: photo for each in splits.values() for photo in each}
    for outlines in root.glob("outlines/*.txt"):
        # Its stage 3 is nearly all red, and counts as neither ripe nor unripe.
        image = (root / "images" / outlines.name).with_suffix(".jpg")
        stages = [line[0] for line in outlines.read_text().splitlines()]
        photo = photos[fingerprint(image.read_bytes())]
        photo.truth.scores[[stage == "3" for stage in stages]] = 0
    return splits


LOW_SUN, TWO_STOPS_DARKER = functools.partial(lit, (1.4, 1, 0.6)), functools.partial(lit, (0.25,) * 3)
CASES = {
    "blueberry-closeup": Case("blueberry-closeup", ("val",)),
    "blueberry-closeup, low sun": Case("blueberry-closeup", ("val",), LOW_SUN),
    "blueberry-closeup, close": Case("blueberry-closeup", ("val",), close_ups),
    "blueberry-dcm-tiles": Case("blueberry-dcm-tiles", ("val",)),
    "strawberry-luke": Case("strawberry-luke", ("val",)),
    "strawberry-luke-test": Case("strawberry-luke-test"),
    "strawberry-luke-test, darker": Case("strawberry-luke-test", change=TWO_STOPS_DARKER),
    "strawberry-luke-test, close": Case("strawberry-luke-test", change=close_ups),
    "strawberry-plant-factory": Case("strawberry-plant-factory"),
    "strawberry-disease-greenhouse": Case("strawberry-disease-greenhouse"),
    "strawberry-row-sequence": Case("strawberry-row-sequence"),
    "tomato-plant-factory": Case("tomato-plant-factory", ("val",)),
    "tomato-lesions": Case("tomato-lesions", ("val",)),
    "tomato-tomatod": Case("tomato-tomatod"),
}
