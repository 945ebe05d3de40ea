"""The row simulator by itself: it must move as the real arms do, and be able to say no."""

import numpy as np
import pytest

from softgrip import Hand
from softgrip.errors import InputError
from softgrip.grippers import Move
from softgrip_sim.cell import Cell
from softgrip_sim.cell.arm import ARMS, Arm
from softgrip_sim.cell.habits import HABITS
from softgrip_sim.physics.conditions import MIXED_ROWS
from softgrip_sim.physics.driver import TICK_S
from softgrip_sim.physics.hands import CAMERA_MOUNT, HANDS
from softgrip_sim.physics.poses import FACING, pose_of, rotation_by

NONE = (
    "arm_error cutter_error_mm blunt hand_eye_mm depth_scale_error depth_shift_px flying_px wind_mm foliage"
)


def cell_with(crop="blueberry", arm="ur5e", **values):
    """One cluster, free of every hardship but those given."""
    exact = dict.fromkeys(NONE.split(), 0) | {"hard_gap_mm": 30} | values
    return Cell(crop, arm, clusters=1, conditions=MIXED_ROWS.but(**{k: (v, v) for k, v in exact.items()}))


def go(cell, *poses, speed_m_s=0.15):
    cell.arm.command_pose(*poses, speed_m_s=speed_m_s)
    until_still(cell)


def until_still(cell):
    while cell.moving:
        cell.advance(TICK_S)


def fingers(cell, width_mm, setting_n=3):
    cell.motor.halt()
    cell.motor.command(Move(width_mm, setting_n))
    cell.advance(0.8)


def holding(crop, setting_n=3, miss_m=(0, 0, 0), **values):
    cell = cell_with(crop, **values)
    berry = cell.world.fruits[0].berry
    pose = pose_of(berry.widest_mm / 1000 + miss_m, FACING)
    fingers(cell, berry.diameter_mm + 5)
    go(cell, back(pose, 0.05), pose)
    fingers(cell, 3, setting_n)
    return cell, pose


def back(pose, distance_m):
    return pose @ pose_of((0, 0, -distance_m))


def to_punnet(cell):
    go(cell, cell.punnet_pose, speed_m_s=0.5)
    fingers(cell, 45)
    return cell.world.fates[0]


def above_first_fruit(cell, height_m):
    pose = cell.world.pose_of("fruit 0")
    return pose[:3, 3] - pose[:3, 2] * (cell.world.fruits[0].berry.thickness_mm / 2000 + height_m)


def test_the_ur5e_is_its_denavit_hartenberg_chain():
    arm = Arm("ur5e")
    ds_m = [0.1625, 0, 0, 0.1333, 0.0997, 0.0996 + 0.22]  # the last with the hand
    as_m = [0, -0.425, -0.3922, 0, 0, 0]
    for joints in np.random.default_rng(0).uniform(-3, 3, (10, 6)):
        pose = np.eye(4)
        for angle, d_m, a_m, alpha in zip(
            joints, ds_m, as_m, np.radians([90, 0, 0, 90, -90, 0]), strict=True
        ):
            pose = pose @ pose_of((0, 0, d_m), rotation_by((0, 0, angle)))
            pose = pose @ pose_of((a_m, 0, 0), rotation_by((alpha, 0, 0)))
        assert arm.fk(joints) == pytest.approx(pose, abs=1e-6)


def test_the_so_101_is_its_makers(reference):
    ours = Arm("so-101")
    makers = Arm(reference / "robots/so-101/so101_new_calib.xml")
    assert ours.joint_names == makers.joint_names
    assert ours.model.jnt_range == pytest.approx(makers.model.jnt_range[:5], abs=0.002)
    for joints in np.random.default_rng(0).uniform(-1.6, 1.6, (50, 5)):
        assert ours.fk(joints) == pytest.approx(makers.fk(joints), abs=0.0005)


