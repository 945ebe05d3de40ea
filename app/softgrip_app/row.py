"""`softgrip demo --row`: a robot's whole loop, with a simulated arm that stands where yours would."""

import contextlib
from collections.abc import Callable, Iterator

from softgrip import Client
from softgrip.v1.command_pb2 import HOLD_EVENT_KIND_DETACHED, PICK_STATE_HOLDING
from softgrip.v1.picker_pb2 import FollowResponse, Pick
from softgrip_app.embedded import embedded
from softgrip_app.simulated_arm import SimulatedArm
from softgrip_sim.row import Row

PULL_S = 2.5


@contextlib.contextmanager
def simulated_row(
    seed: int = 0, clusters: int = 3, redis_url: str | None = None
) -> Iterator[tuple[Client, SimulatedArm]]:
    arm = SimulatedArm(Row(seed, clusters), seed)
    with embedded(arm.gripper, redis_url) as robot:
        yield robot, arm


def pick_row(
    robot: Client, arm: SimulatedArm, on_view: Callable[[FollowResponse], None] = lambda view: None
) -> list[Pick]:
    """The loop of examples/row.py, which also keeps each attempt's outcome."""
    outcomes = []
    with robot.lease() as lease, robot.follow() as camera:
        while arm.in_row:
            on_view(view := camera.look(*arm.look()))
            if not view.picks:
                arm.move_along()
                continue
            pick = view.picks[0]
            with lease.preparing(pick):
                arm.approach(pick.fruit.grasp)
            arm.enter()
            if lease.grip(pick).result.state == PICK_STATE_HOLDING:
                with arm.pulling(pick.fruit.grasp):
                    end = next((event for event in lease.events(pick, PULL_S) if event.stop_pulling), None)
                if end is None or end.kind == HOLD_EVENT_KIND_DETACHED:
                    arm.carry_to_punnet()
            outcomes.append(lease.release(pick))
    return outcomes
