"""Labelled pictures: a whole photo, and the square cut from photos that one training step sees."""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from softgrip_vision.boxes import Detections, Floats
from softgrip_vision.images import Rgb

SAMPLE_PX = 256


@dataclass(frozen=True)
class Photo:
    pixels: Callable[[], Rgb]  # decoded on demand, so that a large set needs little memory
    truth: Detections
    fingerprint: str = ""
    fully_labelled: bool = False  # true of rendered scenes only
    stems_px: Floats = field(default_factory=lambda: np.zeros((0, 4)))


@dataclass
class Sample:
    rgb: Rgb
    truth: Detections  # stems too. A score of 0 marks fruit too hidden to count either way
    fully_labelled: NDArray[np.bool_]  # for each pixel
