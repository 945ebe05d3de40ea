"""Boxes as rows of x0, y0, x1, y1 in pixel edges: pixel 0 spans 0 to 1."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


@dataclass(frozen=True)
class Detections:
    boxes_px: Floats
    maturity: NDArray[np.int64]  # 0 immature, 1 semi-mature, 2 mature
    scores: Floats

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, keep: NDArray[np.bool_] | NDArray[np.int64] | slice) -> Self:
        return type(self)(self.boxes_px[keep], self.maturity[keep], self.scores[keep])

    @classmethod
    def none(cls) -> Self:
        return cls(np.zeros((0, 4)), np.zeros(0, np.int64), np.zeros(0))

    @classmethod
    def join(cls, parts: list[Self]) -> Self:
        return cls(
            np.concatenate([part.boxes_px for part in parts]),
            np.concatenate([part.maturity for part in parts]),
            np.concatenate([part.scores for part in parts]),
        )


def area(boxes: Floats) -> Floats:
    areas: Floats = (boxes[..., 2:] - boxes[..., :2]).clip(0).prod(axis=-1)
    return areas


def intersection(a: Floats, b: Floats) -> Floats:
    """The area that each of `a` shares with each of `b`."""
    low, high = np.maximum(a[:, None, :2], b[:, :2]), np.minimum(a[:, None, 2:], b[:, 2:])
    return area(np.concatenate([low, high], axis=-1))


def iou(a: Floats, b: Floats) -> Floats:
    shared = intersection(a, b)
    return shared / np.maximum(area(a)[:, None] + area(b) - shared, 1e-9)


def from_centres(relative: Floats, width_px: int, height_px: int) -> Floats:
    """From YOLO's cx, cy, w, h, each a share of the frame."""
    centres, halves = relative[:, :2], relative[:, 2:] / 2
    return np.asarray(np.hstack([centres - halves, centres + halves]) * np.tile([width_px, height_px], 2))
