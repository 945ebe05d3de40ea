"""Describes plants and a hand to MuJoCo.

A fruit hangs on a chain of sprung joints: its stem swings, stretches, and bends at the fruit. With the
last springs taken away the same chain lets it go anywhere, so a broken stem needs no constraint.
"""

import math
from collections.abc import Sequence

import numpy as np

from softgrip.api.hands import Body
from softgrip_sim.bodies import Berry, frame_along, unit
from softgrip_sim.physics import cutter
from softgrip_sim.physics.hands import CAMERA_BRACKET, CAMERA_MOUNT, Disc, HandModel
from softgrip_sim.physics.plants import Cluster, Hanging, Hard, Leaf
from softgrip_sim.physics.poses import placed, pose_of, words

SIDES = {"left": -1, "right": 1}
CREEPS = 2  # relaxation times of a fruit that are kept
HAND_GROUP = 1  # of shapes
STRETCH_N_M = 3000.0
DRIVE_DAMPING = 1e5  # so high that a driven joint's speed follows its motor's force, and nothing else
_DRIVEN = f'damping="{DRIVE_DAMPING}" armature=".01"'
_INERTIA = '<inertial pos="0 0 0" mass=".005" diaginertia="1e-6 1e-6 1e-6"/>'  # of what may have no shape
_BRANCH_KG = 0.03  # with the shoot that it grows on
_LEAF_KG = 0.002  # heavier than it is, which keeps its contacts stiff
_LEVEL_GAP_M = 0.02  # at which pads that advance as they close are level with the hand's origin


def contact_n_m(step_s: float) -> float:
    """A stiffer contact opens and closes from step to step."""
    return 0.3 / step_s**2


def describe(clusters: Sequence[Cluster], hards: Sequence[Hard], hand: HandModel, step_s: float) -> str:
    fruits = [fruit for cluster in clusters for fruit in cluster.fruits]
    meshes = [_mesh(n, fruit.berry) for n, fruit in enumerate(fruits) if fruit.berry.taper]
    firsts = np.cumsum([0, *(len(cluster.fruits) for cluster in clusters)])
    branches = [_branch(n, cluster, firsts[n]) for n, cluster in enumerate(clusters)]
    return f"""
    <mujoco>
      <option timestep="{step_s}" integrator="discrete" cone="elliptic" impratio="10" tolerance="1e-10">
        <flag speculative="enable"/>
      </option>
      <size memory="{1 + len(fruits) // 4}M"/>
      <default>
        <geom solref="{2 * step_s} 1" solimp=".999 .999 .001" gap=".001" friction=".3"
              contype="0" conaffinity="5"/>
        <joint solreflimit="{2 * step_s} 1" solimplimit=".999 .999 .001"/>
        <default class="hand">
          <geom type="box" group="{HAND_GROUP}" contype="1" conaffinity="0" mass=".001" rgba="{hand.rgba}"/>
        </default>
      </default>
      <asset>{"".join(meshes)}</asset>
      <worldbody>
        {_hand(hand)}{"".join(branches)}{"".join(_hard(n, hard) for n, hard in enumerate(hards))}
      </worldbody>
      <sensor>{"".join(f'<force site="{side}"/>' for side in SIDES)}</sensor>
    </mujoco>"""


def _hand(hand: HandModel) -> str:
    parts = [_shape(box) for box in hand.palm]
    if hand.camera:
        housing = _shape(hand.camera, 'name="camera" rgba=".3 .32 .36 1"')
        parts += [_shape(CAMERA_BRACKET), f"<frame {placed(CAMERA_MOUNT)}>{housing}</frame>"]
    return f"""
    <body name="hand" gravcomp="1">
      <joint name="hand" type="free" {_DRIVEN}/>
      {_INERTIA}{"".join(parts)}
      {"".join(_finger(side, hand) for side in SIDES)}
      {_cutter() if hand.has_cutter else ""}
    </body>"""


