"""The simulator's scenes, as training photos and as the demo's frame."""

import functools

import cv2
import numpy as np

from softgrip.crops import Crop
from softgrip.errors import require_between
from softgrip.models.crops import CropStore
from softgrip.models.learning import Task
from softgrip.v1 import vision_pb2 as pb
from softgrip_sim.scene import Scene, random_berry, random_scene, render, sensed_depth
from softgrip_vision.boxes import Detections, area
from softgrip_vision.training.photo import Photo


def photos_for(task: Task) -> list[Photo]:
    count = int(require_between("rendered", task.spec.rendered, 0, 2000))
    return training_photos(count, CropStore(task.store, task.home).get(task.spec.crop))


def training_photos(count: int, crop: Crop) -> list[Photo]:
    rng = np.random.default_rng(2**31)  # tests, benchmarks and the demo use small seeds
    photos = []
    for _ in range(count):
        near_mm = rng.uniform(100, 260)
        scene = random_scene(
            rng,
            crop=crop,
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


def frame_of(scene: Scene, rng: np.random.Generator) -> pb.Frame:
    """As a close-range depth camera would deliver it, with depth in tenths of a millimetre."""
    height, width, _ = scene.rgb.shape
    counts = np.rint(10 * sensed_depth(rng, scene)).astype(np.uint16)
    colour, depth = (cv2.imencode(".png", image)[1].tobytes() for image in (scene.rgb[..., ::-1], counts))
    camera = pb.Camera(width_px=width, height_px=height, cx_px=(width - 1) / 2, cy_px=(height - 1) / 2)
    camera.fx_px = camera.fy_px = scene.focal_px
    return pb.Frame(
        image=pb.Image(encoded=colour),
        depth=pb.Depth(image=pb.Image(encoded=depth), scale_mm=0.1),
        camera=camera,
    )


def demo_frame() -> pb.Frame:
    rng = np.random.default_rng(7)
    cluster = [  # x, y, z, diameter and maturity
        (-30, -12, 118, 19.5, 2),
        (-11, -19, 124, 15.0, 1),
        (-15, 16, 116, 17.0, 2),
        (6, -8, 126, 13.5, 0),
        (30, 14, 120, 21.0, 2),
        (12, 22, 125, 14.0, 0),
    ]
    berries = [random_berry(rng, np.array(row[:3], float), row[4], row[3], 0.68) for row in cluster]
    return frame_of(render(rng, berries), rng)
