"""What DINOv2 makes of a fruit's picture. Stored heads depend on this network, and on how it is fed."""

import functools
from collections.abc import Iterable
from importlib import resources

import cv2
import numpy as np
from onnxruntime import InferenceSession

from softgrip.models.onnx_session import open_session
from softgrip_vision.colour.light import brightened
from softgrip_vision.frames.boxes import Floats, middles
from softgrip_vision.frames.images import Rgb

SHIPPED = resources.files(__package__) / "shipped"
NETWORK_FILE = "features.onnx"
FEATURES = 768
SQUARE_PX = 112
MARGIN = 1.25  # the square's side, over the box's longer one
_OUTSIDE = (114, 114, 114)


def square_of(rgb: Rgb, box_px: Floats) -> Rgb:
    """The fruit and a little around it. What lies outside the frame is grey."""
    side_px = max(2, round(MARGIN * max(box_px[2:] - box_px[:2])))
    left, top = np.rint(middles(box_px) - side_px / 2).astype(int).tolist()
    inside = rgb[max(0, top) : top + side_px, max(0, left) : left + side_px]
    above = max(0, -top)
    before = max(0, -left)
    below = side_px - above - inside.shape[0]
    after = side_px - before - inside.shape[1]
    whole = cv2.copyMakeBorder(inside, above, below, before, after, cv2.BORDER_CONSTANT, value=_OUTSIDE)
    how = cv2.INTER_AREA if side_px > SQUARE_PX else cv2.INTER_CUBIC
    return np.asarray(cv2.resize(whole, (SQUARE_PX, SQUARE_PX), interpolation=how), np.uint8)


def features_of(squares: Iterable[Rgb]) -> Floats:
    """One at a time: in a batch, the rounding to 8 bits would make each depend on the others."""
    rows = [_session().run(None, {"rgb": brightened(square)})[0] for square in squares]
    return np.reshape(rows, (-1, FEATURES)).astype(float)


@functools.cache
def _session() -> InferenceSession:
    return open_session((SHIPPED / NETWORK_FILE).read_bytes())