@pytest.mark.parametrize("name", ARMS)
@pytest.mark.parametrize("joint_rad_s2", [2, 40])
def test_no_joint_turns_or_speeds_up_faster_than_it_can(name, joint_rad_s2):
    cell = cell_with(arm=name, joint_rad_s2=joint_rad_s2)
    goal = cell.look_pose @ pose_of(rotation=rotation_by((0, 0, -1.5)))
    cell.arm.command_pose(goal, speed_m_s=10)
    joints = [cell.arm.joints] * 2
    while cell.moving:
        cell.advance(TICK_S)
        joints.append(cell.arm.joints)
    speeds = np.diff(joints, axis=0) / TICK_S
    assert 1 < np.abs(speeds).max() <= np.pi
    assert 0.7 < np.abs(np.diff(speeds, axis=0)).max() / TICK_S / joint_rad_s2 <= 1.001
    assert cell.world.pose_of("hand")[:3, 3] == pytest.approx(goal[:3, 3], abs=0.001)


@pytest.mark.parametrize(("arm_error", "least_mm", "most_mm"), [(0, 0, 0.01), (1, 0.3, 5)])
def test_the_hand_is_not_quite_where_the_arm_believes(arm_error, least_mm, most_mm):
    cell = cell_with(arm_error=arm_error)
    assert least_mm <= 1000 * np.linalg.norm((cell.world.pose_of("hand") - cell.arm.pose)[:3, 3]) < most_mm


@pytest.mark.parametrize("model", HANDS, ids=lambda model: model.name)
def test_users_plan_with_fingertips_as_large_as_the_true_ones(model):
    told = Hand.named(model.name).fingers
    thickness_mm, width_mm, _ = model.fingertip.size_mm
    assert width_mm <= told.width_mm <= width_mm + 1
    assert thickness_mm <= told.thickness_mm <= thickness_mm + 1


def test_a_seed_gives_one_row_for_every_hand_and_each_seed_its_own_conditions():
    first, same, other = (
        Cell(seed=seed, clusters=1, hand=hand) for seed, hand in ((1, None), (1, "rg2-ft-slim"), (2, None))
    )
    sizes_mm = [[fruit.berry.diameter_mm for fruit in cell.world.fruits] for cell in (first, same, other)]
    assert sizes_mm[0] == sizes_mm[1] != sizes_mm[2]
    assert first.drawn == same.drawn
    for name, (low, high) in vars(MIXED_ROWS).items():
        assert low <= first.drawn[name] <= high
        assert (first.drawn[name] == other.drawn[name]) == (low == high)


def test_five_joints_cannot_approach_from_the_side():
    for name, can in (("ur5e", True), ("so-101", False)):
        cell = Cell(arm=name, clusters=1)
        aslant = cell.look_pose @ pose_of(rotation=rotation_by((0, 0.5, 0)))
        assert (cell.arm.solve(aslant) is not None) == can


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("attachment_site", "flange", "needs a site"),
        ("</mujoco>", "", "cannot read"),
        (
            '<joint name="elbow_joint" range="-180 180"/>',
            '<joint type="ball" range="0 90"/>',
            "arm must|cannot read",
        ),
        ('range="-360 360"', 'range="-1 1"', "cannot hold its hand level"),
    ],
)
def test_a_model_that_will_not_do_says_why(tmp_path, old, new, words):
    (tmp_path / "arm.xml").write_text(ARMS["ur5e"].read_text().replace(old, new))
    with pytest.raises(InputError, match=words):
        Cell(arm=tmp_path / "arm.xml")


def test_a_pulled_blueberry_comes_off():
    cell, pose = holding("blueberry")
    assert cell.squeeze_n == pytest.approx(3, rel=0.3)
    go(cell, back(pose, 0.04))
    assert to_punnet(cell).place == "punnet"
    assert cell.tally()["in_punnet"] == 1
    assert not cell.tally()["damaged"]


def test_a_hand_that_is_off_gets_nothing_and_a_hard_one_bursts_it():
    cell, pose = holding("blueberry", miss_m=(-0.026, 0, 0))
    go(cell, back(pose, 0.04))
    assert to_punnet(cell).place == "plant"
    cell, pose = holding("blueberry", setting_n=14)
    go(cell, back(pose, 0.04))
    assert to_punnet(cell).ruptured
    assert (cell.tally()["in_punnet"], cell.tally()["damaged"]) == (0, 1)


def test_a_fruit_let_go_beside_the_punnet_is_lost():
    cell, pose = holding("blueberry")
    go(cell, back(pose, 0.035))
    fingers(cell, 30)
    assert cell.tally()["dropped"] == cell.tally()["damaged"] == 1


