"""What `softgrip pick` does: plan a frame, then grip, hold and release each fruit in turn."""

import contextlib
import time
from collections.abc import Callable, Sequence

import softgrip
from softgrip import Client, Outcome
from softgrip.errors import RefusedError
from softgrip.v1.picker_pb2 import Pick


def harvest(robot: Client, plans: Sequence[softgrip.Pick], starting: Callable[[int], None]) -> list[Pick]:
    """Each plan's record. No arm moves, so no travel is reported."""
    picks = [plan.message for plan in plans]
    planned = [i for i, plan in enumerate(plans) if plan.outcome is Outcome.PLANNED]
    planned.sort(key=lambda i: picks[i].fruit.grasp.order)
    if not planned:
        return picks
    robot.status().require_released()
    with robot.lease() as lease:
        for i in planned:
            starting(i)
            with contextlib.suppress(RefusedError):  # the grip puts a refusal on the record
                lease.prepare(plans[i])
            with lease.holding(plans[i]) as hold:
                if hold:
                    time.sleep(picks[i].order.hold_s)
            picks[i] = hold.pick.message
    return picks