def _finger(side: str, hand: HandModel) -> str:
    """Its tip rides on springs, which stand for the pad and the flesh, and for the flesh's creep."""
    out = SIDES[side]
    place_m = 0.0, 0.0, hand.advance * _LEVEL_GAP_M / 2
    joint = f'type="slide" axis="{out} 0 {-hand.advance}"'
    if hand.hinge_mm and side == "right":
        place_m = hand.hinge_mm[0] / 1000, 0.0, 0.0
        joint = f'type="hinge" axis="0 1 0" pos="0 0 {-hand.hinge_mm[1] / 1000}"'
    # Leaves pass through the shank, or they would wedge in the seam behind the tip.
    shank = "".join(_shape(box, 'contype="4"', out) for box in hand.finger)
    neck = "".join(_shape(box, 'contype="4"', out) for box in hand.neck)
    spring = f'type="slide" axis="{out} 0 0" armature=".005"'
    return f"""
    <body pos="{words(place_m)}" gravcomp="1">
      <joint name="{side}" {joint} {_DRIVEN}/>
      {_INERTIA}{shank}
      <body gravcomp="1">
        <joint name="{side} flesh" {spring} range="-.0002 .01"/>
        {"".join(f'<joint name="{side} creep {n}" {spring}/>' for n in range(CREEPS))}
        <site name="{side}"/>
        {_shape(hand.fingertip, f'name="{side}" rgba=".36 .36 .35 1"', out)}{neck}
      </body>
    </body>"""


def _cutter() -> str:
    slides = "".join(
        f'<joint name="cutter {letter}" type="slide" axis="{words(axis)}" {_DRIVEN}/>'
        for letter, axis in zip("xyz", np.eye(3), strict=True)
    )
    jaws = []
    for out in SIDES.values():
        back_mm = cutter.JAW_MM / 2
        ends_mm = out * back_mm, 0, cutter.PIVOT_MM, out * (back_mm + cutter.MOUTH_MM / 2), 0, cutter.TIPS_MM
        ends = words(np.divide(ends_mm, 1000))
        jaws.append(f'<geom class="hand" fromto="{ends}" size="{back_mm / 1000}" rgba=".2 .55 .8 1"/>')
    housing = _shape(cutter.HOUSING, 'rgba=".1 .42 .62 1"')
    return f'<body name="cutter" gravcomp="1">{slides}{housing}{"".join(jaws)}</body>'


def _shape(body: Body, attributes: str = "", out: int = 1) -> str:
    half_m = np.divide(body.size_mm, 2000)
    centre_m = np.multiply(body.centre_mm, [out, 1, 1]) / 1000
    shape = f'size="{words(half_m)}"'
    if isinstance(body, Disc):
        shape = f'type="cylinder" zaxis="1 0 0" size="{half_m[1]} {half_m[0]}"'
    return f'<geom class="hand" {shape} pos="{words(centre_m)}" {attributes}/>'


def _hard(number: int, hard: Hard) -> str:
    """Its contacts give about as flesh does, so a hand that is driven into it keeps every force finite."""
    half_m = np.divide(hard.section_mm, 2000)
    start_m, end_m = hard.ends_m
    shape = f'type="capsule" fromto="{words([*start_m, *end_m])}" size="{half_m[0]}"'
    if hard.is_beam:
        half_m = np.insert(half_m, 1, (end_m - start_m)[1] / 2)
        shape = f'type="box" pos="{words((start_m + end_m) / 2)}" size="{words(half_m)}"'
    return f"""
    <geom name="hard {number}" {shape} conaffinity="7" priority="2" solimp=".98 .98 .001"
          rgba="{words(np.divide(hard.rgb, 255))} 1"/>"""


def _branch(number: int, cluster: Cluster, first_fruit: int) -> str:
    n_m = 1000 * cluster.branch_n_mm
    mass_kg = _BRANCH_KG + sum(fruit.flesh.mass_g for fruit in cluster.fruits) / 1000
    return f"""
    <body gravcomp="1">
      {_slides(f"branch {number}", n_m, mass_kg)}
      <geom name="branch {number}" type="capsule" fromto="{words(np.concatenate(cluster.branch_m))}"
            size="{cluster.branch_radius_mm / 1000}" mass="{_BRANCH_KG}"/>
      {"".join(_fruit(first_fruit + n, fruit) for n, fruit in enumerate(cluster.fruits))}
      {"".join(_leaf(f"leaf {number} {n}", leaf) for n, leaf in enumerate(cluster.leaves))}
    </body>"""


