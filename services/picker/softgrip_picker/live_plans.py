"""One record for each fruit of a stream, rewritten as the views improve until it is gripped."""

import asyncio
import copy
from collections.abc import Awaitable, Callable, Iterable, Sequence

from softgrip.rules.outcomes import Refusal
from softgrip.rules.plan_changes import skipped
from softgrip.rules.reasons import weight_of
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip.v1.picker_pb2 import FollowResponse, Pick, SkipRequest
from softgrip.v1.vision_pb2 import Reach
from softgrip_picker.followed_fruit import FollowedFruit, State
from softgrip_picker.placement import Plans
from softgrip_picker.planner import record_of
from softgrip_picker.window import firm_up

_MAX_FRUIT = 4000  # twice what the tracker remembers
_RESTATE_NS = 5 * 10**9  # the least time before a refusal gives way to another of the same weight
# These do not withdraw a plan. The hand itself causes the first three on its way in.
_PLAN_STANDS = (why.REASON_HIDDEN, why.REASON_CROWDED, why.REASON_UNKNOWN_SCALE, why.REASON_WAITING)
_PASSED_OVER = (State.SKIPPED, State.FINISHED)
_RECORD_FIXED = (State.GRIPPED, State.GONE, *_PASSED_OVER)  # no frame rewrites it


class LivePlans:
    """Owns the link from each track to its record. From the grip on it only reads that record."""

    def __init__(self, plans: Plans, find: Callable[[str], Awaitable[pb.PickResult | None]]) -> None:
        """`find` asks the robot's gateway what its journal says of a pick."""
        self.offered: list[int] = []  # the tracks that the last view offered and that are still to be taken
        self._plans = plans
        self._find = find
        self._reach = Reach()
        self._robot = pb.GatewayStatus()
        self._fruits: dict[int, FollowedFruit] = {}  # by track, with the longest unseen first

    async def note_attempts(self, robot: pb.GatewayStatus) -> None:
        """The status names the last pick to be attempted. If there were others, any plan may be one."""
        before = self._robot
        self._robot = robot
        others = robot.epoch != before.epoch or not 0 <= robot.attempts - before.attempts <= 1
        named = robot.last_pick_id, before.last_pick_id
        tracks = set(self.offered)
        for track_id, fruit in self._fruits.items():
            pick_id = fruit.record.pick_id if fruit.record else None
            if fruit.state is State.OFFERED and pick_id and (others or pick_id in named):
                fruit.become(State.IN_DOUBT)
            if pick_id in named and pick_id != robot.active_pick_id:
                tracks.add(track_id)
        # Vision must know how many offers are left, and whether the last fruit slid out.
        # Any other fruit is asked about when it is next in view.
        await self._ask_gateway(self._fruits[track_id] for track_id in tracks)

    async def note_skips(self, skips: Sequence[SkipRequest], reach: Reach) -> None:
        """A fruit stays skipped for as long as the arm's reach stays the same."""
        refusals = {skip.pick_id: skipped(skip.detail) for skip in skips}
        reach = copy.deepcopy(reach)
        reach.ClearField("fixtures")  # more of them only make it harder
        moved = reach != self._reach
        self._reach = reach
        for fruit in self._fruits.values() if refusals or moved else ():
            if fruit.record and fruit.record.pick_id in refusals:
                if fruit.may_become(State.SKIPPED):
                    fruit.record.result.CopyFrom(refusals[fruit.record.pick_id].result())
                    await self._plans.revise([fruit.record])  # a frame may have rewritten it since the Skip
                    fruit.become(State.SKIPPED)
            elif moved and fruit.state is State.SKIPPED:
                fruit.become(State.IN_DOUBT)
        still_offered = [each for each in self.offered if self._fruits[each].state is State.OFFERED]
        self.offered = [] if moved else still_offered

    def passed_over(self) -> list[int]:
        """The tracks that will not be offered."""
        return [track_id for track_id, fruit in self._fruits.items() if fruit.state in _PASSED_OVER]

    def tough(self) -> list[int]:
        """The tracks whose fruit has slid out of the fingers."""
        return [track_id for track_id, fruit in self._fruits.items() if fruit.slid]

    def gone(self) -> list[int]:
        """The tracks whose fruit has been seen to leave the plant."""
        return [track_id for track_id, fruit in self._fruits.items() if fruit.state is State.GONE]

    async def update(self, fresh: Sequence[Pick]) -> tuple[FollowResponse, list[Pick]]:
        """From this frame's verdicts, what to offer. Also gives those whose record needs this frame."""
        seen = [(self._recall(pick), pick) for pick in fresh]
        await self._ask_gateway(fruit for fruit, _ in seen)
        first = []
        better = []
        crowded = []
        for fruit, pick in seen:
            pick.fruit_id = fruit.fruit_id
            pick.misses = fruit.misses
            if _planned(pick):
                fruit.crowded = None
                if fruit.slid and pick.order.quick and not pick.order.cut:
                    firm_up(pick.order, pick.basis.gripper)
            if fruit.record:
                pick.pick_id = fruit.record.pick_id
                if fruit.state in _RECORD_FIXED:
                    continue
                if revised := _revised(fruit.record, pick, fruit.crowded):
                    better.append((fruit, revised))
                elif (
                    _planned(fruit.record) and pick.result.reason == why.REASON_CROWDED and not fruit.crowded
                ):
                    fruit.crowded = record_of(pick)
                    crowded.append(fruit.crowded)
            elif _planned(pick) or fruit.state is State.SEEN:
                first.append((fruit, record_of(pick)))
        for write, changes in ((self._plans.add, first), (self._plans.revise, better)):
            if changes:
                await write([record for _, record in changes])
            for fruit, record in changes:
                fruit.record = record
                if _planned(record):
                    fruit.become(State.OFFERED)
        response = _view([_shown(fruit, pick) for fruit, pick in seen])
        self.offered = [pick.fruit.track_id for pick in response.picks]
        written = [record for _, record in (*first, *better) if record.frame_id == fresh[0].frame_id]
        return response, written + crowded

    def _recall(self, pick: Pick) -> FollowedFruit:
        track_id = pick.fruit.track_id
        fruit = self._fruits.pop(track_id, None) or FollowedFruit(pick.pick_id)
        self._fruits[track_id] = fruit
        if len(self._fruits) > _MAX_FRUIT:
            del self._fruits[next(iter(self._fruits))]
        record = fruit.record
        if fruit.state is State.OFFERED and record and _planned(record) and _age(record, pick) > 1:
            fruit.become(State.IN_DOUBT)  # on board, the journal ends the record of an expired plan
        return fruit

    async def _ask_gateway(self, fruits: Iterable[FollowedFruit]) -> None:
        unsettled = [fruit for fruit in fruits if fruit.state in (State.IN_DOUBT, State.GRIPPED)]
        results = await asyncio.gather(
            *(self._find(each.record.pick_id) for each in unsettled if each.record)
        )
        for fruit, result in zip(unsettled, results, strict=True):
            fruit.hear(result, self._robot.active_pick_id)


