"""What a program gets back. Each field has the name and the meaning that the protos give it.

What is absent is None. A pose is 4 × 4, in metres, in the frame that the camera's `pose_m` was given in,
or else in the camera's own. Vectors that end in `_mm` are always in the camera's.
"""

import functools
from dataclasses import dataclass, field
from datetime import datetime
from typing import Self

from softgrip import poses
from softgrip.api.enums import (
    DetachMethod,
    ForceSource,
    HoldEventKind,
    Maturity,
    Outcome,
    Policy,
    Reason,
    Sight,
)
from softgrip.api.from_wire import from_wire, read_when_asked
from softgrip.api.obstacles import Obstacle
from softgrip.errors import InputError, RefusedError
from softgrip.poses import Matrix, Vector
from softgrip.v1 import command_pb2, picker_pb2, vision_pb2


@dataclass(frozen=True)
class Detach:
    """How to part a held fruit from its plant."""

    method: DetachMethod
    cut_sd_mm: float | None
    stem_sd_deg: float | None
    note: str
    message: vision_pb2.Detach = field(repr=False)
    camera_pose_m: Matrix = field(repr=False)

    @functools.cached_property
    def poses_m(self) -> tuple[Matrix, ...]:
        """For the hand to pass through, after any cut."""
        return tuple(poses.compose(self.camera_pose_m, poses.matrix_of(pose)) for pose in self.message.poses)

    @property
    def draw_pose_m(self) -> Matrix | None:
        """Where the hand must go before the cut, if the stem has to be drawn clear of its neighbours."""
        if not self.message.HasField("draw_pose"):
            return None
        return poses.compose(self.camera_pose_m, poses.matrix_of(self.message.draw_pose))

    @property
    def cut_m(self) -> Vector | None:
        return poses.placed_m(self.camera_pose_m, self.message.cut_mm) if self.message.cut_mm else None

    @property
    def stem(self) -> Vector | None:
        """The unit vector along it, towards the plant."""
        return poses.turned(self.camera_pose_m, self.message.stem) if self.message.stem else None


@dataclass(frozen=True)
class Grasp:
    """One way to put the fingers around a fruit."""

    centre_mm: Vector
    approach: Vector
    closing: Vector
    pull: Vector
    width_mm: float
    opening_mm: float
    clearance_mm: float
    cost: float
    order: int
    frees: int
    detach: Detach | None
    fingers_px: Vector = field(repr=False)
    approach_from_px: Vector = field(repr=False)
    pull_to_px: Vector = field(repr=False)
    message: vision_pb2.Grasp = field(repr=False, compare=False)
    camera_pose_m: Matrix = field(repr=False)

    @property
    def pose_m(self) -> Matrix:
        """Where the hand's frame must go: z along the approach, and x along the closing axis."""
        return self._pose_m(0)

    @property
    def start_pose_m(self) -> Matrix:
        """From here, the straight way in has been checked."""
        return self._pose_m(self.message.way_in_mm)

    def _pose_m(self, back_mm: float) -> Matrix:
        across = poses.cross(self.approach, self.closing)
        rows = [
            (x, y, z, (centre_mm + self.message.offset_mm * x - back_mm * z) / 1000)
            for x, y, z, centre_mm in zip(self.closing, across, self.approach, self.centre_mm, strict=True)
        ]
        return poses.compose(self.camera_pose_m, (*rows, poses.IDENTITY[3]))


@dataclass(frozen=True)
class Ellipse:
    centre_x_px: float
    centre_y_px: float
    major_px: float
    minor_px: float
    angle_deg: float


@dataclass(frozen=True)
class Size:
    diameter_mm: float
    thickness_mm: float
    diameter_sd_mm: float
    thickness_sd_mm: float
    length_mm: float | None


