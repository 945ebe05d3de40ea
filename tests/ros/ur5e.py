"""The simulated UR5e as ROS sees one: tf, a Cartesian controller, a gripper controller and a wrist camera."""

import itertools
import re
import threading
import time

import numpy as np
from control_msgs import action
from geometry_msgs.msg import Point, PoseStamped, Vector3, Wrench, WrenchStamped
from rcl_interfaces.srv import SetParameters
from rclpy.action import ActionClient, ActionServer
from rclpy.parameter import Parameter
from sensor_msgs.msg import JointState
from softgrip_msgs.action import Pick
from softgrip_msgs.msg import View
from softgrip_msgs.srv import Skip
from tf2_msgs.msg import TFMessage

from softgrip import Client
from softgrip.grippers import Move
from softgrip.settings import load_settings
from softgrip_gateway.drivers import parse_address
from softgrip_gateway.drivers.calibration import Calibrations, ForceTable, Pads
from softgrip_gateway.drivers.ros_control import Joint
from softgrip_sim.cell import Cell
from tests.ros import graph as ros
from tests.support import ROOT, wait_for

ACTION = "/gripper_controller/gripper_cmd"
URL = f"ros://{ACTION}?joint=finger&widths_mm=0:0,0.05:100&max_effort=10"  # the joint is one finger's travel
SEED = 1
CONE = {"reach.approach": "[1.0,0.0,0.0]", "reach.cone_deg": 20.0}  # the row is at the end of its reach
HALF_TURN = np.diag([-1.0, -1, 1, 1])  # from `base` to `base_link`, and back
SUCCEEDED, CANCELED, ABORTED = 4, 5, 6


class Robot:
    def __init__(self, graph, kind, controller_frame):
        self.controller_frame = controller_frame
        self.turn = HALF_TURN if controller_frame == "base" else np.eye(4)
        self.cell = Cell("blueberry", "ur5e", seed=SEED, clusters=1, hand_eye_mm=1)
        self.lock = threading.Lock()
        self.target = None
        self.efforts_n = []
        self.wrist_n = iter(())
        self.kind = getattr(action, kind)
        node = graph.node
        self.camera = graph.publishers(ros.REALSENSE)
        states = {
            "/tf": TFMessage,
            "/current_pose": PoseStamped,
            "/joint_states": JointState,
            "/wrench": WrenchStamped,
        }
        self.states = graph.publishers(states, 100)
        (self.static,) = graph.publishers({"/tf_static": TFMessage}, ros.LATCHED)
        mount = ros.link(ros.header(0, "hand"), ros.OPTICAL, self.cell.camera.mount_m)
        base = ros.link(ros.header(0, "base_link"), "base", HALF_TURN)
        self.static.publish(TFMessage(transforms=[*mount.transforms, *base.transforms]))
        node.create_subscription(PoseStamped, "/target_frame", lambda pose: self.go(pose.pose), 1)
        ActionServer(node, self.kind, ACTION, self.grip)
        threading.Thread(target=self.run, daemon=True).start()

    def go(self, pose):
        """The pose is taken to be in the controller's frame."""
        with self.lock:
            if pose != self.target:
                self.target = pose
                goal = self.turn @ ros.matrix_of(pose)
                pulling = self.cell.squeeze_n and np.linalg.norm(goal - self.cell.arm.pose, axis=0)[3] < 0.05
                self.cell.arm.command_pose(goal, speed_m_s=0.05 if pulling else 0.25)

    def grip(self, goal):
        """As a stock controller does, it calls a small step done at once."""
        command = goal.request.command
        parallel = isinstance(command, JointState)
        position, effort_n = (
            (*command.position, *command.effort) if parallel else (command.position, command.max_effort)
        )
        self.efforts_n.append(effort_n)
        with self.lock:
            self.cell.motor.halt()
            self.cell.motor.command(Move(2000 * position, effort_n))
        goal.succeed()
        return self.kind.Result()

    def run(self):
        cell = self.cell
        filmed_s = 0
        while True:
            began_s = time.monotonic()
            with self.lock:
                cell.advance(0.02)
                time_ns = round((1000 + cell.time_s) * 1e9)
                header = ros.header(time_ns, "base_link")
                messages = [
                    ros.link(header, "hand", cell.arm.pose),
                    PoseStamped(
                        header=ros.header(time_ns, self.controller_frame),
                        pose=ros.pose_of(self.turn @ cell.arm.pose),
                    ),
                    JointState(header=header, name=["finger"], position=[cell.motor.reported_mm / 2000]),
                    WrenchStamped(header=header, wrench=Wrench(force=Vector3(z=next(self.wrist_n, 0.0)))),
                ]
                # Rendering holds up the joint states, so it waits for open fingers.
                films = cell.time_s > filmed_s + 0.5 and not (cell.motor.moving or cell.world.in_contact)
                shot = cell.camera.take() if films else None
            publishers = self.states
            if shot:
                filmed_s = cell.time_s
                header = ros.header(time_ns)
                messages += [
                    ros.image(header, shot.rgb, "rgb8"),
                    ros.image(header, shot.depth_mm, "16UC1"),
                    ros.info(header, shot.rgb, cell.camera.intrinsics),
                ]
                publishers = publishers + self.camera
            for publisher, message in zip(publishers, messages, strict=True):
                publisher.publish(message)
            time.sleep(max(0, began_s + 0.02 - time.monotonic()))