def _planned(pick: Pick) -> bool:
    return pick.result.state == pb.PICK_STATE_PLANNED


def _age(record: Pick, fresh: Pick) -> float:
    """As a share of the plan's life."""
    planned_ns = record.planned_at.ToNanoseconds()
    return (fresh.planned_at.ToNanoseconds() - planned_ns) / (record.expires_at.ToNanoseconds() - planned_ns)


def _revised(record: Pick, fresh: Pick, crowded: Pick | None) -> Pick | None:
    """What this frame's verdict makes of the record, or None if that stands."""
    if _planned(fresh):
        return None if _planned(record) and _still_fits(record, fresh) else record_of(fresh)
    reason = fresh.result.reason
    if reason == record.result.reason:
        return None
    gain = weight_of(reason) - weight_of(record.result.reason)
    if not _planned(record):
        is_due = fresh.planned_at.ToNanoseconds() - record.planned_at.ToNanoseconds() > _RESTATE_NS
        return record_of(fresh) if gain > 0 or (gain == 0 and is_due) else None
    if reason in _PLAN_STANDS and _age(record, fresh) <= 1:
        return None
    if gain == 0:
        return record_of(fresh)
    if crowded:
        return crowded
    # It was left because its plan was not taken in time, and not for what the robot found as it moved on.
    ended = record_of(record)
    detail = f"the plan ended before it was gripped: {fresh.result.detail}"
    ended.result.CopyFrom(Refusal(why.REASON_PLAN_EXPIRED, detail).result())
    return ended


def _still_fits(record: Pick, fresh: Pick) -> bool:
    new = fresh.order
    old = record.order
    return (
        _age(record, fresh) <= 0.5
        and abs(new.diameter_mm / old.diameter_mm - 1) <= 0.03
        and abs(new.opening_mm - old.opening_mm) <= 0.5
        and new.window.limit_n >= 0.98 * old.window.limit_n
        and (new.hold_s, new.firm, new.fixed_width) == (old.hold_s, old.firm, old.fixed_width)
    )


def _shown(fruit: FollowedFruit, fresh: Pick) -> Pick:
    """The record, with the fruit as it looks now."""
    if not fruit.record or not (fruit.state in _RECORD_FIXED or _planned(fresh)):
        return fresh
    pick = Pick()
    pick.CopyFrom(fruit.record)
    pick.fruit.CopyFrom(fresh.fruit)
    pick.capture.CopyFrom(fresh.capture)
    pick.misses = fruit.misses
    return pick


def _view(shown: Sequence[Pick]) -> FollowResponse:
    """The offers get their turns, with those that have been missed last."""
    offers = sorted(filter(_planned, shown), key=lambda pick: (pick.misses, pick.fruit.grasp.order))
    for order, pick in enumerate(offers, start=1):
        if pick.fruit.HasField("grasp"):
            for grasp in pick.fruit.grasp, *pick.fruit.other_grasps:
                grasp.order = order
    return FollowResponse(picks=offers, others=[pick for pick in shown if not _planned(pick)])
