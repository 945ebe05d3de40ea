"""Grasps for a robot that says what its hand is, what it can reach and how well it knows its place."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from softgrip import Body, DetachMethod, Fingers, Frame, Hand, InputError, Pick, Reach, Reason
from softgrip.api.options import plan_request
from softgrip.crops import shipped_crop
from softgrip.models.store import ModelStore
from softgrip.v1 import picker_pb2
from softgrip.v1 import vision_pb2 as pb
from softgrip_sim.scene import Berry, render
from softgrip_vision.lab.annotate import annotate_pixels
from softgrip_vision.pipeline import VisionPipeline
from tests.berries import BASE_M, RAYS, K, arrays_of

SLIM = Fingers(width_mm=14, thickness_mm=5, reach_mm=8)
# The camera is 40 mm above the pads and 110 mm behind them.
MOUNT_M = np.array([[1, 0, 0, 0], [0, 1, 0, -0.04], [0, 0, 1, -0.11], [0, 0, 0, 1]])


@pytest.fixture
def plan(home):
    pipeline = VisionPipeline(ModelStore(home))

    def plan(arrays, pose_m=BASE_M, seen=lambda view: None, **options):
        frame = Frame.from_arrays(**arrays, pose_m=pose_m)
        grasping = plan_request("robot", options).grasping
        view = pipeline.see(frame.message)
        seen(view)
        view.plan_grasps(pb.MeasureRequest(frame=frame.message, capture=frame.capture, grasping=grasping))
        return [Pick.of(picker_pb2.Pick(fruit=fruit, capture=frame.capture)).fruit for fruit in view.fruits]

    return plan


def with_plate(arrays, x_mm, y_mm, z_mm):
    """Something that only depth shows, square to the camera."""
    x, y = np.moveaxis(RAYS[..., :2] * z_mm, -1, 0)
    arrays["depth"][(x > x_mm[0]) & (x < x_mm[1]) & (y > y_mm[0]) & (y < y_mm[1])] = z_mm
    return arrays


def degrees_between(first, second):
    return np.degrees(np.arccos(np.clip(np.dot(first, second), -1, 1)))


def test_each_fruit_gets_several_grasps_that_differ(plan):
    for fruit in plan(arrays_of(*[(x, 0, 220) for x in (-90, -30, 30, 90)])):
        turns = Rotation.from_matrix([np.array(grasp.pose_m)[:3, :3] for grasp in fruit.grasps])
        assert len(fruit.grasps) >= 3
        assert fruit.grasps[0] is fruit.grasp
        assert np.degrees((turns[1:] * turns[0].inv()).magnitude()).min() > 8


@pytest.mark.parametrize("seed", range(6))
def test_every_grasp_is_inside_the_reach_and_the_rest_is_refused(plan, seed):
    rng = np.random.default_rng(seed)
    axis = Rotation.from_rotvec(rng.normal(0, 0.25, 3)).apply([1, 0, 0])
    shoulder_m = np.array([0, 0, 0.4])
    reach = Reach(
        high_m=(1, 0.15, 1),
        centre_m=shoulder_m,
        radius_m=(0.2, 0.9),
        approach=axis,
        cone_deg=rng.uniform(12, 25),
        pan_axis=(0, 0, 1) if seed % 2 else None,
    )
    beyond, *within = plan(arrays_of((-80, 0, 220), (-20, 40, 220), (40, -30, 220)), reach=reach)
    assert (beyond.reason, beyond.grasps) == (Reason.OUT_OF_REACH, ())
    assert all(fruit.grasps or fruit.reason is Reason.OUT_OF_REACH for fruit in within)
    grasps = [grasp for fruit in within for grasp in fruit.grasps]
    assert grasps or seed % 2
    for grasp in grasps:
        _, _, approach, place_m = np.array(grasp.pose_m)[:3].T
        assert degrees_between(approach, axis) <= reach.cone_deg + 1e-3
        assert max(place_m[1], grasp.start_pose_m[1][3]) <= 0.15
        if reach.pan_axis:
            assert np.cross(approach, place_m - shoulder_m)[2] == pytest.approx(0, abs=1e-6)


def test_an_arm_that_comes_from_an_unseen_side_gets_nothing_and_a_reach_needs_a_pose(plan):
    from_below = Reach(approach=(0, 0, 1), cone_deg=15)
    assert plan(arrays_of((0, 0, 200)), reach=from_below)[0].reason is Reason.OUT_OF_REACH
    with pytest.raises(InputError, match="pose_m"):
        plan(arrays_of((0, 0, 200)), pose_m=None, reach=from_below)


def test_the_opening_and_the_clearance_grow_with_the_error(plan):
    gaps_mm = []
    for sd_mm in 0, 2, 5:
        grasp = plan(arrays_of((0, 0, 200)), position_sd_mm=sd_mm)[0].grasp
        gaps_mm.append((grasp.opening_mm - grasp.width_mm) / 2)
        assert min(gaps_mm[-1], grasp.clearance_mm) > 1.5 * sd_mm
    assert gaps_mm == sorted(gaps_mm)
    ring = [(29 * np.cos(turn), 29 * np.sin(turn), 200, 0) for turn in np.radians(range(0, 360, 45))]
    assert plan(arrays_of((0, 0, 200), *ring), nudge_mm=0)[0].grasp
    assert plan(arrays_of((0, 0, 200), *ring), position_sd_mm=5, nudge_mm=0)[0].reason is Reason.CROWDED


def test_a_robot_can_limit_how_far_its_hand_pushes(plan):
    ring = [(24 * np.cos(turn), 24 * np.sin(turn), 200, 0) for turn in np.radians(range(0, 360, 45))]
    arrays = arrays_of((0, 0, 200), *ring, (70, 0, 200))
    assert plan(arrays)[0].grasp.clearance_mm < 0
    assert plan(arrays, nudge_mm=0)[0].reason is plan(arrays, nudge_mm=0.5)[0].reason is Reason.CROWDED
    crowded, *_, free = plan(arrays, nudge_mm=5)
    assert -4.5 <= crowded.grasp.clearance_mm < 0
    assert (free.grasp.order, crowded.grasp.order) == (1, 2)


def test_the_palm_and_the_camera_keep_clear_of_what_the_fingers_pass(plan):
    leaf_above = with_plate(arrays_of((0, 0, 220)), (-14, 14), (-45, -30), 180)
    palm = Body(size_mm=(20, 90, 20), centre_mm=(0, 0, -40))
    assert abs(plan(leaf_above, hand=Hand(fingers=SLIM))[0].grasp.closing[0]) > 0.9
    for grasp in plan(leaf_above, hand=Hand(fingers=SLIM, palm=[palm]), nudge_mm=0)[0].grasps:
        assert abs(grasp.closing[0]) < 0.8 or grasp.approach[2] < 0.95
    near_leaf = with_plate(arrays_of((0, 0, 260)), (-14, 14), (-50, -30), 130)
    bare = Hand(fingers=SLIM, camera_pose_m=MOUNT_M, camera=None)
    assert abs(plan(near_leaf, hand=bare)[0].grasp.closing[0]) > 0.9
    for grasp in plan(near_leaf, hand=Hand(fingers=SLIM, camera_pose_m=MOUNT_M), nudge_mm=0)[0].grasps:
        camera_mm = (np.linalg.inv(BASE_M) @ grasp.pose_m @ MOUNT_M)[:3, 3] * 1000
        assert np.hypot(camera_mm[0], camera_mm[1] + 40) > 28


def test_a_fixed_jaw_stops_beside_the_fruit(plan):
    (fruit,) = plan(arrays_of((10, 0, 200)), hand="so-101")
    for grasp in fruit.grasps:
        in_hand_mm = 1000 * (np.linalg.inv(grasp.pose_m) @ [*fruit.position_m, 1])[:3]
        assert in_hand_mm == pytest.approx([grasp.opening_mm / 2, 0, 0], abs=1e-6)


@pytest.mark.parametrize("ahead_mm", [50, 30, 20])
def test_its_own_fingers_are_no_obstacle_and_a_look_on_the_way_in_does_not_turn_the_hand(plan, ahead_mm):
    arrays = arrays_of((3, 38, 110 + ahead_mm))
    for side in -1, 1:  # the backs of two long fingers
        for z_mm in range(118, 60, -1):
            with_plate(arrays, sorted([11 * side, 16 * side]), (33, 34), z_mm)
        with_plate(arrays, sorted([11 * side, 16 * side]), (33, 47), 118)
    hand = Hand(fingers=SLIM, camera_pose_m=MOUNT_M)
    (fruit,) = plan(arrays, pose_m=MOUNT_M, hand=hand)
    assert np.array(fruit.grasp.pose_m)[:3, :3] == pytest.approx(np.eye(3), abs=1e-6)
    assert 1000 * np.array(fruit.grasp.pose_m)[:3, 3] == pytest.approx([3, -2, ahead_mm], abs=1.2)
    (unmasked,) = plan(arrays, pose_m=MOUNT_M, hand=Hand(fingers=SLIM), nudge_mm=0)
    assert all(abs(grasp.closing[0]) < 0.99 or grasp.approach[2] < 0.999 for grasp in unmasked.grasps)


def strawberry(stem_z_mm=None):
    """It hangs straight down, from a stem that depth may show."""
    crop = shipped_crop("strawberry")
    berry = Berry(np.array([0, 0, 220.0]), np.array([0, 1.0, 0]), 30, 40, 2, crop.taper)
    scene = render(np.random.default_rng(0), [berry], crop=crop, focal_px=K[0, 0])
    low, high = scene.boxes_px.reshape(2, 2) / [640, 480]
    arrays = {"rgb": scene.rgb, "depth": scene.depth_mm.copy(), "depth_scale_mm": 1, "intrinsics": K}
    arrays |= {"crop": crop.name, "boxes": [[2, *(low + high) / 2, *(high - low)]]}
    return with_plate(arrays, (-1, 1), (-60, -22), stem_z_mm) if stem_z_mm else arrays


def see_stem(view):
    view.fruits[0].cut_px.extend([320, 240 - 32 * K[0, 0] / 220])
    view.fruits[0].stem_px.extend([320, 240 - 20 * K[0, 0] / 220])
    view.fruits[0].stem_direction_px.extend([0, -1])
    view.fruits[0].cut_sd_px = 2


def test_a_cut_has_its_point_and_stem_and_says_how_sure_they_are(plan):
    (fruit,) = plan(strawberry(226))
    assert fruit.cut_px == pytest.approx([320, 240 - 28 * 520 / 226], abs=7)
    read = fruit.grasp.detach
    assert (read.method, read.note, read.draw_pose_m) == (DetachMethod.CUT, "", None)
    x_m, y_m, z_m, _ = np.linalg.solve(BASE_M, [*read.cut_m, 1])
    assert (x_m, z_m) == pytest.approx((0, 0.226), abs=0.003)
    assert -0.036 < y_m < -0.024
    assert degrees_between(read.stem, [0, 0, 1]) < 20
    unread = plan(strawberry(), seen=see_stem)[0].grasp.detach
    unsure = plan(strawberry(226), seen=see_stem, position_sd_mm=3)[0].grasp.detach
    assert read.cut_sd_mm < 2 < unread.cut_sd_mm < 3 < unsure.cut_sd_mm
    assert read.stem_sd_deg < unread.stem_sd_deg


def test_with_no_stem_seen_it_says_so_and_offers_what_else_the_crop_allows(plan):
    (fruit,) = plan(strawberry(), detach=["bend"])
    detach = fruit.grasp.detach
    assert (detach.method, detach.note, detach.cut_m) == (DetachMethod.BEND, "the robot cannot cut", None)
    *turns_m, pulled_m = np.array(detach.poses_m) @ np.linalg.inv(fruit.grasp.pose_m)
    foot_m = BASE_M @ [0, -0.02, 0.22, 1]
    for move_m in turns_m:  # its stem is pushed a little, and never pulled
        moved_mm = 1000 * (move_m @ foot_m - foot_m)[:3]
        assert 0 < moved_mm[2] <= np.linalg.norm(moved_mm) < 10
    assert degrees_between(turns_m[-1][:3, :3] @ detach.stem, detach.stem) == pytest.approx(90)
    assert (pulled_m @ foot_m - foot_m)[2] < -0.02

    on_axis = plan(strawberry())[0].grasp.detach
    assert (on_axis.method, on_axis.note) == (DetachMethod.CUT, "no stem was seen to cut")
    assert on_axis.cut_m == pytest.approx((BASE_M @ [0, -0.028, 0.22, 1])[:3], abs=0.004)

    (left,) = plan(strawberry(), cut_unseen=False)  # a strawberry can hardly bear a bend
    assert (left.reason, left.grasp) == (Reason.CANNOT_DETACH, None)


@pytest.mark.parametrize(
    ("xs_mm", "z_mm", "expected"),
    [([-19, 3, 25], 222, "left"), ([3], 222, "drawn"), ([0], 233, "drawn"), ([14], 280, "cut")],
)
def test_no_cut_is_made_into_another_fruit(plan, xs_mm, z_mm, expected):
    def hang_another(view):
        size = pb.Size(diameter_mm=24, thickness_mm=24)
        for x_mm in xs_mm:
            view.fruits.append(
                pb.Fruit(centre_mm=[x_mm, -34, z_mm], size=size, maturity=pb.MATURITY_IMMATURE)
            )

    fruit = plan(strawberry(222), seen=hang_another)[0]
    assert ("left" if not fruit.grasp else "drawn" if fruit.grasp.detach.draw_pose_m else "cut") == expected
    assert ("too near" in fruit.detail) == (expected == "left")


def test_a_strawberry_that_a_leaf_halves_is_not_taken_for_a_small_one(plan):
    arrays = strawberry()
    arrays["rgb"] = arrays["rgb"].copy()
    arrays["rgb"][:, 320:] = 60, 120, 50
    arrays["depth"][:, 320:] = 195
    label, x, y, width, height = arrays["boxes"][0]
    arrays["boxes"] = [[label, x - width / 4, y, width / 2, height]]
    assert plan(arrays)[0].visible_share < 0.6 < 0.9 < plan(strawberry())[0].visible_share


def test_a_blueberry_is_pulled_or_twisted_and_the_motion_is_drawn(plan):
    arrays = arrays_of((0, 0, 200))
    pulled, twisted = (plan(arrays, detach=ways)[0] for ways in ((), ["twist"]))
    (back_m,) = np.linalg.inv(pulled.grasp.pose_m) @ np.array(pulled.grasp.detach.poses_m)
    assert back_m == pytest.approx(np.eye(4) - np.diag([0, 0, 0.04], k=1), abs=1e-9)
    *_, turned_m, _ = np.linalg.inv(twisted.grasp.pose_m) @ np.array(twisted.grasp.detach.poses_m)
    assert np.abs(Rotation.from_matrix(turned_m[:3, :3]).as_rotvec(True)) == pytest.approx(
        [0, 0, 90], abs=1e-6
    )

    arrays = strawberry()
    (bent,) = plan(arrays, detach=["bend"])
    drawn = np.asarray(annotate_pixels(arrays["rgb"], [bent.message], single=False))
    x, y = np.rint(np.array(bent.grasp.detach.message.path_px[-4:-2]) * 900 / 640).astype(int)
    assert drawn[y, x].min() > 240