def test_a_strawberry_slides_out_of_a_straight_pull_but_comes_off_when_bent():
    cell, pose = holding("strawberry")
    go(cell, pose_of(pose[:3, 3] - [0, 0, 0.05], FACING), speed_m_s=0.05)
    assert cell.world.fates[0].place == "plant"
    cell, pose = holding("strawberry")
    joint = pose_of(above_first_fruit(cell, 0))
    turns = [joint @ pose_of(rotation=rotation_by((a, 0, 0))) @ np.linalg.inv(joint) for a in (0.5, 1, 1.5)]
    go(cell, *(turn @ pose for turn in turns), pose_of((0, 0, -0.008)) @ turns[-1] @ pose)
    assert cell.world.fates[0].place == "loose"


@pytest.mark.parametrize(
    ("short_m", "blunt", "place"), [(0.002, 0, "loose"), (0.002, 1, "plant"), (0.014, 0, "plant")]
)
def test_the_jaws_must_find_the_stem_and_be_sharp(short_m, blunt, place):
    cell, _ = holding("strawberry", blunt=blunt)
    cell.cut(above_first_fruit(cell, 0.012) - np.array([short_m, 0, 0]))
    until_still(cell)
    assert (cell.world.fates[0].place, cell.world.fates[0].ruptured) == (place, False)


def test_jaws_that_go_for_a_fruit_gash_it():
    cell, _ = holding("strawberry", setting_n=4, miss_m=(0, 0, -0.016), strength=1.25)
    cell.cut(above_first_fruit(cell, -0.008))
    until_still(cell)
    assert cell.world.fates[0].ruptured
    assert cell.world.fates[0].peak_force_n < cell.world.fruits[0].flesh.strength_n


def test_the_palm_and_the_camera_knock_fruit_off():
    for part in (CAMERA_MOUNT, pose_of((0, 0, -0.065))):
        cell = cell_with()
        fingers(cell, 100, 40)
        pose = pose_of(cell.world.pose_of("fruit 0")[:3, 3], FACING) @ pose_of(-part[:3, 3])
        go(cell, back(pose, 0.2), back(pose, -0.05))
        assert 0 in cell.world.touched_n
        assert cell.tally()["damaged"]


@pytest.mark.parametrize(("crop", "name"), [("strawberry", "gutter"), ("tomato", "wire")])
def test_a_fixture_is_known_to_the_arm_and_counted_when_it_is_struck(crop, name):
    cell = cell_with(crop)
    hard = next(hard for hard in cell.world.hards.values() if hard.name == name)
    pose = pose_of(np.mean(hard.ends_m, axis=0), FACING)
    assert (cell.allows(back(pose, 0.2), 35), cell.allows(pose, 35)) == (True, False)
    go(cell, back(pose, 0.2))
    assert not cell.tally()["struck"]
    go(cell, pose)
    assert name in cell.world.struck
    assert cell.tally()["struck"]


def test_a_cane_is_hard_though_the_arm_is_not_told_of_it():
    cell = cell_with()
    low_m, high_m = next(iter(cell.world.hards.values())).ends_m
    pose = pose_of(0.55 * high_m + 0.45 * low_m, FACING @ rotation_by((0, 0, np.pi / 2)))
    assert cell.allows(pose, 35)
    go(cell, back(pose, 0.1), pose)
    assert cell.world.struck == ["cane"]


def test_a_firm_squeeze_bruises_at_a_lower_threshold_first():
    cell, pose = holding("blueberry", setting_n=4)
    go(cell, back(pose, 0.04))
    share = to_punnet(cell).peak_force_n / cell.world.fruits[0].flesh.strength_n
    assert [cell.tally(share + each)["bruised"] for each in (-0.05, 0.05)] == [1, 0]


@pytest.mark.parametrize("crop", HABITS)
def test_wind_sways_the_fruit_and_takes_none_off(crop):
    cell = cell_with(crop, wind_mm=4)
    places_m = []
    for _ in range(30):
        cell.advance(0.1)
        places_m.append(cell.world.pose_of("fruit 0")[:3, 3])
    assert 0.003 < np.ptp(places_m, axis=0).max() < 0.03
    assert not cell.tally()["damaged"]


