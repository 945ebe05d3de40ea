"""Chooses a grasp for each ripe fruit, and the order to pick them in."""

from collections.abc import Mapping, Sequence

from softgrip.errors import require_between
from softgrip.grippers import SIMULATED_FINGERS
from softgrip.v1 import vision_pb2 as pb
from softgrip.v1.common_pb2 import REASON_CROWDED
from softgrip_vision.depth import Depth
from softgrip_vision.grasping.search import AMPLE_MM, Search
from softgrip_vision.grasping.surroundings import Patch, balls_of
from softgrip_vision.lens import Lens


def fingers_of(frame: pb.Frame) -> pb.Fingers:
    if not frame.HasField("fingers"):
        return SIMULATED_FINGERS
    require_between("a finger's width in mm", frame.fingers.width_mm, 1, 200)
    require_between("a finger's thickness in mm", frame.fingers.thickness_mm, 0.5, 200)
    require_between("a finger's reach in mm", frame.fingers.reach_mm, 0, 200)
    return frame.fingers


def plan_grasps(
    fruits: Sequence[pb.Fruit],
    depth_mm: Depth,
    lens: Lens,
    fingers: pb.Fingers,
    *,
    unripe_too: bool = False,
    earlier: Mapping[int, Sequence[float]] | None = None,
) -> None:
    """Give each ripe fruit that has a place a `grasp`, or else the reason `crowded`.

    `earlier` holds closing axes by index. They are kept if they still fit, so the wrist does not hunt.
    """
    balls, earlier = balls_of(fruits), earlier or {}
    searches = {
        i: Search(fruit, Patch(fruit, lens), balls, depth_mm, fingers)
        for i, fruit in enumerate(fruits)
        if fruit.centre_mm and (unripe_too or fruit.maturity == pb.MATURITY_MATURE)
    }
    free = {i: grasp for i, search in searches.items() if (grasp := search.best(earlier.get(i, ())))}
    for i in searches.keys() - free.keys():
        blockers = [j for j in searches[i].neighbours if j in free and searches[i].fits_without(j, fruits[j])]
        for j in blockers:
            free[j].frees += 1
        until = ", until a ripe neighbour is picked" if blockers else ""
        fruits[i].reason, fruits[i].detail = REASON_CROWDED, f"no room for the fingers can be seen{until}"

    def urgency(i: int) -> tuple[float, ...]:
        return -free[i].frees, -min(free[i].clearance_mm, AMPLE_MM), free[i].centre_mm[2]

    for order, i in enumerate(sorted(free, key=urgency), start=1):
        free[i].order = order
        fruits[i].grasp.CopyFrom(free[i])
