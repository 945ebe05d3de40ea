"""Where a camera truly is on its hand, as the fingers in its own view show."""

import copy
import dataclasses
import math
import statistics
from collections import deque

from softgrip import poses
from softgrip.api.hands import Hand
from softgrip.poses import Vector
from softgrip.v1.vision_pb2 import Capture

_KEPT = 9  # fits, whose median follows a slow change
_KNOCK_MM = 3.5


class Mount:
    """Owns the latest fits. Each is a shift from the place that the robot states, in the hand's frame."""

    def __init__(self, stated: Hand) -> None:
        self.hand = stated
        self.shift_mm: Vector = (0.0, 0.0, 0.0)
        self._stated = stated
        self._fits_mm: deque[Vector] = deque(maxlen=_KEPT)
        self._stray_mm: Vector | None = None

    @property
    def is_fitted(self) -> bool:
        return bool(self._fits_mm)

    @property
    def in_doubt(self) -> bool:
        """Whether the last fit was far from those before it. Only another can tell a knock from a leaf."""
        return self._stray_mm is not None

    def add(self, further_mm: Vector) -> float:
        """Takes a fit from the place in use. Gives how far the camera has been knocked, if it has."""
        fit_mm = tuple(a + b for a, b in zip(self.shift_mm, further_mm, strict=True))
        x_mm, y_mm, z_mm = further_mm
        # Many fingers reach further as they close, so a change along the approach counts by half.
        knocked_mm = math.hypot(x_mm, y_mm, z_mm / 2) if self._fits_mm else 0
        stray_mm = self._stray_mm
        self._stray_mm = None
        if knocked_mm > _KNOCK_MM:
            if not stray_mm or math.dist(stray_mm, fit_mm) > _KNOCK_MM / 2:
                self._stray_mm = fit_mm
                return 0
            self._fits_mm.clear()
        self._fits_mm.append(fit_mm)
        self.shift_mm = tuple(map(statistics.median, zip(*self._fits_mm, strict=True)))
        stated_m = poses.matrix_of(self._stated.message.camera_pose)
        camera_m = poses.compose(poses.shift_of(self.shift_mm), stated_m)
        self.hand = dataclasses.replace(self._stated, camera_pose_m=camera_m)
        return knocked_mm if knocked_mm > _KNOCK_MM else 0

    def corrected(self, capture: Capture) -> Capture:
        """The robot has worked out its pose from the stated place."""
        capture = copy.deepcopy(capture)
        if self._fits_mm:
            in_hand_m = poses.matrix_of(self._stated.message.camera_pose)
            along_mm = [poses.dot(axis[:3], self.shift_mm) for axis in zip(*in_hand_m, strict=True)][:3]
            place_m = poses.placed_m(poses.matrix_of(capture.pose), along_mm)
            capture.pose.position_mm[:] = [1000 * each for each in place_m]
        return capture
