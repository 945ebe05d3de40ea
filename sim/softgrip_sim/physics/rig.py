"""A gripper that is brought one fruit at a time, and pulls it. It keeps the event loop's time."""

import asyncio
import dataclasses
import math
import random
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from softgrip.crops import Crop, shipped_crop
from softgrip.grippers import Move
from softgrip.v1 import command_pb2 as pb
from softgrip_sim.bodies import unit
from softgrip_sim.fruit import SimulatedFruit, grow, traits_for
from softgrip_sim.physics.conditions import MODERATE, PullConditions
from softgrip_sim.physics.cutter import PARKED_MM
from softgrip_sim.physics.driver import STEP_S, TICK_S, Driver, Mechanism
from softgrip_sim.physics.hands import RG2_FT
from softgrip_sim.physics.one_fruit import cluster_of
from softgrip_sim.physics.parts import PullingArm
from softgrip_sim.physics.poses import FACING, pose_of
from softgrip_sim.physics.world import World

_FINGERS = dataclasses.replace(RG2_FT, finger=(), palm=(), camera=None, has_cutter=False)
_GRAVITY_M_S2 = 9.81


class Truth(NamedTuple):
    """What really happened to a fruit. The gateway never sees this."""

    attached: bool = True
    ruptured: bool = False
    between: bool = True  # the pads
    peak_force_n: float = 0.0

    @property
    def fate(self) -> str:
        if self.ruptured or self.attached:
            return "ruptured" if self.ruptured else "attached"
        return "picked" if self.between else "dropped"


class PhysicsRig(Driver):
    """Owns one gripper with its drawn imperfections, and the fruit that is before it now."""

    def __init__(
        self, profile: pb.GripperProfile, conditions: PullConditions = MODERATE, seed: int = 0
    ) -> None:
        simulated = pb.GripperProfile(simulated=True)
        simulated.MergeFrom(profile)
        self._conditions = conditions
        self._rng = random.Random(seed)
        self.drawn = conditions.draw(self._rng)
        mechanism = Mechanism(simulated, self.drawn, self._rng, STEP_S, self._tick)
        super().__init__(mechanism, lambda: asyncio.get_running_loop().time())
        self.arm = PullingArm(self.drawn, self._rng)
        self._settled: Truth | None = Truth()
        self._gripped = False

    @property
    def truth(self) -> Truth:
        """Of the latest fruit, up to when the fingers let go of it."""
        if self._settled:
            return self._settled
        world = self.mechanism.world
        assert world
        fate = world.fates[0]
        return Truth(fate.place == "plant", fate.ruptured, world.pinched == 0, world.peak_pad_n)

    def present(self, fruit: SimulatedFruit, **exactly: float) -> None:
        """Bring the hand to a fruit, with the fingers as they are."""
        self.catch_up()
        rng = random.Random(self._rng.random())
        drawn = self._conditions.draw(rng) | exactly
        self.fruit = dataclasses.replace(
            fruit, friction=drawn["friction"], detachment_n=fruit.detachment_n * drawn["stem"]
        )
        room_mm = (self.motor.gap_mm - fruit.diameter_mm) / 2
        cluster = cluster_of(self.fruit, drawn, rng, leaf=rng.random() < drawn["leaf"] and room_mm > 1)
        world = self.mechanism.world = World([cluster], [], _FINGERS, self.drawn["pad_n_mm"], STEP_S)
        miss_mm = drawn["miss_mm"] * unit([rng.gauss(0, 1) for _ in range(3)])
        if room_mm < 0:  # the fingertips push it ahead of them
            miss_mm[0] = -0.6 * (_FINGERS.fingertip.size_mm[2] + fruit.diameter_mm)
        self._hand_m = miss_mm / 1000
        # The fingers come in around the fruit, and push it aside by the rest of the miss.
        miss_mm[1] = math.copysign(min(abs(miss_mm[1]), max(0, room_mm - 0.6)), miss_mm[1])
        world.place_hand(pose_of(miss_mm / 1000, FACING), self.motor.gap_mm)
        way = rng.uniform(0, 2 * math.pi)
        self._sway_m = drawn["sway_mm"] / 1000 * np.array([0, math.cos(way), math.sin(way)])
        self._sway_rad_s = rng.uniform(4, 12)
        self.arm = PullingArm(drawn, rng)
        self._settled = None
        self._gripped = False

    def present_gauge(self, diameter_mm: float) -> None:
        """A ball so hard that only the pads give, held in the middle."""
        ball = SimulatedFruit(diameter_mm, 2000, [], math.inf, friction=0.5, detachment_n=0, mass_g=20)
        self.present(ball, neighbours=0, leaf=0, sway_mm=0, miss_mm=0)

    def leave(self) -> None:
        """Take the hand away, and whatever it has let go of."""
        self._settled = self.truth
        self.mechanism.world = None

    def wrist_n(self) -> list[float]:
        """What the hand as a whole feels, if the arm's own weight and inertia are taken out."""
        self.catch_up()
        world = self.mechanism.world
        return np.add(world.fingertips_n[:3], world.fingertips_n[3:]).tolist() if world else [0.0] * 3

    def hold(self) -> None:
        """The fingers have the fruit, so the truth about it is settled when they next open."""
        self._gripped = True

    def pull(self) -> None:
        """A stem that is not meant to break is cut first."""
        self.catch_up()
        self.arm.pull()
        self.hold()
        if self.mechanism.world and not self.fruit.detachment_n:
            self.mechanism.world.detach(0)

    def _command(self, move: Move) -> None:
        super()._command(move)
        if self._gripped and move.width_mm > self.motor.reported_mm + 1:
            self._settled = self.truth
            self._gripped = False

    def _tick(self) -> None:
        if world := self.mechanism.world:
            self.arm.advance(TICK_S)
            place_m = self._hand_m - [self.arm.retreat_mm / 1000, 0, 0]
            world.drive_hand(pose_of(place_m, FACING), PARKED_MM, TICK_S)
            world.blow(self._sway_m * math.sin(self._sway_rad_s * world.data.time))
            world.tear_leaves()
            world.model.opt.gravity[2] = -_GRAVITY_M_S2 * (1 + self.arm.shake_g)


class PhysicsRobot(PhysicsRig):
    """`mujoco:PROFILE`: the rig, commissioned, with an arm that brings a fruit for each grip and pulls."""

    def __init__(self, profile: pb.GripperProfile) -> None:
        super().__init__(profile, MODERATE.but(finger_offset_mm=(0, 0), pull_mm_s=(25, 35)))
        self.profile.pads_mm_n = 2 / self.drawn["pad_n_mm"]
        self.crops: Callable[[str], Crop] = shipped_crop

    @property
    def pulling(self) -> bool:
        return self._gripped and self.truth.attached and self.truth.between and not self.arm.spent

    @property
    def parted(self) -> bool:
        if self.mechanism.world is None or self.truth.attached:
            return False
        return self.profile.has_force_sensor or not self.fruit.detachment_n

    def observe(self, order: pb.GripOrder, state: pb.PickState.ValueType) -> None:
        if state == pb.PICK_STATE_GRIPPING:
            self.present(grow(traits_for(order, self.crops), order.diameter_mm, self._rng))
        elif state == pb.PICK_STATE_HOLDING:
            self.pull()
        else:
            self.leave()