def start(graph, kind, controller_frame="base_link", **parameters):
    """With the gripper commissioned: `test_lent.py` tries that."""
    address = parse_address(URL, load_settings().home)
    rows = [(30, 3.0), (60, 6.0), (100, 10.0)]
    stored = Calibrations(address.calibration_paths)
    stored.save(ForceTable(rows=rows, tolerance=0.25, build=Joint.of(address).model_dump_json()))
    robot = Robot(graph, kind, controller_frame)
    stored.save(Pads(offset_mm=0, pads_mm_n=robot.cell.profile.pads_mm_n))
    server = graph.serve(URL)
    graph.listen("view", View, ros.LATCHED)
    return robot, server, start_node(graph, server, "base_link", **parameters)


def start_node(graph, server, frame, **parameters):
    settings = "--params-file", str(ROOT / "ros" / "softgrip.yaml")
    node = graph.start_node(
        server, *settings, gripper=f"'{URL}'", hand_frame="hand", hand="rg2-ft", **parameters
    )
    graph.last("view", lambda view: view.targets and view.header.frame_id == frame)
    return node


def the_released_example_fills_the_punnet(graph):
    robot, _, node = start(graph, "GripperCommand")
    ran = ros.run_example(robot.cell.punnet_pose[:3, 3], "tests/released/1ac6a91_programs/ros_arm.py")
    assert ran.returncode == 0, ran.stderr
    picked = ran.stdout.count("picked")
    assert picked, ran.stdout
    wait_for(lambda: robot.cell.tally()["in_punnet"] >= picked, 10)
    graph.end_node(node)


def the_example_fills_the_punnet(graph, kind):
    """With a controller that works in `base`, as a UR's does."""
    robot, server, node = start(graph, kind, controller_frame="base")
    punnet_m = (HALF_TURN @ robot.cell.punnet_pose)[:3, 3]
    home = robot.cell.arm.pose.copy()
    ran = ros.run_example(punnet_m)
    assert ran.returncode == 1, ran.stderr
    assert {"base", "base_link"} <= set(re.findall(r"\w+", ran.stderr)), ran.stderr
    assert "Traceback" not in ran.stderr
    assert (robot.target, robot.efforts_n) == (None, [])
    assert np.allclose(robot.cell.arm.pose, home)
    graph.end_node(node)

    node = start_node(graph, server, "base", fixed_frame="base")
    ran = ros.run_example(punnet_m)
    print(ran.stdout, robot.cell.tally())
    assert ran.returncode == 0, ran.stderr
    picked = ran.stdout.count("picked")
    assert picked, ran.stdout
    wait_for(lambda: robot.cell.tally()["in_punnet"] >= picked, 10)
    assert robot.cell.tally()["ruptured"] == 0
    assert max(robot.efforts_n) < 6
    graph.end_node(node)


def ending(goal):
    answer = wait_for(goal.get_result_async().result)
    return answer.status, answer.result


class Goals:
    """Sends the node goals, and moves the arm for them."""

    def __init__(self, graph, robot):
        self.robot = robot
        self.news = []  # of the last goal
        # On the spinning thread, which would otherwise use the client before it is whole.
        made = graph.node.executor.create_task(ActionClient, graph.node, Pick, "/softgrip/pick")
        self.client = wait_for(made.result)
        assert self.client.wait_for_server(60)

    def send(self, **fields):
        self.news.clear()
        goal = Pick.Goal(**{"punnet": Point(x=9.0)} | fields)
        sent = self.client.send_goal_async(goal, lambda message: self.news.append(message.feedback))
        return wait_for(sent.result)

    def reach(self, pose):
        self.robot.go(pose)
        wait_for(lambda: np.allclose(self.robot.cell.arm.pose, ros.matrix_of(pose), atol=0.002))

    def holding(self, **fields):
        goal = self.send(**fields)
        grasp = wait_for(lambda: self.news)[0].grasp
        self.reach(grasp.start)
        self.robot.go(grasp.pose)
        assert wait_for(lambda: self.news[1:])[0].event == "holding", self.news
        assert self.robot.cell.squeeze_n > 1
        return goal

    def hear(self, event):
        wait_for(lambda: event in [each.event for each in self.news])


