"""A robot before a row of plants. It has no clock: time passes when `advance` is called."""

import copy
import random
from collections.abc import Callable
from pathlib import Path

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from softgrip.crops import shipped_crop
from softgrip.errors import InputError, require_between
from softgrip.grippers import Move, load_profile
from softgrip.rules.limits import highest_stall_n
from softgrip.v1.command_pb2 import GripperProfile
from softgrip_sim.bodies import Pose, Vector
from softgrip_sim.cell.arm import Arm
from softgrip_sim.cell.camera import WristCamera
from softgrip_sim.cell.growing import grow_row
from softgrip_sim.cell.habits import HABITS
from softgrip_sim.cell.path import speed_towards
from softgrip_sim.cell.scenery import Scenery
from softgrip_sim.cell.supports import support
from softgrip_sim.physics.conditions import MIXED_ROWS, RowConditions
from softgrip_sim.physics.cutter import PARKED_MM, Cutter
from softgrip_sim.physics.driver import STEP_S, TICK_S, Mechanism
from softgrip_sim.physics.hands import SO_101, HandModel
from softgrip_sim.physics.poses import FACING, pose_of, rotation_by
from softgrip_sim.physics.world import World

# Of a fruit's strength: the force that is assumed to bruise it. No threshold has been published.
BRUISING_SHARE = 0.5

_TROLLEY_M_S = 0.2
_TROLLEY_M_S2 = 0.5
_STATIONS = 2  # for each cluster
# From the middle of the fruit.
_LOOK_M = np.array([-0.085, 0, -0.025])
_OVER_PUNNET_M = np.array([-0.095, 0, -0.065])
_DROP_M = np.array([0, 0, 0.045])  # from the hand to the punnet's rim
_WEAVE_M = np.array([0, 0, 0.012])  # every other look is from higher up
_OPEN_MM = 35.0
_SWAY = np.array([0.7, 1, 0.4])  # along each axis, over the wind's
_SWAY_RAD_S = (2, 7)
_GUST_RAD_S = 0.5
_FIXTURE_MARGIN_M = 0.005  # that an arm's planner keeps
_CUTTER_SLACK_MM = 6.0  # a cut that is asked for further outside the cutter's travel is out of its reach


