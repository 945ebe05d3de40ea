"""From a fruit's features to the belief that it is damaged."""

import functools
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel, Field

from softgrip.v1 import vision_pb2 as pb
from softgrip_vision.frames.boxes import Floats
from softgrip_vision.frames.images import Rgb
from softgrip_vision.soundness.features import FEATURES, SHIPPED, features_of, square_of

HEAD_FILE = "soundness.json"  # in a detector's version


class Head(BaseModel):
    """One linear layer, as it is stored. A fruit whose logit is positive is refused."""

    format_version: Literal[1] = 1
    bias: float
    weights: list[float] = Field(min_length=FEATURES, max_length=FEATURES)

    def logits(self, features: Floats) -> Floats:
        return features @ self.weights + self.bias

    def judge(self, rgb: Rgb, fruits: Sequence[pb.Fruit]) -> None:
        """Raises each fruit's `damage` to its own belief."""
        logits = self.logits(features_of(square_of(rgb, np.array(fruit.box_px)) for fruit in fruits))
        for fruit, belief in zip(fruits, (1 + np.tanh(logits / 2)) / 2, strict=True):
            fruit.damage = max(fruit.damage, belief)


@functools.cache
def shipped_head(crop_name: str) -> Head | None:
    path = SHIPPED / f"{crop_name}.json"
    return Head.model_validate_json(path.read_bytes()) if path.is_file() else None
