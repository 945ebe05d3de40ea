"""The arm and its camera as they go along the row."""

import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from softgrip import poses
from softgrip.api.follower import Follower
from softgrip.api.frame import Frame
from softgrip.api.harvesting.arm import Arm
from softgrip.api.harvesting.mount import Mount
from softgrip.api.obstacles import Obstacle
from softgrip.api.results import Pick, View
from softgrip.errors import InputError, RobotError
from softgrip.poses import Matrix, Vector
from softgrip.v1.vision_pb2 import Questions

log = logging.getLogger(__name__)

FAST_M_S = 1.0
_MOST_RODS = 12
_SETTLED_MM = 1.5  # a view is taken again if the camera's place was further off than this
_MOST_FITS = 3
_ARRIVED_MM = 20.0


class Station:
    """Owns where the hand is, where the camera is on it, and the latest rods that were seen."""

    def __init__(
        self,
        arm: Arm,
        camera: Follower,
        crop: str,
        *,
        on_view: Callable[[View], None],
        before_moving: Callable[[], None],
        raise_alarm: Callable[[str], None],
    ) -> None:
        self.arm = arm
        self.camera = camera
        self.pose_m: Matrix | None = None
        self._crop = crop
        self._on_view = on_view
        self._before_moving = before_moving
        self._raise_alarm = raise_alarm
        self._mount = Mount(arm.hand)
        self._rods: list[Obstacle] = []
        self._step_m: Sequence[float] = ()

    def move(
        self, *poses_m: Matrix, speed_m_s: float = FAST_M_S, until: Callable[[], bool] = lambda: False
    ) -> None:
        self._before_moving()
        self.pose_m = None
        self.pose_m = matrix("the pose that arm.move gives", self.arm.move(poses_m, speed_m_s, until))
        short_mm = 1000 * math.dist(origin_m(self.pose_m), origin_m(poses_m[-1]))
        if short_mm > _ARRIVED_MM and not until():
            raise self.fault(f"the arm stopped {short_mm:.0f} mm from where it was sent")

    def fault(self, detail: str) -> RobotError:
        """Raises the robot's alarm, and gives the error that ends the harvest."""
        self._raise_alarm(detail)
        return RobotError(detail)

    def cut(self, point_m: Vector) -> None:
        self._before_moving()
        self.arm.cut(point_m)

    def move_along(self) -> None:
        self._before_moving()
        before_m = origin_m(self.look_pose_m)
        self.arm.move_along()
        self.pose_m = self.look_pose_m if self.arm.in_row else None
        if self.pose_m:
            self._step_m = [
                after - before for after, before in zip(origin_m(self.pose_m), before_m, strict=True)
            ]

    def is_nearer_next(self, pick: Pick) -> bool:
        """Whether the next stop will have a better view of that fruit, if the base goes on as it came."""
        if not (self._step_m and pick.fruit.position_m):
            return False
        ahead_m2 = poses.dot(pick.fruit.position_m, self._step_m) - poses.dot(
            origin_m(self.look_pose_m), self._step_m
        )
        return ahead_m2 > poses.dot(self._step_m, self._step_m) / 2

    @property
    def look_pose_m(self) -> Matrix:
        return matrix("look_pose_m", self.arm.look_pose_m)

    def survey(self) -> View:
        """From the look pose, with empty fingers, which show where the camera is."""
        if self.pose_m != self.look_pose_m:
            self.move(self.look_pose_m)
        for _ in range(_MOST_FITS):
            view = self._look_for_fingers()
            if not (further_mm := view.message.findings.camera_shift_mm[:]):
                break
            before_mm = self._mount.shift_mm
            if knocked_mm := self._mount.add(tuple(further_mm)):
                alarm = f"the camera has moved {knocked_mm:.0f} mm on the hand; check its bracket"
                log.warning("%s", alarm)
                self._raise_alarm(alarm)
            if math.dist(before_mm, self._mount.shift_mm) > _SETTLED_MM:
                self._rods = []
            elif not self._mount.in_doubt:
                break
        return view

    def _look_for_fingers(self) -> View:
        """A camera that has shown them, and no longer does, may be too far off for any grasp to be safe."""
        for _ in range(_MOST_FITS):
            view = self._look(Questions(find_fingers=True))
            if view.message.findings.camera_shift_mm or not self._mount.is_fitted:
                return view
        raise self.fault("the camera no longer finds the fingers; check its bracket, and that both are clean")

    def look(self, about: Pick | None = None) -> View:
        """From where the hand is. The view's `sight` says what has become of that pick's fruit."""
        fruit = about.fruit if about else None
        if not (fruit and fruit.position_m and fruit.size):
            return self._look(Questions())
        ball_mm = [*(1000 * m for m in fruit.position_m), fruit.size.diameter_mm / 2]
        return self._look(Questions(ball_mm=ball_mm, ball_a=fruit.lab[1]))

    def _look(self, questions: Questions) -> View:
        frame = self._checked(self.arm.take_frame())
        reach = self.arm.reach
        self.camera.hand = self._mount.hand
        self.camera.reach = replace(reach, fixtures=(*reach.fixtures, *self._rods))
        view = self.camera.look(frame, self._mount.corrected(frame.capture), questions)
        self.arm.avoid([*self._rods, *view.obstacles])
        # A rod that one view shows may be behind a leaf or a finger in the next.
        self._rods = [*self._rods, *(each for each in view.obstacles if each.round)][-_MOST_RODS:]
        self._on_view(view)
        return view

    def _checked(self, frame: Frame) -> Frame:
        if not (
            isinstance(frame, Frame) and frame.message.HasField("depth") and frame.capture.HasField("pose")
        ):
            raise InputError("arm.take_frame must give a Frame with depth and the camera's pose_m")
        if self._crop and frame.message.crop not in ("", self._crop):
            raise InputError(
                f"the harvest is of {self._crop}, but the arm's frame names {frame.message.crop}"
            )
        frame.message.crop = frame.message.crop or self._crop
        return frame


def matrix(name: str, given: Any) -> Matrix:
    """An arm's pose, checked."""
    return poses.matrix_of(poses.pose_of(name, given))


def origin_m(pose_m: Matrix) -> Sequence[float]:
    return [row[3] for row in pose_m[:3]]


def drawn_back(pose_m: Matrix, front_m: Matrix) -> Matrix:
    """Along the approach of `front_m`, until it is no further forward than that."""
    approach = [row[2] for row in front_m[:3]]
    past_m = max(0.0, poses.dot(origin_m(pose_m), approach) - poses.dot(origin_m(front_m), approach))
    return poses.compose(poses.shift_of([-1000 * past_m * each for each in approach]), pose_m)