def a_carry_ends(graph, how):
    robot, _, node = start(graph, "GripperCommand", wrench_topic="/wrench", **CONE)
    goals = Goals(graph, robot)
    grasp = graph.last("view", lambda view: view.targets).targets[0].grasps[0]
    away = ros.matrix_of(grasp.pose)
    away[0, 3] -= 0.15  # beyond a blueberry's stem
    away = ros.pose_of(away)
    to_the_limit_n = [0.0] * 25 + np.linspace(0, 4, 80).tolist()

    def carry():
        for pose in (*grasp.detach, away):
            goals.reach(pose)
        assert robot.cell.squeeze_n > 1

    if how in ("release", "abandon"):  # with no goal
        assert graph.call("open")[0]
        goals.reach(grasp.start)
        goals.reach(grasp.pose)
        assert graph.call("grip") == (True, "holding")
        carry()
        worked, said = graph.call(how)
        assert (worked, said.partition(":")[0]) == (True, "picked" if how == "release" else "dropped"), said
    elif how == "pull limit":
        goal = goals.holding()
        robot.wrist_n = itertools.chain(to_the_limit_n, itertools.repeat(4.0))
        assert ending(goal)[1].outcome == "held"
        assert [each.event for each in goals.news] == ["opened", "holding", "pull_limit", "released"]
    elif how == "late break":
        goal = goals.holding(punnet=away.position)
        robot.wrist_n = itertools.takewhile(lambda _: len(goals.news) < 3, to_the_limit_n)
        goals.hear("detached")
        time.sleep(1)
        assert [each.event for each in goals.news] == ["opened", "holding", "pull_limit", "detached"]
        for pose in (*grasp.detach, away):
            goals.reach(pose)
        status, result = ending(goal)
        assert (status, result.outcome) == (SUCCEEDED, "picked"), result
    else:
        goal = goals.holding()
        carry()
        if how == "stop and cancel":
            assert graph.call("stop")[0]
            goals.hear("alarm")
        if how == "release in a goal":
            assert graph.call("release")[1].startswith("dropped")
        else:
            goal.cancel_goal_async()
        status, result = ending(goal)
        expected = ABORTED if how == "release in a goal" else CANCELED
        assert (status, result.outcome, result.carried_m > 0.14) == (expected, "dropped", True), result
    assert robot.cell.squeeze_n < 0.1
    graph.end_node(node)


def goals_that_end_early(graph):
    robot, server, node = start(graph, "ParallelGripperCommand", wrench_topic="/wrench", **CONE)
    goals = Goals(graph, robot)
    news = goals.news

    for fields, cause in [
        ({"fruit": 999}, "not on offer"),
        ({"grasp": 99}, "numbered from 0"),
        ({"grasp_tolerance_m": 3.0}, "grasp_tolerance_m"),
        ({"reach_timeout_s": 0.3}, "mm away"),
    ]:
        status, result = ending(goals.send(**fields))
        assert (status, result.outcome, cause in result.detail) == (ABORTED, "", True), result

    goal = goals.send()
    wait_for(lambda: news)
    assert "in progress" in ending(wait_for(goals.client.send_goal_async(Pick.Goal()).result))[1].detail
    goal.cancel_goal_async()
    assert ending(goal)[0] == CANCELED

    first = graph.last("view", lambda view: view.targets).targets[0].id
    assert graph.call("skip", Skip, fruit=first, why="a wire is in the way")[0]
    graph.last("view", lambda view: (first, "skipped") in [(fruit.id, fruit.reason) for fruit in view.others])
    setting = graph.node.create_client(SetParameters, "/softgrip/set_parameters")
    assert setting.wait_for_service(60)
    for radius_m, taken in ([0.9, 0.2], False), ([0.1, 0.2], True), ([0.1, 2.0], True):
        parameter = Parameter("reach.radius_m", value=radius_m).to_parameter_msg()
        assert setting.call(SetParameters.Request(parameters=[parameter])).results[0].successful is taken
        if radius_m == [0.1, 0.2]:
            graph.last("view", lambda view: "out_of_reach" in [fruit.reason for fruit in view.others])

    graph.last("view", lambda view: first in [fruit.id for fruit in view.targets])  # as the reach has changed
    home = ros.pose_of(robot.cell.arm.pose)
    goal = goals.holding()
    goal.cancel_goal_async()
    status, result = ending(goal)
    assert (status, result.outcome, result.carried_m < 0.002) == (CANCELED, "held", True), result
    assert robot.cell.squeeze_n < 0.1
    goals.reach(news[0].grasp.start)
    goals.reach(home)
    views = len(graph.heard["view"])
    wait_for(lambda: len(graph.heard["view"]) > views + 1)

    graph.last("view", lambda view: view.targets)
    goals.holding()
    robot.wrist_n = iter([0.0] * 25 + np.linspace(0, 1.2, 40).tolist())  # a pull, and a stem's sudden break
    assert wait_for(lambda: news[2:])[0].event == "detached", news
    graph.end_node(node)
    with Client(address=server.address) as picker:
        assert picker.status().active_pick_id
    assert robot.cell.squeeze_n > 1