class Cell:
    """Owns the arm, its hand and camera, and the plants. One thread at a time may use it."""

    def __init__(
        self,
        crop: str = "blueberry",
        arm: str | Path = "ur5e",
        seed: int = 0,
        clusters: int = 3,
        hand_eye_mm: float | None = None,
        hand: str | None = None,
        conditions: RowConditions = MIXED_ROWS,
    ) -> None:
        """One seed gives the same plants and conditions, whatever the arm, its hand and the error."""
        if crop not in HABITS:
            raise InputError(f"the simulated row grows {', '.join(HABITS)}, and not {crop}")
        require_between("the number of clusters", clusters, 1, 30)
        rng = random.Random(seed)
        drawn = conditions.draw(rng)
        self.drawn = drawn
        if hand_eye_mm is not None:
            drawn["hand_eye_mm"] = require_between("the hand-eye error in mm", hand_eye_mm, 0, 20)
        self.crop = shipped_crop(crop)
        self.arm = Arm(arm, hand, drawn["joint_rad_s2"])
        self.plants_m = self.arm.set_up()  # the first cluster
        self.on_tick: Callable[[], None] = lambda: None
        habit = HABITS[crop]
        self._habit = habit
        self._stations = _STATIONS * (clusters - 1) + 2
        self._station = 0
        self._trolley_m_s = 0.0
        self._over_punnet = self._place_punnet()

        self.profile = _profile(self.arm.hand, 2 / drawn["pad_n_mm"] * (1 + drawn["pads_error"]))
        self.gripper = Mechanism(self.profile, drawn, rng, STEP_S, self._tick)
        self.advance = self.gripper.advance
        self.motor = self.gripper.motor
        self.motor.command(Move(_OPEN_MM, 0))
        while self.motor.moving:
            self.motor.advance(TICK_S, 0)
        if self.profile.has_force_sensor:
            self.profile.stall_n = highest_stall_n(self.motor.stalls_n(3))
        self.cutter = Cutter(_OPEN_MM / 2 if self.arm.hand.hinge_mm else 0)

        growing, building, painting, seeing, erring, self._cutting = np.random.default_rng(seed).spawn(6)
        first_m = self.plants_m + self._station_m / 2
        row = grow_row(self.crop, clusters, first_m, drawn, growing)
        hards = support(habit, row, first_m, drawn["hard_gap_mm"], building)
        self.world = World(row, hards, self.arm.hand, drawn["pad_n_mm"], STEP_S)
        self.gripper.world = self.world
        self.scenery = Scenery(self.world, habit, first_m, drawn, painting)
        self.camera = WristCamera(self.arm, self.world, self.scenery, drawn, seeing)
        self._sway_rad_s = building.uniform(*_SWAY_RAD_S, (clusters, 3))
        self._zeros_rad = erring.normal(0, drawn["arm_error"] * self.arm.zero_error_rad, len(self.arm.joints))
        self.arm.jump_to(self.look_pose)
        self._links_rad = self.arm.joints
        self._hand = self._true_pose()
        self.world.place_hand(self._hand, self.motor.gap_mm)
        self.world.punnet_m = self.punnet_pose[:3, 3] - _DROP_M
        self._plan = copy.copy(self.world.data)

    @property
    def time_s(self) -> float:
        return self.gripper.time_s

    @property
    def in_row(self) -> bool:
        return self._station < self._stations

    @property
    def moving(self) -> bool:
        return self.arm.moving or bool(self._to_roll_m) or self.cutter.cutting

    @property
    def look_pose(self) -> Pose:
        offset_m = self._station * self._station_m + self._station % 2 * _WEAVE_M
        return pose_of(self.plants_m + _LOOK_M + offset_m, FACING)

    @property
    def punnet_pose(self) -> Pose:
        """The punnet rides on the trolley."""
        return self.arm.base @ self._over_punnet

    @property
    def fruit_place_m(self) -> np.ndarray:
        """Midway between the pads."""
        aside_m = self.motor.gap_mm / 2000 if self.arm.hand.hinge_mm else 0
        return np.asarray(self._hand @ [aside_m, 0, 0, 1])[:3]

    @property
    def squeeze_n(self) -> float:
        return self.world.squeeze_n

    def move_along(self) -> None:
        """Set the trolley going to its next station."""
        self._station += 1

    def cut(self, point_m: ArrayLike) -> None:
        """Send the cutter to where the arm believes that point is. It is `moving` until its jaws close."""
        error_mm = self._cutting.normal(0, self.drawn["cutter_error_mm"], 3)
        self.cutter.command(self.cutter.nearest_mm(_in_hand_mm(self.arm.pose, point_m)) + error_mm)

    def allows(self, pose: ArrayLike, gap_mm: float, cut_m: ArrayLike | None = None) -> bool:
        """What an arm's planner knows: whether the hand there clears the fixtures, and can make that cut."""
        pose = np.asarray(pose, float)
        cutter_mm = PARKED_MM
        if cut_m is not None:
            wanted_mm = _in_hand_mm(pose, cut_m)
            cutter_mm = self.cutter.nearest_mm(wanted_mm)
            if np.linalg.norm(cutter_mm - wanted_mm) > _CUTTER_SLACK_MM:
                return False
        world = self.world
        world.place_hand(pose, gap_mm, cutter_mm, self._plan)
        return not any(
            mujoco.mj_geomDistance(world.model, self._plan, part, geom, _FIXTURE_MARGIN_M, None)
            < _FIXTURE_MARGIN_M
            for geom, hard in world.hards.items()
            for part in world.hand_geoms
            if hard.is_fixture
        )

    def tally(self, bruising_share: float = BRUISING_SHARE) -> dict[str, int]:
        """`damaged` is every fruit that burst, was gashed or fell, and every unripe one that was taken.

        `bruised` is among those in the punnet, and `struck` counts each time that the hand hit a hard thing.
        """
        world = self.world
        fruits = list(zip(world.fruits, world.fates, strict=True))
        whole = [(fruit, fate) for fruit, fate in fruits if not fate.ruptured]
        good = [(fruit, fate) for fruit, fate in whole if fruit.ripe and fate.place == "punnet"]
        return {
            "ripe": sum(fruit.ripe for fruit in world.fruits),
            "in_punnet": len(good),
            "damaged": len(fruits) - len(good) - sum(fate.place == "plant" for _, fate in whole),
            "dropped": sum(fate.place in ("loose", "ground") for fate in world.fates),
            "ruptured": len(fruits) - len(whole),
            "bruised": sum(
                fate.peak_force_n > bruising_share * fruit.flesh.strength_n for fruit, fate in good
            ),
            "struck": len(world.struck),
        }

    @property
    def _station_m(self) -> np.ndarray:
        return np.array([0, self._habit.spacing_mm / 1000 / _STATIONS, 0])

    @property
    def _to_roll_m(self) -> float:
        return round(float(self._station * self._station_m[1] - self.arm.base[1, 3]), 6)

    def _place_punnet(self) -> Pose:
        """Where the arm gets to by swinging about its base."""
        shoulder_m = self.arm.shoulder_m
        out_m = self.plants_m + _OVER_PUNNET_M - shoulder_m
        swing = rotation_by((0, 0, -self._habit.punnet_mm / 1000 / out_m[0]))
        return pose_of(shoulder_m + swing @ out_m, swing @ FACING)

    def _true_pose(self) -> Pose:
        """No joint's zero is quite where the arm's model has it, and each link trails its motor."""
        joints = self.arm.joints
        half_rad = self.drawn["arm_error"] * self.arm.backlash_rad / 2
        self._links_rad = self._links_rad.clip(joints - half_rad, joints + half_rad)
        return self.arm.fk(self._links_rad + self._zeros_rad)

    def _tick(self) -> None:
        self.on_tick()
        world = self.world
        stopping_m_s = float(speed_towards(self._to_roll_m, _TROLLEY_M_S2, TICK_S))
        self._trolley_m_s = min(self._trolley_m_s + _TROLLEY_M_S2 * TICK_S, _TROLLEY_M_S, stopping_m_s)
        if self.moving:
            self.arm.base[1, 3] += self._trolley_m_s * TICK_S
            world.punnet_m = self.punnet_pose[:3, 3] - _DROP_M
            self.arm.advance(TICK_S)
            self._hand = self._true_pose()
        if self.cutter.advance(TICK_S):
            world.close_jaws(sharp=self._cutting.random() >= self.drawn["blunt"])
        world.drive_hand(self._hand, self.cutter.place_mm, TICK_S)
        gust_m = self.drawn["wind_mm"] / 1000 * (0.65 + 0.35 * np.sin(_GUST_RAD_S * self.time_s))
        world.blow(gust_m * _SWAY * np.sin(self._sway_rad_s * self.time_s))
        world.tear_leaves()


def _in_hand_mm(pose: Pose, point_m: ArrayLike) -> Vector:
    return np.asarray(1000 * (np.asarray(point_m) - pose[:3, 3]) @ pose[:3, :3])


def _profile(hand: HandModel, pads_mm_n: float) -> GripperProfile:
    if hand is SO_101:  # a servo with no force sensor, calibrated on a load cell; assumed
        profile = GripperProfile(name=hand.gripper, floor_n=1.5, max_n=15, tolerance=0.25, stroke_mm=60)
        profile.convention = 1
        profile.calibrated = True
    else:
        profile = load_profile(hand.gripper)
    profile.simulated = True
    profile.pads_mm_n = pads_mm_n
    return profile
