"""A calibrated camera: from pixels to directions."""

import cv2
import numpy as np

from softgrip.errors import InputError, require_between
from softgrip.v1.vision_pb2 import Camera
from softgrip_vision.boxes import Floats

_COEFFICIENTS = {"plumb_bob": (4, 5, 8, 12, 14), "rational_polynomial": (8, 12, 14), "equidistant": (4,)}
_UNTIL = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 50, 1e-6)


class Lens:
    def __init__(self, camera: Camera, width_px: int, height_px: int) -> None:
        if (camera.width_px, camera.height_px) != (width_px, height_px):
            raise InputError(
                f"the calibration is for {camera.width_px} × {camera.height_px} px, "
                f"but the image is {width_px} × {height_px} px"
            )
        fx, fy = (require_between("a focal length in px", f, 50, 1e6) for f in (camera.fx_px, camera.fy_px))
        cx = require_between("the principal point's x", camera.cx_px, 1, width_px)
        cy = require_between("the principal point's y", camera.cy_px, 1, height_px)
        self._model = camera.distortion_model.lower() or "plumb_bob"
        if self._model not in _COEFFICIENTS:
            raise InputError(f"the distortion model must be one of {', '.join(_COEFFICIENTS)}")
        self._distortion = np.array(camera.distortion or [0.0] * _COEFFICIENTS[self._model][0])
        if len(self._distortion) not in _COEFFICIENTS[self._model] or not np.isfinite(self._distortion).all():
            raise InputError(f"{list(camera.distortion)[:15]} are not {self._model} coefficients")
        self._matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        self.focal_px = (fx * fy) ** 0.5

    def directions(self, points_px: Floats) -> Floats:
        """Where the ray through each point meets the plane z = 1."""
        # A calibration counts from pixel centres; softgrip counts from pixel edges.
        flat = np.ascontiguousarray(points_px - 0.5).reshape(-1, 1, 2)
        if self._model == "equidistant":
            rays = cv2.fisheye.undistortPoints(flat, self._matrix, self._distortion)
            return np.asarray(rays, float).reshape(points_px.shape)
        ideal_px = cv2.undistortImagePoints(flat, self._matrix, self._distortion, None, _UNTIL)
        offsets_px = np.asarray(ideal_px, float).reshape(points_px.shape) - self._matrix[:2, 2]
        directions: Floats = offsets_px / self._matrix.diagonal()[:2]
        return directions
