from pathlib import Path

import cv2
import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from tests.rows import look, row_of
from tests.support import save_scene

COLOUR, DEPTH = "/camera/camera/color/", "/camera/camera/aligned_depth_to_color/"


@pytest.fixture(scope="module")
def looks():
    row = row_of((-20, 0, 2), (10, 20, 0), (35, -15, 2))
    return [look(row, x_mm) for x_mm in (-12, -4, 4, 12)]


def write_bag(path, looks, storage=StoragePlugin.MCAP, depth_frame="colour", more_colour=()):
    store = get_typestore(Stores.ROS2_JAZZY)

    def make(name, *values):
        return store.types["{}/msg/{}".format(*name.split("/"))](*values)

    with Writer(path, version=9, storage_plugin=storage) as bag:
        connections = {}
        for seen in looks:
            time, (x, y, z) = seen.capture.time, np.divide(seen.capture.pose.position_mm, 1000)
            stamp = make("builtin_interfaces/Time", time.seconds, time.nanos)
            header, of_depth = (make("std_msgs/Header", stamp, name) for name in ("colour", depth_frame))
            metres = seen.scene.depth_mm / np.float32(1000)
            colour = make("sensor_msgs/Image", header, 480, 640, "rgb8", 0, 1920, seen.scene.rgb.ravel())
            matrix = np.array([600, 0, 319.5, 0, 600, 239.5, 0, 0, 1.0])
            rest = (
                np.eye(3).ravel(),
                np.zeros(12),
                0,
                0,
                make("sensor_msgs/RegionOfInterest", 0, 0, 0, 0, False),
            )
            turn = make("geometry_msgs/Quaternion", *seen.capture.pose.orientation_xyzw)
            pose = make("geometry_msgs/Pose", make("geometry_msgs/Point", x, y, z), turn)
            messages = {
                **dict.fromkeys([COLOUR + "image_raw", *more_colour], colour),
                COLOUR + "camera_info": make(
                    "sensor_msgs/CameraInfo", header, 480, 640, "plumb_bob", np.zeros(5), matrix, *rest
                ),
                DEPTH + "image_raw": make(
                    "sensor_msgs/Image", of_depth, 480, 640, "32FC1", 0, 2560, metres.view(np.uint8).ravel()
                ),
                "/pose": make("geometry_msgs/PoseStamped", header, pose),
            }
            for topic, message in messages.items():
                if topic not in connections:
                    connections[topic] = bag.add_connection(topic, message.__msgtype__, typestore=store)
                bag.write(
                    connections[topic],
                    time.ToNanoseconds(),
                    store.serialize_cdr(message, message.__msgtype__),
                )


def ripe(result):
    return [fruit for fruit in result["fruits"] if fruit["maturity"] == "mature"]


def test_a_folder_of_photos_in_the_order_of_their_numbers(cli, looks):
    Path("photos").mkdir()
    for number, seen in enumerate(looks, start=8):
        save_scene(seen.scene, f"photos/frame{number}")
    result = cli.json("track", "photos", "--boxes", "photos", "--mm-per-px", 0.25)
    assert result["counts"] == {"immature": 1, "semi_mature": 0, "mature": 2}
    assert [fruit["id"] for fruit in result["fruits"]] == [1, 2, 3]
    for fruit in result["fruits"]:
        assert [sighting["frame"] for sighting in fruit["sightings"]] == [0, 1, 2, 3]
        assert (np.diff([sighting["box_px"][0] for sighting in fruit["sightings"]]) < 0).all()
        assert abs(fruit["diameter_mm"] - 17) < 2 * fruit["diameter_sd_mm"] < 2.5
    video = cv2.VideoCapture(result["video"])
    assert video.get(cv2.CAP_PROP_FRAME_COUNT) == 4
    first, second = (video.read()[1][:34].astype(int) for _ in range(2))
    number, key = np.abs(first - second)[:, 65:85], np.abs(first - second)[:, 100:300]
    assert number.max() > 150 > key.max()


def test_a_video(cli, looks):
    video = cv2.VideoWriter("row.avi", cv2.VideoWriter.fourcc(*"MJPG"), 10, (640, 480))
    for seen in looks:
        video.write(seen.scene.rgb[..., ::-1])
    video.release()
    result = cli.json("track", "row.avi")
    assert (result["frames"], len(ripe(result))) == (4, 2)
    assert "diameter_mm" not in result["fruits"][0]
    assert "is an input" in cli.error("track", "row.avi", "--annotate", "row.avi")


@pytest.mark.parametrize("storage", StoragePlugin)
def test_a_bag_with_depth_and_poses(cli, looks, storage):
    write_bag("bag", looks, storage)
    fruits = sorted(ripe(cli.json("track", "bag", "--pose-topic", "/pose")), key=lambda f: f["position_mm"])
    assert np.abs(np.subtract([f["position_mm"] for f in fruits], [(-20, 0, 150), (35, -15, 150)])).max() < 4
    assert [fruit["diameter_mm"] for fruit in fruits] == pytest.approx([17, 17], abs=1)


def test_bad_input_names_its_cause(cli, looks):
    write_bag("two", looks[:1], more_colour=["/rear/image_raw"])
    write_bag("unaligned", looks[:1], depth_frame="depth")
    Path("cut.mcap").write_bytes(next(Path("two").glob("*.mcap")).read_bytes()[:5000])
    for name in ("text.mp4", "text.jpg", "text.db3"):
        Path(name).write_text("not that")
    Path("empty").mkdir()
    causes = {
        ("two",): "--colour-topic",
        ("two", "--colour-topic", "/nope"): "no colour topic /nope",
        ("unaligned",): "aligned to colour",
        ("cut.mcap",): "cut short",
        ("text.db3",): "not a ROS 2 bag",
        ("text.mp4",): "not a video",
        ("text.jpg",): "text.jpg: the image",
        ("missing.mp4",): "No such file",
        ("empty",): "no photos",
        ("text.mp4", "text.jpg"): "alone",
        ("text.jpg", "--boxes", "empty"): "no .txt file",
    }
    for arguments, cause in causes.items():
        assert cause in cli.error("track", *arguments)