def test_depth_is_off_in_scale_and_in_place_and_flies_at_edges():
    def error_mm(**values):
        camera = cell_with(**values).camera
        true_mm = 1000 / camera.view().nearness.clip(0.1)
        depth_mm = camera.take().depth_mm
        return (depth_mm - true_mm)[(depth_mm > 0) & (true_mm < 250)]

    exact_mm = error_mm()
    assert np.abs(exact_mm).max() < 10
    assert np.median(error_mm(depth_scale_error=0.05)) - np.median(exact_mm) > 4
    assert np.mean(np.abs(error_mm(depth_shift_px=4)) > 10) > 0.005
    assert np.mean(np.abs(error_mm(flying_px=2)) > 10) > 0.002


def test_the_camera_is_where_the_error_puts_it_and_sees_the_fingers():
    cell = cell_with(hand_eye_mm=5)
    shot = cell.camera.take()
    true = cell.camera.true_pose
    assert np.linalg.norm(shot.pose_m[:3, 3] - true[:3, 3]) == pytest.approx(0.005, abs=1e-5)

    def depth_at(point_m):
        seen = cell.camera.intrinsics @ ((point_m - true[:3, 3]) @ true[:3, :3])
        column, row = (seen[:2] / seen[2]).round().astype(int)
        patch = shot.depth_mm[row - 8 : row + 9, column - 8 : column + 9]
        return np.median(patch[patch > 0]), 1000 * seen[2]

    depth_mm, centre_mm = depth_at(cell.world.pose_of("fruit 0")[:3, 3])
    assert 4 < centre_mm - depth_mm < 11
    depth_mm, top_mm = depth_at((cell.arm.pose @ [0.027, -0.0106, -0.0126, 1])[:3])
    assert depth_mm == pytest.approx(top_mm, abs=2)
    go(cell, pose_of(cell.world.pose_of("fruit 0")[:3, 3] + [0.05, 0, -0.04], FACING))
    too_near = cell.camera.view().nearness > 1 / 0.07
    assert too_near.any()
    assert not cell.camera.take().depth_mm[too_near].any()


def deepest_in_a_pad_mm(seed):
    cell = Cell(seed=seed, clusters=1)
    world = cell.world
    pads = {world.model.geom(side).id for side in ("left", "right")}
    cell.arm.jump_to(pose_of(world.pose_of("fruit 0")[:3, 3], FACING @ rotation_by((0, 0, np.pi / 2))))
    cell.arm.command_pose(cell.arm.pose)
    cell.advance(0.5)
    cell.motor.command(Move(4, 3))
    depths_mm = []
    for _ in range(500):
        cell.advance(0.002)
        depths_mm.extend(-1000 * each.dist for each in world.data.contact if pads & {*each.geom})
    return max(depths_mm)


def test_a_berry_that_rolls_between_closing_fingers_seldom_sinks_far_into_a_pad():
    assert 0 < np.median([deepest_in_a_pad_mm(seed) for seed in range(10)]) < 1.2


@pytest.mark.parametrize("model", HANDS, ids=lambda model: model.name)
@pytest.mark.parametrize("deeper_mm", [0, 4, 8, 12])
def test_no_part_of_a_finger_presses_a_fruit_harder_than_the_motor_can(model, deeper_mm):
    exact = dict.fromkeys(NONE.split(), (0, 0)) | {"hard_gap_mm": (30, 30), "pad_n_mm": (3, 3)}
    arm = "so-101" if model.hinge_mm else "ur5e"
    cell = Cell("tomato", arm, clusters=1, hand=model.name, conditions=MIXED_ROWS.but(**exact))
    berry = cell.world.fruits[0].berry
    opening_mm = berry.diameter_mm + 5
    fingers(cell, opening_mm)
    aside_mm = -opening_mm / 2 if model.hinge_mm else 0
    pose = pose_of(berry.widest_mm / 1000, FACING) @ pose_of((aside_mm / 1000, 0, deeper_mm / 1000))
    go(cell, back(pose, 0.05), pose)
    fingers(cell, 3, setting_n=6)
    assert 3 < cell.world.fates[0].peak_force_n < 9
