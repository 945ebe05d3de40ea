"""A simulated depth camera on a wrist, before the simulator's row."""

from typing import NamedTuple

import cv2
import numpy as np

from softgrip.captures import capture_at
from softgrip.v1 import vision_pb2 as pb
from softgrip_sim.bodies import Vector
from softgrip_sim.row import Hand, Row
from softgrip_sim.scene import Scene, sensed_depth

_SHAKE_MM, _SHAKE_DEG = 1.5, 0.7  # which the robot's pose knows of
_POSE_SD_MM, _POSE_SD_DEG = 1.0, 0.3  # which it does not
_LOOK_S = 0.3


class Look(NamedTuple):
    frame: pb.Frame
    capture: pb.Capture
    # The truth, which softgrip never gets.
    scene: Scene
    numbers: list[int]  # of the scene's berries in the row
    origin_mm: Vector
    turn: Vector

    def hand_at(self, grasp: pb.Grasp) -> Hand:
        """Where an arm that follows this frame's grasp puts its fingers."""
        centre_mm, approach, closing = (
            np.array([grasp.centre_mm, grasp.approach, grasp.closing]) @ self.turn.T
        )
        return Hand(centre_mm + self.origin_mm, approach, closing, grasp.opening_mm)


def look_at(row: Row, place_mm: Vector, rng: np.random.Generator) -> Look:
    row.time_s += _LOOK_S
    origin_mm, spin = place_mm + rng.normal(0, _SHAKE_MM, 3), np.radians(rng.normal(0, _SHAKE_DEG, 3))
    turn = np.asarray(cv2.Rodrigues(spin)[0], float)
    scene, numbers = row.view(rng, origin_mm, turn)
    believed = spin + np.radians(rng.normal(0, _POSE_SD_DEG, 3))
    half = np.linalg.norm(believed) / 2
    pose = pb.Pose(
        position_mm=origin_mm + rng.normal(0, _POSE_SD_MM, 3),
        orientation_xyzw=[*(np.sin(half) * believed / (2 * half)), np.cos(half)],
    )
    capture = capture_at(row.time_s, "wrist_camera_optical_frame", pose)
    return Look(_frame(scene, rng), capture, scene, numbers, origin_mm, turn)


def _frame(scene: Scene, rng: np.random.Generator) -> pb.Frame:
    """As realsense-ros delivers it: raw, with depth in whole millimetres, rounded down."""
    height, width, _ = scene.rgb.shape

    def image(encoding: str, pixels: np.ndarray) -> pb.Image:
        return pb.Image(
            raw=pb.RawImage(width_px=width, height_px=height, encoding=encoding, data=pixels.tobytes())
        )

    camera = pb.Camera(width_px=width, height_px=height, cx_px=(width - 1) / 2, cy_px=(height - 1) / 2)
    camera.fx_px = camera.fy_px = scene.focal_px
    depth = pb.Depth(image=image("16UC1", sensed_depth(rng, scene).astype("<u2")), scale_mm=1)
    return pb.Frame(image=image("rgb8", scene.rgb), depth=depth, camera=camera)
