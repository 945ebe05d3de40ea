"""A camera and an arm as ROS 2 sees them, around `softgrip ros` in a second process. test_node.py runs it."""

import array
import os
import signal
import subprocess
import sys
import threading
from collections import defaultdict
from pathlib import Path

sys.path.append(sys.argv[1])  # last, so that softgrip's services keep their NumPy

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import Point, Pose, PoseArray, PoseStamped, Quaternion
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from std_srvs.srv import Trigger
from visualization_msgs.msg import MarkerArray

from softgrip.v1.vision_pb2 import Pose as Turn
from softgrip_vision.tracking.spaces import transform_of
from tests.rows import look, row_of
from tests.support import Daemon, free_port, wait_for

FRAME = "camera_color_optical_frame"
# The node gets ROS's own NumPy, and nothing that the plain install lacks.
PLAIN = """
import sys, numpy
assert numpy.__version__.startswith("1.26")
sys.modules.update(dict.fromkeys("cv2 PIL onnxruntime scipy sqlalchemy matplotlib rosbags".split()))
from softgrip_app.cli import main
main()
"""
# A weak stem may break unnoticed in the usual noise, and then no event tells of it.
PLAIN_PULL = """
from softgrip_sim.physics import conditions, rig
rig.MODERATE = conditions.IDEAL.but(stem=(1.5, 1.5), friction=(0.7, 0.7))
from softgrip_app.cli import main
main()
"""


class Integrator:
    def __init__(self):
        rclpy.init()
        self.node = node = rclpy.create_node("integrator")
        self.heard, self.stamps = defaultdict(list), []
        self.looks = [look(row_of((-30, 5, 2), (30, -5, 0)), x_mm) for x_mm in (0, 4)]
        inputs = {
            "/camera/camera/color/image_raw": Image,
            "/camera/camera/aligned_depth_to_color/image_raw": Image,
            "/camera/camera/color/camera_info": CameraInfo,
            "/wrist/pose": PoseStamped,
        }
        self.publishers = [node.create_publisher(kind, topic, 5) for topic, kind in inputs.items()]
        outputs = {"targets": PoseArray, "markers": MarkerArray, "chosen": PoseStamped}
        for name, kind in (outputs | dict.fromkeys(("fruit", "events"), DiagnosticArray)).items():
            node.create_subscription(kind, f"/softgrip/{name}", self.heard[name].append, 50)
        node.create_subscription(DiagnosticArray, "/diagnostics", self.heard["diagnostics"].append, 50)
        names = "open", "grip", "release", "stop", "reset"
        self.services = {name: node.create_client(Trigger, f"/softgrip/{name}") for name in names}
        threading.Thread(target=rclpy.spin, args=[node], daemon=True).start()

    def film(self):
        self.node.create_timer(0.4, self.publish)

    def publish(self):
        seen, header = self.looks[len(self.stamps) % 2], Header(frame_id=FRAME)
        header.stamp.sec, header.stamp.nanosec = stamp = 1000 + len(self.stamps), 123456789
        self.stamps.append(stamp)
        size, matrix = (
            {"header": header, "width": 640, "height": 480},
            [600.0, 0.0, 319.5, 0.0, 600.0, 239.5, 0.0, 0.0, 1.0],
        )
        colour, depth = (
            array.array("B", each.raw.data) for each in (seen.frame.image, seen.frame.depth.image)
        )
        pose = Pose(
            position=Point(
                **dict(zip("xyz", (mm / 1000 for mm in seen.capture.pose.position_mm), strict=True))
            ),
            orientation=Quaternion(**dict(zip("xyzw", seen.capture.pose.orientation_xyzw, strict=True))),
        )
        messages = (
            Image(**size, encoding="rgb8", step=1920, data=colour),
            Image(**size, encoding="16UC1", step=1280, data=depth),
            CameraInfo(**size, distortion_model="plumb_bob", d=[0.0] * 5, k=matrix),
            PoseStamped(header=header, pose=pose),
        )
        for publisher, message in zip(self.publishers, messages, strict=True):
            publisher.publish(message)

    def call(self, name):
        assert self.services[name].wait_for_service(60)
        answer = self.services[name].call(Trigger.Request(), 60)
        return answer.success, answer.message

    def last(self, name, condition=lambda message: True):
        return wait_for(
            lambda: self.heard[name] and condition(message := self.heard[name][-1]) and message, 120
        )

    def is_of_an_image(self, header):
        return header.frame_id == FRAME and (header.stamp.sec, header.stamp.nanosec) in self.stamps


def integrate(robot):
    robot.last(
        "diagnostics", lambda each: [s.message for s in each.status] == ["waiting for colour", "ready"]
    )
    assert robot.call("open") == (False, "no fruit is on offer")
    assert robot.call("grip")[0] is False
    robot.film()

    targets = robot.last("targets", lambda each: each.poses)
    ((place, turn),) = ((pose.position, pose.orientation) for pose in targets.poses)
    assert robot.is_of_an_image(targets.header)
    assert np.abs(np.subtract([place.x, place.y, place.z], [-0.032, 0.005, 0.150])).max() < 0.012
    axes, _ = transform_of(Turn(position_mm=[0] * 3, orientation_xyzw=[turn.x, turn.y, turn.z, turn.w]))
    assert axes[:, 2] @ [place.x, place.y, place.z] > 0.99 * np.linalg.norm([place.x, place.y, place.z])
    fruit = robot.last("fruit", lambda each: len(each.status) == 2)
    assert [each.message for each in fruit.status] == ["planned", "refused"]
    markers = robot.last("markers").markers
    assert {marker.ns for marker in markers} >= {"fruit", "left finger", "approach", "pull"}
    assert all(robot.is_of_an_image(marker.header) for marker in markers)

    assert robot.call("stop") == (True, "stopped")
    robot.last("diagnostics", lambda each: each.status[1].level == DiagnosticStatus.ERROR)
    assert robot.call("open")[0] is False
    assert robot.call("reset") == (True, "reset")
    assert robot.call("open") == (True, f"open for fruit {fruit.status[0].name}")
    assert robot.is_of_an_image(robot.last("chosen").header)
    assert robot.call("grip") == (True, "holding")
    robot.last("events", lambda each: each.status[0].message == "detached")
    assert robot.call("open") == (False, "release first")
    assert robot.call("release") == (True, "picked")
    robot.last("events", lambda each: each.status[0].message == "picked")
    assert all(robot.is_of_an_image(each.header) for each in robot.heard["events"])
    robot.last("fruit", lambda each: "picked" in [status.message for status in each.status])
    assert robot.call("open") == (False, "no fruit is on offer")


def main():
    # Only loopback may be up, whoever runs this.
    assert [
        line.split(":")[1].strip() for line in subprocess.getoutput("ip -o link show up").splitlines()
    ] == ["lo"]
    serve = "serve", "--port", free_port(), "--gripper", "mujoco:rg2-ft"
    server = Daemon(Path("serve.log"), *serve, program=(sys.executable, "-c", PLAIN_PULL)).wait()
    arguments = "ros", "--picker", server.address, "--ros-args", "-p", "pose_topic:=/wrist/pose"
    node = subprocess.Popen(
        [sys.executable, "-c", PLAIN, *arguments], env=os.environ | {"PYTHONPATH": sys.argv[1]}
    )
    try:
        integrate(Integrator())
        node.send_signal(signal.SIGINT)
        assert node.wait(60) == 0
    finally:
        node.kill()
        server.kill()
        rclpy.try_shutdown()
    print("done", flush=True)
    os._exit(0)  # DDS's threads may abort an interpreter that is shutting down


main()
