"""Scores a detector: what a plan would pick, what the network alone calls ripe, and COCO's mAP."""

import contextlib
import io
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.optimize import linear_sum_assignment

from softgrip.crops import Crop
from softgrip.crops.looks import refusal_on_looks
from softgrip.formats.classes import DAMAGED, IMMATURE, MATURE, SEMI_MATURE
from softgrip.v1.tuner_pb2 import OfferCounts
from softgrip.v1.vision_pb2 import MATURITY_MATURE, Fruit
from softgrip_vision.detecting.detector import DEFAULT_MIN_SCORE, Detector
from softgrip_vision.frames.boxes import Detections, Floats, area, iou
from softgrip_vision.measuring.measure import find_fruit
from softgrip_vision.training.photo import Photo

CLASSES = ("immature", "semi_mature", "mature")


def evaluate(detector: Detector, photos: Sequence[Photo], crop: Crop) -> dict[str, Any]:
    fruits, found = [], []
    for photo in photos:
        rgb = photo.pixels()
        fruits.append(find_fruit(rgb, detector, crop))
        found.append(detector.detect(rgb, min_score=0.01))
    truths = [photo.truth[photo.truth.scores > 0] for photo in photos]
    sound = [truth[truth.maturity != DAMAGED] for truth in truths]
    offers = [offers_px(each, crop) for each in fruits]
    result = offer_scores([photo.truth for photo in photos], offers, crop.scored_from_px)
    boxes_px = [np.reshape([fruit.box_px for fruit in each], (-1, 4)) for each in fruits]
    on_labels = sum(
        _inside(own, photo.truth.boxes_px).any(axis=1).sum()
        for own, photo in zip(boxes_px, photos, strict=True)
    )
    result["calls"] = sum(map(len, fruits))
    result["calls_on_a_label"] = int(on_labels) / max(1, result["calls"])
    result |= picking_scores(truths, found, crop.scored_from_px) | score(sound, found)
    if detector.decoding.stems and any(len(photo.stems_px) for photo in photos):
        result |= stem_scores(photos, fruits)
    return result


def offers_px(fruits: Sequence[Fruit], crop: Crop) -> Floats:
    """The boxes of those that a plan would take on their looks."""
    return np.reshape([fruit.box_px for fruit in fruits if not refusal_on_looks(fruit, crop)], (-1, 4))


def offer_counts(truths: Sequence[Detections], offers: Sequence[Floats], from_px: float) -> OfferCounts:
    """An offer is on a label that holds its centre, and on a ripe one if there is a choice."""
    counts = Counter[str]()
    for truth, boxes_px in zip(truths, offers, strict=True):
        inside = _inside(boxes_px, truth.boxes_px)
        ripe = (truth.maturity == MATURE) & (truth.scores > 0)
        large = ripe & (np.sqrt(area(truth.boxes_px)) >= from_px)
        astray = inside[~inside[:, ripe | (truth.scores == 0)].any(axis=1)]
        counts.update(
            ripe=int(large.sum()),
            ripe_offered=_pairs(inside[:, large]),
            offers=len(boxes_px),
            on_unripe=int(astray[:, np.isin(truth.maturity, (IMMATURE, SEMI_MATURE))].any(axis=1).sum()),
            on_damaged=int(astray[:, truth.maturity == DAMAGED].any(axis=1).sum()),
            on_unlabelled=int((~astray.any(axis=1)).sum()),
        )
    return OfferCounts(**counts)


def offer_scores(truths: Sequence[Detections], offers: Sequence[Floats], from_px: float) -> dict[str, Any]:
    counts = offer_counts(truths, offers, from_px)
    offer_count = max(1, counts.offers)
    return {
        "ripe_offered": counts.ripe_offered / counts.ripe if counts.ripe else None,
        "offers": counts.offers,
        "offers_on_unripe": counts.on_unripe / offer_count,
        "offers_on_damaged": counts.on_damaged / offer_count,
        "offers_on_unlabelled": counts.on_unlabelled / offer_count,
    }


def stem_scores(photos: Sequence[Photo], fruits: Sequence[Sequence[Fruit]]) -> dict[str, Any]:
    counts = Counter[str]()
    for photo, each in zip(photos, fruits, strict=True):
        stemmed = [fruit for fruit in each if fruit.cut_px]
        inside = _inside(np.reshape([fruit.stem_box_px for fruit in stemmed], (-1, 4)), photo.stems_px)
        ripe = np.array([fruit.maturity == MATURITY_MATURE for fruit in stemmed], bool)
        counts.update(
            labels=len(photo.stems_px),
            found=_pairs(inside),
            calls=len(stemmed),
            cuts=int(ripe.sum()),
            good_cuts=int(inside[ripe].any(axis=1).sum()),
        )
    return {
        "stems_found": counts["found"] / counts["labels"],
        "stem_calls_per_label": counts["calls"] / counts["labels"],
        "cut_points": counts["cuts"],
        "cut_points_on_stem": counts["good_cuts"] / counts["cuts"] if counts["cuts"] else None,
    }


