"""What a hand may push, and what it must never touch."""

import numpy as np
import pytest

from softgrip import Frame, InputError, Obstacle, Reach, Reason
from softgrip.api.options import plan_request
from softgrip.models.store import ModelStore
from softgrip.v1 import vision_pb2 as pb
from softgrip_vision.pipeline import VisionPipeline
from tests.berries import BASE_M, RAYS, arrays_of

LEAF = (70, 125, 50)
STEEL = (150, 156, 160)
BARK = (122, 92, 66)


@pytest.fixture
def plan(home):
    pipeline = VisionPipeline(ModelStore(home))

    def plan(arrays, **options):
        frame = Frame.from_arrays(**arrays, pose_m=BASE_M)
        view = pipeline.see(frame.message)
        grasping = plan_request("robot", options).grasping
        found = view.plan_grasps(
            pb.MeasureRequest(frame=frame.message, capture=frame.capture, grasping=grasping)
        )
        return view.fruits[0], [Obstacle.of(each) for each in found.obstacles]

    return plan


def berry():
    arrays = arrays_of((0, 0, 200))
    behind = ~(arrays["depth"] < 215) | (arrays["depth"] == 0)
    arrays["rgb"] = np.where(behind[..., None], LEAF, arrays["rgb"]).astype(np.uint8)
    arrays["depth"][behind] = 400
    return arrays


def painted(arrays, where, z_mm, rgb):
    inside = where(*np.moveaxis(RAYS[..., :2] * z_mm, -1, 0))
    arrays["depth"][inside] = z_mm
    arrays["rgb"][inside] = rgb
    return arrays


def ring(x_mm, y_mm):
    return (np.hypot(x_mm, y_mm) > 13) & (np.hypot(x_mm, y_mm) < 45)


@pytest.mark.parametrize(("rgb", "hard"), [(LEAF, False), (STEEL, True), (BARK, True)])
def test_only_what_looks_like_a_leaf_is_pushed(plan, rgb, hard):
    fruit, obstacles = plan(painted(berry(), ring, 195, rgb))
    assert (fruit.reason == Reason.CROWDED, fruit.HasField("grasp"), bool(obstacles)) == (
        hard,
        not hard,
        hard,
    )


@pytest.mark.parametrize("shift_px", [(0, 4), (-4, 0), (3, -3)])
def test_a_fruit_before_a_grey_wall_is_clear_though_its_depth_and_colour_are_apart(plan, shift_px):
    arrays = painted(berry(), lambda x_mm, y_mm: np.hypot(x_mm, y_mm) > 10.5, 240, STEEL)
    arrays["depth"] = np.roll(arrays["depth"], shift_px, (0, 1))
    assert plan(arrays)[0].grasp.clearance_mm > 3


@pytest.mark.parametrize("lean", [0, 0.2, -0.6, 4])
@pytest.mark.parametrize("rgb", [LEAF, BARK])
def test_a_cane_is_a_rod_whatever_its_colour_and_the_fingers_go_beside_it(plan, lean, rgb):
    across = np.array([1, -lean]) / np.hypot(1, lean)
    arrays = painted(berry(), lambda x, y: np.abs(across[0] * x + across[1] * y - 19) < 5, 196, rgb)
    fruit, (rod, *_) = plan(arrays)
    assert (rod.round, 1000 * rod.size_m[0]) == (True, pytest.approx(10, abs=2.5))
    in_camera_m = np.linalg.solve(BASE_M, rod.pose_m)
    assert 1000 * in_camera_m[:2, 3] @ across == pytest.approx(19.5, abs=2)
    assert abs(in_camera_m[:2, 2] @ across) < 0.05
    assert abs(across @ fruit.grasp.closing[:2]) < 0.5


@pytest.mark.parametrize(("off_mm", "is_new"), [(0, False), (3, False), (4.5, False), (9, True)])
@pytest.mark.parametrize("rgb", [LEAF, BARK])
def test_the_fingers_keep_clear_of_a_rod_where_it_is_seen_though_it_was_thought_further_off(
    plan, rgb, off_mm, is_new
):
    arrays = painted(berry(), lambda x_mm, _: np.abs(x_mm - 19) < 5, 196, rgb)
    fruit, (rod, *_) = plan(arrays)
    pose_m = np.array(rod.pose_m)
    pose_m[:3, 3] += BASE_M[:3, 0] * off_mm / 1000
    again, found = plan(arrays, reach=Reach(fixtures=[Obstacle(pose_m, rod.size_m, round=True)]))
    assert again.grasp.clearance_mm == pytest.approx(fruit.grasp.clearance_mm, abs=0.2)
    assert found == ([rod] if is_new else [])


def test_a_narrow_leaf_is_no_rod(plan):
    arrays = painted(berry(), lambda x_mm, y_mm: np.hypot((x_mm - 20) / 6, y_mm / 35) < 1, 196, LEAF)
    assert plan(arrays)[1] == []


@pytest.mark.parametrize(("behind_m", "reason"), [(0.204, Reason.CROWDED), (0.222, 0)])
def test_a_fixture_is_kept_clear_of_though_it_cannot_be_seen(plan, behind_m, reason):
    corners_m = (BASE_M @ [[-1, 1], [-1, 1], [behind_m, 0.3], [1, 1]])[:3]
    wall = Obstacle.box(corners_m.min(axis=1), corners_m.max(axis=1))
    assert plan(berry(), reach=Reach(fixtures=[wall]))[0].reason == reason


def test_a_leaf_in_a_fruits_colour_gets_no_grasp(plan):
    arrays = berry()
    arrays["depth"][arrays["depth"] < 215] = 195
    assert not plan(arrays)[0].HasField("grasp")


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Obstacle.box((0, 0, 0), (1, 0, 1)), "low corner"),
        (lambda: Obstacle(np.eye(4), (2000, 80, 80)), "millimetres"),
        (lambda: Obstacle(np.eye(4), (1, 1, 0)), "side"),
        (lambda: Reach(fixtures=[np.eye(4)]), "Obstacle"),
        (lambda: Reach(fixtures=[Obstacle(np.eye(4), (1, 1, 1))] * 257), "at most 256"),
    ],
)
def test_a_fixture_that_cannot_be_says_why(make, words):
    with pytest.raises(InputError, match=words):
        make()
