"""Scores detections: the share of ripe fruit that a picker would find, and the COCO evaluator's mAP."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from scipy.optimize import linear_sum_assignment

from softgrip_vision.boxes import Detections, Floats, area, iou
from softgrip_vision.detector import DEFAULT_MIN_SCORE, Detector
from softgrip_vision.training.photo import Photo

CLASSES = ("immature", "semi_mature", "mature")


def evaluate(detector: Detector, photos: Sequence[Photo], from_px: float) -> dict[str, Any]:
    found, stems_px = zip(
        *(detector.detect_with_stems(p.pixels(), min_score=0.01) for p in photos), strict=True
    )
    truths = [photo.truth[photo.truth.scores > 0] for photo in photos]
    result = picking_scores(truths, found, from_px) | score(truths, found)
    if detector.decoding.stems and (labelled := sum(len(photo.stems_px) for photo in photos)):
        hits = [_pairs(_inside(each, p.stems_px)) for each, p in zip(stems_px, photos, strict=True)]
        result |= {
            "stems_found": sum(hits) / labelled,
            "stem_calls_per_label": sum(map(len, stems_px)) / labelled,
        }
    return result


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
        "map50": float(precision[0, present].mean()),
        "map50_95": float(precision[:, present].mean()),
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