@dataclass(frozen=True)
class Fruit:
    """One fruit, as a frame shows it."""

    box_px: Vector
    score: float
    maturity: Maturity
    maturity_score: float
    maturity_score_sd: float
    lab: Vector
    lch: Vector
    outline: Ellipse
    visible_share: float
    size: Size | None
    centre_mm: Vector | None
    reason: Reason | None
    detail: str
    warning: str
    ripe_share: float
    damage: float
    cut_px: Vector | None
    cut_sd_px: float
    stem_px: Vector | None
    stem_direction_px: Vector | None
    stem_box_px: Vector | None
    grip_px: Vector | None
    axis_px: Vector | None
    axis: Vector | None
    grasp: Grasp | None
    track_id: int
    views: int
    message: vision_pb2.Fruit = field(repr=False, compare=False)
    camera_pose_m: Matrix = field(repr=False)

    @functools.cached_property
    def grasps(self) -> tuple[Grasp, ...]:
        """Best first, so `grasp` is the first of them."""
        others = (from_wire(Grasp, other, self.camera_pose_m) for other in self.message.other_grasps)
        return (self.grasp, *others) if self.grasp else ()

    @property
    def position_m(self) -> Vector | None:
        return poses.placed_m(self.camera_pose_m, self.centre_mm) if self.centre_mm else None


@dataclass(frozen=True)
class ForceWindow:
    hold_min_n: float
    target_n: float
    setting_n: float
    limit_n: float


@dataclass(frozen=True)
class GripOrder:
    crop: str
    window: ForceWindow
    diameter_mm: float
    diameter_tolerance_mm: float
    diameter_sd_mm: float
    opening_mm: float
    max_squeeze_mm: float
    hold_s: float
    stiffness_n_mm: float
    friction: float
    stem_reach_mm: float
    carry_min_n: float
    fixed_width: bool
    firm: bool
    quick: bool
    cut: bool


@dataclass(frozen=True)
class GripperProfile:
    name: str
    floor_n: float
    max_n: float
    tolerance: float
    stroke_mm: float
    has_force_sensor: bool
    calibrated: bool
    simulated: bool
    set_in_percent: bool
    convention: float
    overshoot_mm: float | None
    sensor_delay_s: float | None
    pads_mm_n: float
    stall_n: float


@dataclass(frozen=True)
class WindowBasis:
    hardness_limit_n: float | None
    crop_ceiling_n: float
    robot_ceiling_n: float
    load_n: float
    friction: float
    slip_margin: float
    gripper: GripperProfile


@dataclass(frozen=True)
class Sample:
    time_s: float
    force_n: float
    width_mm: float


@dataclass(frozen=True)
class Outlook:
    time_s: float
    ahead_s: Vector
    force_n: Vector
    low_n: Vector
    high_n: Vector


@dataclass(frozen=True)
class Alarm:
    time_s: float
    reason: Reason
    detail: str


@dataclass(frozen=True)
class HoldEvent:
    """Something that a program may want to act on, while it pulls and carries."""

    kind: HoldEventKind
    time_s: float
    pull_n: float
    stop_pulling: bool


@dataclass(frozen=True)
class PickResult:
    state: Outcome
    reason: Reason | None
    detail: str
    detached: bool | None
    carried_mm: float | None
    cycle_s: float | None
    peak_force_n: float | None
    peak_pull_n: float | None
    force_source: ForceSource | None
    held_from_s: float | None
    applied_s: float | None
    stiffness_n_mm: float | None
    felt_diameter_mm: float | None
    limit_n: float | None
    resqueezes: int
    slips: int
    forecasts: int
    relaxation_model: str
    events: tuple[HoldEvent, ...]
    alarms: tuple[Alarm, ...]
    trace: tuple[Sample, ...] = field(repr=False)
    outlooks: tuple[Outlook, ...] = field(repr=False)


