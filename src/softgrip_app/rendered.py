"""The simulator's scenes, in the forms that vision takes."""

import functools

import numpy as np

from softgrip_sim.scene import random_scene
from softgrip_vision.boxes import Detections, area
from softgrip_vision.training.dataset import Photo


def training_photos(count: int) -> list[Photo]:
    rng = np.random.default_rng(2**31)  # tests, benchmarks and the demo use small seeds
    photos = []
    for _ in range(count):
        near_mm = rng.uniform(100, 260)
        scene = random_scene(
            rng,
            distance_mm=(near_mm, 1.3 * near_mm),
            clusters=int(rng.integers(2, 7)),
            per_cluster=14,
            leaves=int(rng.integers(5)),
        )
        boxes_px = scene.boxes_px.clip(0, scene.rgb.shape[1::-1] * 2)
        seen = scene.visible_share * area(boxes_px) / area(scene.boxes_px)
        maturity = np.array([berry.maturity for berry in scene.berries])
        truth = Detections(boxes_px, maturity, (seen > 0.35).astype(float))[seen > 0.05]
        photos.append(Photo(functools.partial(np.asarray, scene.rgb), truth, fully_labelled=True))
    return photos