def picking_scores(
    truths: Sequence[Detections], found: Sequence[Detections], from_px: float
) -> dict[str, Any]:
    """At the default threshold. A ripe call finds one ripe label that holds its centre, however loose."""
    counts = np.zeros(6, int)
    for truth, each in zip(truths, found, strict=True):
        calls_px = each.boxes_px[(each.maturity == 2) & (each.scores >= DEFAULT_MIN_SCORE)]
        inside, ripe, green = _inside(calls_px, truth.boxes_px), truth.maturity == 2, truth.maturity == 0
        large = ripe & (np.sqrt(area(truth.boxes_px)) >= from_px)
        on_green = inside[~inside[:, ripe].any(axis=1)][:, green]
        counts += (
            _pairs(inside[:, large]),
            large.sum(),
            _pairs(on_green),
            green.sum(),
            len(calls_px),
            ripe.sum(),
        )
    hits, wanted, wrong, greens, calls, ripes = counts.tolist()
    return {
        "ripe_found": hits / wanted if wanted else None,
        "ripe_labels": wanted,
        "from_px": from_px,
        "green_called_ripe": wrong / greens if greens else None,
        "calls_per_label": calls / ripes if ripes else None,
    }


def _inside(calls_px: Floats, labels_px: Floats) -> NDArray[np.bool_]:
    centres = (calls_px[:, None, :2] + calls_px[:, None, 2:]) / 2
    return np.asarray(((labels_px[:, :2] <= centres) & (centres <= labels_px[:, 2:])).all(axis=-1))


def _pairs(allowed: NDArray[np.bool_]) -> int:
    """The most rows that can each have a column of their own."""
    return int(allowed[linear_sum_assignment(allowed, maximize=True)].sum())


def score(truths: Sequence[Detections], found: Sequence[Detections]) -> dict[str, Any]:
    with contextlib.redirect_stdout(io.StringIO()):  # pycocotools narrates
        evaluator = COCOeval(_coco(truths), _coco(found), "bbox")
        evaluator.evaluate()
        evaluator.accumulate()
    # Axes: IoU threshold, recall, class, object size (0 is all), detections allowed (last is 100).
    precision = evaluator.eval["precision"][..., 0, -1].mean(axis=1)
    present = np.flatnonzero(precision[0] >= 0)
    labelled, called_ripe = np.zeros(3, int), np.zeros(3, int)
    for truth, each in zip(truths, found, strict=True):
        ripe = each[(each.maturity == 2) & (each.scores >= DEFAULT_MIN_SCORE)]
        labelled += np.bincount(truth.maturity, minlength=3)
        if len(truth):
            overlap = iou(ripe.boxes_px, truth.boxes_px)
            matched = np.unique(overlap.argmax(axis=1)[overlap.max(axis=1) >= 0.5])
            called_ripe += np.bincount(truth.maturity[matched], minlength=3)
    return {
        "images": len(truths),
        "map50": float(precision[0, present].sum() / max(1, len(present))),
        "map50_95": float(precision.mean(axis=0)[present].sum() / max(1, len(present))),
        "ap50": {CLASSES[c]: float(precision[0, c]) for c in present},
        "labelled": {CLASSES[c]: int(labelled[c]) for c in present},
        "called_ripe": {CLASSES[c]: int(called_ripe[c]) for c in present},
    }


def _coco(images: Sequence[Detections]) -> COCO:
    rows = [
        {
            "image_id": image,
            "category_id": int(maturity),
            "bbox": [*box[:2], *(box[2:] - box[:2])],
            "area": area(box),
            "score": confidence,
            "iscrowd": 0,
        }
        for image, each in enumerate(images)
        for box, maturity, confidence in zip(each.boxes_px, each.maturity, each.scores, strict=True)
    ]
    coco = COCO()
    coco.dataset = {
        "images": [{"id": image} for image in range(len(images))],
        "categories": [{"id": maturity} for maturity in range(len(CLASSES))],
        "annotations": [{"id": number, **row} for number, row in enumerate(rows, start=1)],
    }
    coco.createIndex()
    return coco
