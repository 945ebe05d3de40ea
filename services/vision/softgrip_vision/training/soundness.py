"""Teaches the second look from labelled photos. It needs no torch."""

from collections.abc import Callable, Sequence

import numpy as np
from scipy.optimize import minimize

from softgrip.formats.classes import DAMAGED, MATURE
from softgrip_vision.frames.boxes import Floats, area
from softgrip_vision.soundness.features import FEATURES, features_of, square_of
from softgrip_vision.soundness.head import HEAD_FILE, Head
from softgrip_vision.training.photo import Photo

_LEAST_PX = 20
_MOST_SOUND = 2000  # more would only take longer
# In logits. A fruit that is judged rightly by more teaches nothing.
_SOUND_MARGIN = 0.3
_DAMAGED_MARGIN = 1.0
_STIFFNESS = 7.0  # against a change of the weights
_UNTAUGHT = Head(bias=-1, weights=[0] * FEATURES)


def taught_files(
    start: Head | None, photos: Sequence[Photo], progress: Callable[[float], None]
) -> dict[str, bytes]:
    """What a detector's version needs of its own head. With no `start`, it takes ripe and damaged fruit."""
    sound_px = [_boxes_px(photo, MATURE) for photo in photos]
    every = 1 + sum(map(len, sound_px)) // _MOST_SOUND
    sound = []
    damaged = []
    for number, photo in enumerate(photos):
        progress(number / len(photos))
        rgb = photo.pixels()
        sound.append(features_of(square_of(rgb, box) for box in sound_px[number][number % every :: every]))
        damaged.append(features_of(square_of(rgb, box) for box in _boxes_px(photo, DAMAGED)))
    head = start
    if any(map(len, sound)) and (start or any(map(len, damaged))):
        head = nearest_head(start or _UNTAUGHT, np.vstack(sound), np.vstack(damaged))
    return {HEAD_FILE: head.model_dump_json().encode()} if head else {}


def _boxes_px(photo: Photo, meaning: int) -> Floats:
    truth = photo.truth
    counted = (truth.scores > 0) & (area(truth.boxes_px) >= _LEAST_PX**2)
    return truth[counted & (truth.maturity == meaning)].boxes_px


def nearest_head(start: Head, sound: Floats, damaged: Floats) -> Head:
    """The least change to `start` that judges these fruit rightly, so that it keeps what else it knows."""
    features = np.vstack([sound, damaged])
    signs = np.repeat([-1.0, 1.0], [len(sound), len(damaged)])
    # About the sound fruit's mean, what sets this farm apart goes to the bias, which may move freely.
    centre = sound.mean(axis=0)
    inputs = signs[:, None] * np.column_stack([features - centre, np.ones(len(features))])
    stiffness = np.append(np.full(FEATURES, _STIFFNESS), 1.0)
    wanted = np.where(signs > 0, _DAMAGED_MARGIN, _SOUND_MARGIN) - signs * start.logits(features)

    def loss(change: Floats) -> tuple[float, Floats]:
        shortfalls = np.maximum(0, wanted - inputs @ change)
        value = shortfalls @ shortfalls + stiffness @ change**2
        return value, 2 * (stiffness * change - shortfalls @ inputs)

    change = minimize(loss, np.zeros(FEATURES + 1), jac=True, method="L-BFGS-B").x
    weights = start.weights + change[:-1]
    return Head(bias=start.bias + change[-1] - centre @ change[:-1], weights=weights.tolist())
