"""Steps the plants and the hand in MuJoCo, breaks what is overloaded, and keeps the truth."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import mujoco
import numpy as np
from numpy.typing import ArrayLike

from softgrip.errors import SoftgripError
from softgrip_sim.bodies import Pose, Vector
from softgrip_sim.physics import cutter, mjcf
from softgrip_sim.physics.hands import HandModel
from softgrip_sim.physics.mjcf import DRIVE_DAMPING, SIDES, STRETCH_N_M
from softgrip_sim.physics.plants import Cluster, Hard
from softgrip_sim.physics.poses import pose_of, quaternion_of, rotation_of, spin_between

PUNNET_M = np.array([0.09, 0.12, 0.04])
# A stem breaks when pull / strength + (bend / this)^2 + (twist / this)^2 reaches 1.
_BEND_RAD = math.radians(70)
_TWIST_RAD = math.radians(150)
_BUCKLED_N_M = 60.0  # a stem that is pushed on gives way
_TOUCH_N = 0.05
_LAG_S = 0.003  # of a spring behind its load
_NO_CREEP = (1e-4, 1.0)  # a share and a time, for flesh that has fewer relaxation times than the pads
_ONE_STRIKE_S = 1.0  # contacts with a hard thing that are less far apart


@dataclass
class Fate:
    """What has really become of one fruit. softgrip never sees this."""

    place: Literal["plant", "loose", "punnet", "ground"] = "plant"
    ruptured: bool = False  # by a squeeze, a blow or the blade
    peak_force_n: float = 0.0


class World:
    """Owns the MuJoCo state. The hand goes where it is driven, whatever is in its way."""

    def __init__(
        self,
        clusters: Sequence[Cluster],
        hards: Sequence[Hard],
        hand: HandModel,
        pad_n_mm: float,
        step_s: float,
    ) -> None:
        self.model = model = mujoco.MjModel.from_xml_string(mjcf.describe(clusters, hards, hand, step_s))
        self.data = mujoco.MjData(model)
        self.clusters = clusters
        self.fruits = [fruit for cluster in clusters for fruit in cluster.fruits]
        self.fates = [Fate() for _ in self.fruits]
        self.punnet_m = np.array([0, 0, -1.0])  # the middle of its rim
        self.pinched: int | None = None  # the fruit that the pads press now
        self.touched_n: dict[int, float] = {}  # the hand's hardest touch of each fruit, since it was emptied
        self.struck: list[str] = []  # a hard thing's name, for each time that the hand hit it
        self.torn: set[str] = set()  # leaves
        self.in_contact = False
        self.fingertips_n = [0.0] * 6  # each finger's x, y and z
        self.peak_pad_n = 0.0
        self.hand_geoms: set[int] = set(np.flatnonzero(model.geom_group == mjcf.HAND_GROUP).tolist())
        self.hards = {model.geom(f"hard {n}").id: hard for n, hard in enumerate(hards)}
        self._struck_s = dict.fromkeys(self.hards, -math.inf)
        self._hand = hand
        self._step_s = step_s
        self._pad_n_mm = pad_n_mm
        tips = [model.geom(side).bodyid[0] for side in SIDES]
        self._pads = set(np.flatnonzero(np.isin(model.geom_bodyid, tips)).tolist())
        self._fingers = [(model.joint(side).qposadr[0], model.joint(side).dofadr[0]) for side in SIDES]
        numbers = range(len(self.fruits))
        self._bodies = [model.body(f"fruit {n}").id for n in numbers]
        self._fruit_of_geom = {model.geom(f"fruit {n}").id: n for n in numbers}
        self._stretches = [model.joint(f"stretch {n}").id for n in numbers]
        # Each fruit's stretch, and then the quaternion of its bend.
        self._strains = model.jnt_qposadr[self._stretches][:, None] + np.arange(5)
        self._branches = self._slides([f"branch {n}" for n in range(len(clusters))])
        leaves = {
            f"leaf {n} {m}": leaf for n, each in enumerate(clusters) for m, leaf in enumerate(each.leaves)
        }
        self._leaf_names = list(leaves)
        self._leaves = self._slides(self._leaf_names)
        self._tear_m = np.array([leaf.tear_n / leaf.spring_n_mm / 1000 for leaf in leaves.values()])
        self._loose: set[int] = set()
        self._felt: int | None = None
        self._feel(0)

    @property
    def squeeze_n(self) -> float:
        return (self.fingertips_n[0] - self.fingertips_n[3]) / 2

    def pose_of(self, body: str) -> Pose:
        found = self.data.body(body)
        return pose_of(found.xpos, found.xmat)

    def nearest(self, point_m: ArrayLike) -> int:
        """Of the fruit that hangs or is in the hand."""
        apart_m = np.linalg.norm(self.data.xpos[self._bodies] - np.asarray(point_m), axis=1)
        gone = [fate.place in ("punnet", "ground") for fate in self.fates]
        return int(np.where(gone, np.inf, apart_m).argmin())

    def place_hand(
        self,
        pose: Pose,
        gap_mm: float,
        cutter_mm: Vector = cutter.PARKED_MM,
        data: mujoco.MjData | None = None,
    ) -> None:
        """At once. With `data`, in that copy of the state alone."""
        data = data or self.data
        data.qpos[:3] = pose[:3, 3]
        data.qpos[3:7] = quaternion_of(pose)
        for (position, _), goal in zip(self._fingers, self._finger_joints(gap_mm), strict=True):
            data.qpos[position] = goal
        if self._hand.has_cutter:
            data.qpos[self._slides(["cutter"])] = cutter_mm / 1000
        mujoco.mj_kinematics(self.model, data)

    def drive_hand(self, goal: Pose, cutter_mm: Vector, duration_s: float) -> None:
        """Set it and its cutter going, to be there after that long."""
        data = self.data
        gain = DRIVE_DAMPING / duration_s
        data.qfrc_applied[:3] = gain * (goal[:3, 3] - data.qpos[:3])
        data.qfrc_applied[3:6] = gain * spin_between(rotation_of(data.qpos[3:7]), goal)
        if self._hand.has_cutter:
            for letter, goal_mm in zip("xyz", cutter_mm, strict=True):
                slide = data.joint(f"cutter {letter}")
                slide.qfrc_applied = gain * (goal_mm / 1000 - slide.qpos)

    def blow(self, sways_m: Vector) -> None:
        """Move each branch's place of rest by that much."""
        self.model.qpos_spring[self._branches] = sways_m

    def tear_leaves(self) -> None:
        """Those that have been pulled too far."""
        for number in np.flatnonzero(np.linalg.norm(self.data.qpos[self._leaves], axis=1) > self._tear_m):
            self._tear_m[number] = math.inf
            self.torn.add(self._leaf_names[number])
            self._free(self._leaf_names[number], damping=1e-3)

    def step(self, count: int, gap_mm: float) -> None:
        """The fingers reach that gap at the end of these steps."""
        data = self.data
        for (position, speed), goal in zip(self._fingers, self._finger_joints(gap_mm), strict=True):
            data.qfrc_applied[speed] = DRIVE_DAMPING * (goal - data.qpos[position]) / (count * self._step_s)
        before_s = data.time
        mujoco.mj_step(self.model, data, count)
        if data.time < before_s:  # MuJoCo has begun afresh, and no later figure would be true
            raise SoftgripError("the simulation became unstable")
        self.fingertips_n = data.sensordata.tolist()
        self.peak_pad_n = max(self.peak_pad_n, self.fingertips_n[0], -self.fingertips_n[3])
        self._judge_contacts()
        self._judge_stems()
        for number in list(self._loose):
            self._judge_fall(number)

    def close_jaws(self, *, sharp: bool) -> None:
        """They gash any fruit that is between them, and if they are sharp they part any stem."""
        jaws = self.pose_of("cutter")
        swept_m = cutter.swept_mm() / 1000 @ jaws[:3, :3].T + jaws[:3, 3]
        for number, fruit in enumerate(self.fruits):
            if self.fates[number].place in ("punnet", "ground"):
                continue
            pose = self.pose_of(f"fruit {number}")
            own = 1000 * (swept_m - pose[:3, 3]) @ pose[:3, :3] / fruit.berry.half_mm
            self.fates[number].ruptured |= bool(fruit.berry.holds(own).any())
            top_m = pose[:3, 3] - fruit.berry.thickness_mm / 2000 * pose[:3, 2]
            stem_m = np.array([self.data.body(f"stem {number}").xpos, top_m])
            if sharp and cutter.crosses_jaws(*1000 * (stem_m - jaws[:3, 3]) @ jaws[:3, :3]):
                self.detach(number)

    def detach(self, number: int) -> None:
        if self.fates[number].place != "plant":
            return
        self.fates[number].place = "loose"
        self._loose.add(number)
        self._switch_off(f"stem {number}")
        self._free(f"fruit {number}", damping=1e-7)
        # The stem stays put: a fruit that moved by its swing would rattle between the pads.
        self.model.dof_damping[self.model.joint(f"swing {number}").dofadr[0] :][:3] = DRIVE_DAMPING

    def _finger_joints(self, gap_mm: float) -> tuple[float, float]:
        if not self._hand.hinge_mm:
            return (gap_mm / 2000 * math.hypot(1, self._hand.advance),) * 2
        parallel_mm, length_mm = self._hand.hinge_mm
        return 0.0, math.atan2(gap_mm - parallel_mm, length_mm)

    def _slides(self, names: Sequence[str]) -> np.ndarray:
        """Where the x, y and z of each are, among the positions."""
        firsts = np.array([self.model.joint(f"{name} x").qposadr[0] for name in names], int)
        return np.asarray(firsts[:, None] + np.arange(3))

    def _contacts(self) -> Iterator[tuple[int, int, float]]:
        """Two shapes and the force between them, both ways round."""
        if not self.data.ncon:
            return
        contacts = self.data.contact
        forces_n = self.data.efc_force.tolist()
        for (first, second), row in zip(contacts.geom.tolist(), contacts.efc_address.tolist(), strict=True):
            if row >= 0:
                yield first, second, forces_n[row]
                yield second, first, forces_n[row]

    def _judge_contacts(self) -> None:
        loads_n: dict[tuple[int, int], float] = {}  # on a fruit, from one shape
        self.in_contact = False
        for own, other, force_n in self._contacts():
            if own in self._fruit_of_geom:
                key = self._fruit_of_geom[own], other
                loads_n[key] = loads_n.get(key, 0.0) + force_n
            elif own in self.hards and other in self.hand_geoms and force_n > 0:
                self._strike(own)
        pressed_n: dict[int, float] = {}  # by the pads
        for (number, other), force_n in loads_n.items():
            fate = self.fates[number]
            fate.peak_force_n = max(fate.peak_force_n, force_n)
            if force_n > self.fruits[number].flesh.strength_n and not fate.ruptured:
                fate.ruptured = True
                self._felt = None
            self.in_contact |= other in self.hand_geoms
            if other in self.hand_geoms and force_n > _TOUCH_N:
                self.touched_n[number] = max(self.touched_n.get(number, 0.0), force_n)
            if other in self._pads:
                pressed_n[number] = pressed_n.get(number, 0.0) + force_n
        # One of the pads may press through a leaf.
        squeezing = min(self.fingertips_n[0], -self.fingertips_n[3]) > _TOUCH_N / 5
        self.pinched = max(pressed_n, key=pressed_n.__getitem__) if pressed_n and squeezing else None
        if self.pinched is not None and self.pinched != self._felt:
            self._feel(self.pinched)

    def _strike(self, geom: int) -> None:
        if self.data.time > self._struck_s[geom] + _ONE_STRIKE_S:
            self.struck.append(self.hards[geom].name)
        self._struck_s[geom] = self.data.time

    def _judge_stems(self) -> None:
        springs_n_m = self.model.jnt_stiffness
        for number, (stretch_m, w, x, y, z) in enumerate(self.data.qpos[self._strains].tolist()):
            if self.fates[number].place != "plant":
                continue
            springs_n_m[self._stretches[number]] = _BUCKLED_N_M if stretch_m < 0 else STRETCH_N_M
            bend = 2 * math.atan2(math.hypot(x, y), math.hypot(w, z))
            twist = 2 * math.atan2(abs(z), abs(w))
            # However it is bent, a stem needs a little pull to part.
            weakening = min((bend / _BEND_RAD) ** 2 + (twist / _TWIST_RAD) ** 2, 0.92)
            strength_n = self.fruits[number].flesh.detachment_n or math.inf  # 0 is for one that must be cut
            if stretch_m * STRETCH_N_M / strength_n + weakening >= 1:
                self.detach(number)

    def _judge_fall(self, number: int) -> None:
        x_m, y_m, z_m = self.data.xpos[self._bodies[number]] - self.punnet_m
        if z_m > 0 or number == self.pinched:
            return
        inside = abs(x_m) < PUNNET_M[0] / 2 and abs(y_m) < PUNNET_M[1] / 2
        self.fates[number].place = "punnet" if inside else "ground"
        self._loose.remove(number)
        self._switch_off(f"fruit {number}")
        self._free(f"fruit {number}", damping=1.0)
        self.model.body_gravcomp[self._bodies[number]] = 1

    def _free(self, name: str, damping: float) -> None:
        """Take away a body's springs, and let it fall."""
        body = self.model.body(name)
        self.model.body_gravcomp[body.id] = 0
        self.model.jnt_stiffness[body.jntadr[0] :][: body.jntnum[0]] = 0
        self.model.dof_damping[body.dofadr[0] :][: body.dofnum[0]] = damping

    def _switch_off(self, geom: str) -> None:
        self.model.geom(geom).contype = 0
        self.model.geom(geom).conaffinity = 0

    def _feel(self, number: int) -> None:
        """Give each pad's springs this fruit's half of the squeeze: Hertz's curve, matched at 1 and 4 N."""
        self._felt = number
        flesh = self.fruits[number].flesh
        hertz_n = flesh.hertz_n * (flesh.burst_share if self.fates[number].ruptured else 1)
        forces_n = np.array([1.0, 4.0])
        flesh_m = (forces_n / hertz_n) ** (2 / 3) / 2000
        pad_m_n = max(0.0, 0.001 / self._pad_n_mm - 1 / mjcf.contact_n_m(self._step_s))
        light_m, heavy_m = flesh_m + forces_n * pad_m_n
        square = (4 / heavy_m - 1 / light_m) / (heavy_m - light_m)
        for side in SIDES:
            joint = self.model.joint(f"{side} flesh")
            joint.stiffness = 1 / light_m - square * light_m
            self.model.jnt_stiffnesspoly[joint.id, 0] = square
            self.model.dof_damping[joint.dofadr[0]] = _LAG_S / light_m
            kept = 1.0
            for n, (share, time_s) in zip(
                range(mjcf.CREEPS), [*flesh.terms, _NO_CREEP, _NO_CREEP], strict=False
            ):
                joint = self.model.joint(f"{side} creep {n}")
                joint.stiffness = 3 / (flesh_m[1] - flesh_m[0]) / (1 / (kept - share) - 1 / kept)
                self.model.dof_damping[joint.dofadr[0]] = joint.stiffness[0] * time_s
                kept -= share