def _fruit(number: int, fruit: Hanging) -> str:
    """The stem carries its weight until it breaks. Flesh flattens on a pad, and so resists rolling."""
    berry = fruit.berry
    mass_kg = fruit.flesh.mass_g / 1000
    radius_m = berry.diameter_mm / 2000
    half_m = berry.thickness_mm / 2000
    pose = pose_of(-fruit.root_m) @ berry.pose
    stem_m = pose[:3, 3] - half_m * berry.axis
    length_m = float(np.linalg.norm(stem_m))
    shape = f'type="{"sphere" if half_m == radius_m else "ellipsoid"}" size="{radius_m} {radius_m} {half_m}"'
    if berry.taper:
        shape = f'type="mesh" mesh="fruit {number}"'
    impedance = 1 - mass_kg / 4 / contact_n_m(1)
    axes = frame_along(unit(stem_m) @ pose[:3, :3]).T
    slides = "".join(
        f'<joint name="{name} {number}" type="slide" axis="{words(axis)}" {_spring(STRETCH_N_M, mass_kg)}/>'
        for name, axis in zip(("shear x", "shear y", "stretch"), axes, strict=True)
    )
    return f"""
    <body name="stem {number}" pos="{words(fruit.root_m)}" gravcomp="1">
      <joint name="swing {number}" type="ball" armature="{0.01 * mass_kg * length_m**2}"
             {_spring(1000 * fruit.stem.sideways_n_mm * length_m**2, mass_kg * length_m**2)}/>
      <geom name="stem {number}" type="capsule" fromto="0 0 0 {words(stem_m)}"
            size="{fruit.stem.radius_mm / 1000}" mass="{0.05 * mass_kg}"/>
      <body name="fruit {number}" {placed(pose)} gravcomp="1">
        {slides}
        <joint name="bend {number}" type="ball" pos="0 0 {-half_m}"
               {_spring(fruit.stem.joint_nmm_rad / 1000, mass_kg * (half_m**2 + 0.4 * radius_m**2))}/>
        <geom name="fruit {number}" {shape} mass="{mass_kg}" contype="2" conaffinity="7" priority="1"
              {_friction(fruit.flesh.friction, 0.2 * radius_m)} solimp="{impedance} {impedance} .001"/>
      </body>
    </body>"""


def _leaf(name: str, leaf: Leaf) -> str:
    half_m = np.divide(leaf.size_mm, 2000)
    n_m = 1000 * leaf.spring_n_mm
    return f"""
    <body name="{name}" {placed(leaf.base)} gravcomp="1">
      {_slides(name, n_m, _LEAF_KG)}
      <joint type="ball" {_spring(n_m * 4 * half_m[2] ** 2, 4 * _LEAF_KG * half_m[2] ** 2)}/>
      <geom name="{name}" type="box" pos="0 0 {half_m[2]}" size="{words(half_m)}" mass="{_LEAF_KG}"
            conaffinity="3" priority="2" {_friction(leaf.friction, leaf.patch_mm / 1000)}/>
    </body>"""


def _mesh(number: int, berry: Berry) -> str:
    along = np.cos(np.linspace(0, np.pi, 13))[1:-1]
    turns = np.linspace(0, 2 * np.pi, 20, endpoint=False)
    radii_mm = berry.radius_mm(along)[:, None]
    rings_mm = np.broadcast_arrays(
        radii_mm * np.cos(turns), radii_mm * np.sin(turns), along[:, None] * berry.thickness_mm / 2
    )
    ends_mm = np.outer([-1, 1], [0, 0, berry.thickness_mm / 2])
    points_mm = np.vstack([np.stack(rings_mm, axis=-1).reshape(-1, 3), ends_mm])
    return f'<mesh name="fruit {number}" vertex="{words(points_mm.ravel() / 1000)}"/>'


def _friction(sliding: float, patch_m: float) -> str:
    return f'condim="6" friction="{sliding} {sliding * patch_m} {patch_m}"'


def _slides(name: str, n_m: float, mass_kg: float) -> str:
    return "".join(
        f'<joint name="{name} {letter}" type="slide" axis="{words(axis)}" {_spring(n_m, mass_kg)}/>'
        for letter, axis in zip("xyz", np.eye(3), strict=True)
    )


def _spring(stiffness: float, inertia: float) -> str:
    """With three tenths of the critical damping."""
    return f'stiffness="{stiffness:.6g}" damping="{0.6 * math.sqrt(stiffness * inertia):.6g}"'
