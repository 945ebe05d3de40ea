"""Tries the hand's poses around one fruit."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from softgrip.v1 import vision_pb2 as pb
from softgrip_vision.boxes import Floats
from softgrip_vision.depth import Depth
from softgrip_vision.grasping.clearance import Poses, clearances_mm, distances_mm
from softgrip_vision.grasping.surroundings import Patch, cross, skin_radius_mm, square_to, unit

MIN_CLEARANCE_MM = 0.5
AMPLE_MM = 3.0  # more room than this is no better
_FAR_MM = 5.0  # the most that is reported
_TILT = math.radians(20)  # any further from the line of sight, and the way in is through space not seen
_OFF_AXIS = 0.3  # the most that a long fruit's closing axis may lean along it


def _hand_axes(tilt: float, sides_deg: Sequence[float]) -> Floats:
    """In a frame whose z is the line of sight, and whose x is the preferred closing axis."""
    poses = []
    for side in np.radians(sides_deg):
        approach = np.array(
            [math.sin(tilt) * math.cos(side), math.sin(tilt) * math.sin(side), math.cos(tilt)]
        )
        first = square_to(approach, np.array([1.0, 0, 0]))
        for turn in np.radians(range(0, 180, 15)):
            closing = math.cos(turn) * first + math.sin(turn) * cross(approach, first)
            poses.append([closing, cross(approach, closing), approach])
    return np.array(poses).transpose(1, 0, 2)


_STRAIGHT, _TILTED = _hand_axes(0, [0]), _hand_axes(_TILT, range(0, 360, 60))


class _Trial(NamedTuple):
    poses: Poses
    ruled_out: Floats  # for each pose, 0 or minus infinity
    points_mm: Floats
    to_balls_mm: Floats
    to_points_mm: Floats


class Search:
    """Owns one fruit's surroundings, and the distance from each pose that it has tried to each of them."""

    def __init__(
        self, fruit: pb.Fruit, patch: Patch, balls: Floats, depth_mm: Depth, fingers: pb.Fingers
    ) -> None:
        self._fruit, self._patch, self._fingers, self._size_px = fruit, patch, fingers, depth_mm.shape[::-1]
        diameter_mm = fruit.size.diameter_mm
        self._travel_mm = max(50, 1.5 * diameter_mm)
        self._margin_mm = max(0.2 * diameter_mm, 3 * fruit.size.diameter_sd_mm) + 2
        self._hand_mm = math.hypot(
            (diameter_mm + self._margin_mm) / 2 + fingers.thickness_mm, fingers.width_mm / 2
        )
        self._points_mm = patch.points_mm(depth_mm, 2.7 * self._hand_mm, fingers.reach_mm + self._hand_mm)
        offsets_mm = balls[:, :3] - patch.centre_mm
        apart_mm = np.sqrt((offsets_mm**2).sum(axis=1))
        # A second box on the same fruit is no neighbour.
        near = (apart_mm < self._travel_mm + balls[:, 3]) & (apart_mm > 0.3 * diameter_mm)
        self.neighbours: list[int] = np.flatnonzero(near).tolist()
        self._centres_mm, self._radii_mm = offsets_mm[near], balls[near, 3]
        turn = math.radians(fruit.outline.angle_deg)
        self._major = patch.direction((math.cos(turn), math.sin(turn)))
        self._axis = np.array(fruit.axis) if fruit.size.HasField("length_mm") and fruit.axis else None
        self._trials: list[_Trial] = []

    def best(self, earlier: Sequence[float]) -> pb.Grasp | None:
        """Of poses with ample room, the straightest, and the nearest to the `earlier` closing axis."""
        sight, preferred = self._patch.sight, self._major
        if earlier and abs(sight @ earlier) < 0.9:
            preferred = square_to(sight, np.array(earlier))
        elif self._axis is not None and abs(sight @ self._axis) < 0.95:
            preferred = unit(cross(sight, self._axis))
        frame, best = np.array([preferred, cross(sight, preferred), sight]), (-math.inf, 0, 0, 0.0)
        for number, (axes, tilt) in enumerate(((_STRAIGHT, 0.0), (_TILTED, _TILT))):
            self._trials.append(trial := self._try(axes @ frame, tilt))
            room_mm = clearances_mm(trial.to_balls_mm, trial.to_points_mm) + trial.ruled_out
            merit = np.minimum(room_mm, AMPLE_MM) + 0.5 * axes[0, :, 0] ** 2 - 0.5 * number
            choice = int(np.where(room_mm < MIN_CLEARANCE_MM, -np.inf, merit).argmax())
            if room_mm[choice] >= MIN_CLEARANCE_MM:
                best = max(best, (float(merit[choice]), number, choice, float(room_mm[choice])))
            if best[3] > AMPLE_MM / 2:
                break
        _, number, choice, clearance_mm = best
        return self._grasp(self._trials[number].poses, choice, clearance_mm) if clearance_mm else None

    def fits_without(self, neighbour: int, fruit: pb.Fruit) -> bool:
        """Whether any pose that was tried has room once that fruit is gone."""
        gone = self.neighbours.index(neighbour)
        others = np.arange(len(self.neighbours)) != gone
        for trial in self._trials:
            left = ((trial.points_mm - self._centres_mm[gone]) ** 2).sum(axis=1) > skin_radius_mm(fruit) ** 2
            room_mm = clearances_mm(trial.to_balls_mm[:, others], trial.to_points_mm[:, left])
            if (room_mm + trial.ruled_out).max() >= MIN_CLEARANCE_MM:
                return True
        return False

    def _try(self, axes: Floats, tilt: float) -> _Trial:
        fruit, patch, fingers, closings = self._fruit, self._patch, self._fingers, axes[0]
        flatness = (fruit.outline.minor_px / fruit.outline.major_px) ** 2 if self._axis is None else 1
        minor = cross(patch.sight, self._major)
        widths_mm = fruit.size.diameter_mm * np.sqrt(1 - (1 - flatness) * (closings @ minor) ** 2)
        poses = Poses(axes, widths_mm, widths_mm + self._margin_mm)
        backs_mm = closings * (poses.openings_mm[:, None] / 2 + fingers.thickness_mm)
        backs_px = patch.pixels(np.array([backs_mm, -backs_mm]))
        barred = ((backs_px < 0) | (backs_px > self._size_px)).any(axis=(0, 2))  # not seen to be free
        if self._axis is not None:
            barred |= np.abs(closings @ self._axis) > _OFF_AXIS
        along_mm, slope = self._points_mm @ patch.sight, math.tan(tilt)
        aside_mm2 = np.einsum("pa,pa->p", self._points_mm, self._points_mm) - along_mm**2
        near = aside_mm2 < (self._hand_mm + _FAR_MM + slope * np.abs(along_mm)) ** 2
        points_mm = self._points_mm[near & (along_mm < fingers.reach_mm + _FAR_MM + slope * self._hand_mm)]
        to_mm = distances_mm(np.concatenate([self._centres_mm, points_mm]), poses, fingers, self._travel_mm)
        balls = len(self.neighbours)
        return _Trial(
            poses,
            np.where(barred, -np.inf, 0),
            points_mm,
            to_mm[:, :balls] - self._radii_mm,
            to_mm[:, balls:],
        )

    def _grasp(self, poses: Poses, choice: int, clearance_mm: float) -> pb.Grasp:
        (closing, across, approach), opening_mm = poses.axes[:, choice], float(poses.openings_mm[choice])
        pull, half_mm, arrow_mm = (
            self._pull(approach),
            self._fingers.width_mm / 2,
            1.5 * self._fruit.size.diameter_mm,
        )
        face_mm, back_mm = opening_mm / 2, opening_mm / 2 + self._fingers.thickness_mm
        finger = np.array([(face_mm, -half_mm), (face_mm, half_mm), (back_mm, half_mm), (back_mm, -half_mm)])
        corners_mm = finger @ [closing, across]
        points_px = self._patch.pixels(
            np.concatenate([corners_mm, -corners_mm, [-arrow_mm * approach, arrow_mm * pull]])
        )
        return pb.Grasp(
            centre_mm=self._fruit.centre_mm,
            approach=approach.tolist(),
            closing=closing.tolist(),
            pull=pull.tolist(),
            width_mm=float(poses.widths_mm[choice]),
            opening_mm=opening_mm,
            clearance_mm=min(clearance_mm, _FAR_MM),
            fingers_px=points_px[:8].ravel().tolist(),
            approach_from_px=points_px[8].tolist(),
            pull_to_px=points_px[9].tolist(),
        )

    def _pull(self, approach: Floats) -> Floats:
        """Back along the approach, and as much away from the stem where its side is known."""
        fruit, away = self._fruit, np.array(self._fruit.axis or approach)
        if not fruit.axis and fruit.stem_box_px:
            x0, y0, x1, y1 = fruit.stem_box_px
            from_stem_px = (
                fruit.outline.centre_x_px - (x0 + x1) / 2,
                fruit.outline.centre_y_px - (y0 + y1) / 2,
            )
            away = self._patch.direction(from_stem_px) if any(from_stem_px) else approach
        return unit(away - (away @ approach) * approach - approach)
