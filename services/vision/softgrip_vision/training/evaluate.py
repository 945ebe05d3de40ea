"""Scores detections with the COCO evaluator, and counts the error that spoils a punnet."""

import contextlib
import io
from collections.abc import Sequence
from typing import Any

import numpy as np
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from softgrip_vision.boxes import Detections, area, iou
from softgrip_vision.detector import DEFAULT_MIN_SCORE, Detector
from softgrip_vision.training.dataset import Photo

CLASSES = ("immature", "semi_mature", "mature")


def evaluate(detector: Detector, photos: Sequence[Photo]) -> dict[str, Any]:
    found = [detector.detect(photo.pixels(), min_score=0.01) for photo in photos]
    return score([photo.truth for photo in photos], found)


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
