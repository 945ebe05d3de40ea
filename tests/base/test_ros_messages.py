from types import SimpleNamespace as Message

import pytest

from softgrip.formats.ros import FramePairer
from softgrip.v1.vision_pb2 import Frame

INFO = Message(width=8, height=8, k=[600, 0, 4, 0, 600, 4], d=[], distortion_model="plumb_bob")


def header(ms):
    return Message(frame_id="optical", stamp=Message(sec=ms // 1000, nanosec=ms % 1000 * 10**6))


def image(ms, encoding="rgb8"):
    return Message(
        header=header(ms), width=8, height=8, step=0, is_bigendian=0, encoding=encoding, data=b"%d" % ms
    )


def pose(ms, x, w=1):
    place, turn = Message(x=x, y=0, z=0), Message(x=0, y=0, z=0, w=w)
    return Message(header=header(ms), pose=Message(position=place, orientation=turn))


@pytest.fixture
def pairer():
    pairer = FramePairer(Frame(crop="tomato"), depth=True, pose=True)
    pairer.add("info", INFO)
    return pairer


def test_a_frame_waits_for_its_depth_and_gets_the_pose_of_its_moment(pairer):
    early = [("pose", pose(1000, 0)), ("colour", image(1025)), ("depth", image(992, "16UC1"))]
    assert not any(pairer.add(*each) for each in early)
    assert (pairer.lacking, pairer.add("depth", image(1025, "32FC1")), pairer.lacking) == (
        "depth",
        [],
        "a pose",
    )
    ((frame, capture),) = pairer.add("pose", pose(1100, 0.1, w=-1))
    assert (frame.crop, frame.depth.image.raw.data, frame.depth.scale_mm) == ("tomato", b"1025", 1000)
    assert (capture.time.ToMilliseconds(), capture.frame_name) == (1025, "optical")
    assert [*capture.pose.position_mm, *capture.pose.orientation_xyzw] == pytest.approx(
        [25, 0, 0, 0, 0, 0, 1]
    )


@pytest.mark.parametrize(
    ("depth_ms", "pose_ms", "lacking"), [(1058, 1100, "depth with"), (1025, 1900, "poses on")]
)
def test_an_image_is_never_joined_to_another_moment(pairer, depth_ms, pose_ms, lacking):
    messages = [("pose", pose(1000, 0)), ("colour", image(1025)), ("depth", image(depth_ms, "16UC1"))]
    assert not any(pairer.add(*each) for each in [*messages, ("pose", pose(pose_ms, 0))])
    assert pairer.lacking.startswith(lacking)