# A program reads few of the picks of a frame.
@read_when_asked("fruit", "result", "order", "basis", "planned_at", "expires_at")
@dataclass(frozen=True)
class Pick:
    """One fruit, from its plan to its outcome."""

    pick_id: str
    robot_id: str
    frame_id: str
    fruit_id: str
    crop: str
    cultivar: str
    block: str
    row: str
    fruit: Fruit
    result: PickResult
    order: GripOrder | None
    basis: WindowBasis | None
    hardness_n: float | None
    mass_g: float | None
    policy: Policy
    models: tuple[str, ...]
    planned_at: datetime
    expires_at: datetime
    misses: int
    given_up: bool
    simulated: bool
    uncalibrated: bool
    message: picker_pb2.Pick = field(repr=False, compare=False)

    @classmethod
    def of(cls, message: picker_pb2.Pick) -> Self:
        return from_wire(cls, message, _camera_pose_m(message.capture))

    @property
    def outcome(self) -> Outcome:
        return self.result.state

    @property
    def reason(self) -> Reason | None:
        return self.result.reason

    @property
    def detail(self) -> str:
        return self.result.detail

    @property
    def capture(self) -> vision_pb2.Capture:
        return self.message.capture


@dataclass(frozen=True)
class View:
    """What one frame of a stream shows: `picks` to take, in order, and the `others`."""

    picks: tuple[Pick, ...]
    others: tuple[Pick, ...]
    number: int
    skipped: int
    message: picker_pb2.FollowResponse = field(repr=False, compare=False)

    @classmethod
    def of(cls, message: picker_pb2.FollowResponse) -> Self:
        return from_wire(cls, message, _camera_pose_m(message.capture))

    @property
    def capture(self) -> vision_pb2.Capture:
        return self.message.capture

    @functools.cached_property
    def obstacles(self) -> tuple[Obstacle, ...]:
        """For an arm's planner: the hard things near its ripe fruit, but for the reach's fixtures."""
        return tuple(map(Obstacle.of, self.message.findings.obstacles))

    @property
    def sight(self) -> Sight | None:
        """Of the fruit that the frame was asked about."""
        return Sight(self.message.findings.sight) if self.message.findings.sight else None


@dataclass(frozen=True)
class Record:
    """A stored pick, with its picture while that is kept."""

    pick: Pick
    image: vision_pb2.Image | None = field(repr=False)
    message: picker_pb2.GetPickResponse = field(repr=False, compare=False)

    @classmethod
    def of(cls, message: picker_pb2.GetPickResponse) -> Self:
        return from_wire(cls, message, _camera_pose_m(message.pick.capture))


@dataclass(frozen=True)
class GatewayStatus:
    """How a robot is."""

    stopped: bool
    stopped_at_robot: bool
    stop_id: int
    active_pick_id: str
    alarm: str
    fault: str
    gripper: GripperProfile
    ceiling_n: float
    spooled: int
    permit_s: float | None
    time_s: float
    epoch: int
    lease_expires_s: float
    message: command_pb2.GatewayStatus = field(repr=False, compare=False)

    @classmethod
    def of(cls, message: command_pb2.GatewayStatus) -> Self:
        return from_wire(cls, message)

    def require_released(self) -> None:
        """For a program that is about to move the arm or begin a pick."""
        if self.active_pick_id:
            raise RefusedError(
                "an earlier pick was never released, so there may be a fruit in the fingers; "
                "with `softgrip serve --gripper URL` or the gateway running, use `softgrip release`"
            )


@dataclass(frozen=True)
class FleetStop:
    stopped: tuple[str, ...]
    unconfirmed: tuple[str, ...]


def require_pick(pick: Pick) -> Pick:
    if not isinstance(pick, Pick):
        raise InputError(f"a pick comes from `plan` or `look`, and is not a {type(pick).__name__}")
    return pick


def _camera_pose_m(capture: vision_pb2.Capture) -> Matrix:
    return poses.matrix_of(capture.pose) if capture.HasField("pose") else poses.IDENTITY
