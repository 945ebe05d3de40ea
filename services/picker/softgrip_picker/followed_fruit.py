"""What has become of one fruit of a stream: its record, and its state."""

import enum
from dataclasses import dataclass

from softgrip.rules.outcomes import is_final
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip.v1.picker_pb2 import Pick

MAX_MISSES = 3
# The gateway's refusals that say nothing about the fruit.
_ROBOT_NOT_READY = (
    why.REASON_PLAN_EXPIRED,
    why.REASON_EXPIRED,
    why.REASON_TOO_DISTANT,
    why.REASON_OUT_OF_ORDER,
    why.REASON_NO_LEASE,
    why.REASON_STOPPED,
    why.REASON_BUSY,
    why.REASON_NO_PERMIT,
    why.REASON_JOURNAL_FAULT,
    why.REASON_INTERRUPTED,
)


class State(enum.Enum):
    SEEN = enum.auto()  # it has never been offered
    OFFERED = enum.auto()  # the program has had its plan, and may grip it even if that is since withdrawn
    IN_DOUBT = enum.auto()  # the gateway may have gripped it, and must be asked
    SKIPPED = enum.auto()  # the program has declined it, for as long as the arm's reach stays the same
    GRIPPED = enum.auto()  # the gateway writes its record, and the attempt has not ended
    MISSED = enum.auto()  # the attempt has failed, and its next plan will be a new record
    FINISHED = enum.auto()  # it is picked, ruptured or given up
    GONE = enum.auto()  # it is picked, and a camera has seen it carried off


_NEXT = {
    State.SEEN: {State.OFFERED, State.SKIPPED},
    State.OFFERED: {State.IN_DOUBT, State.SKIPPED},
    State.IN_DOUBT: {State.OFFERED, State.SKIPPED, State.GRIPPED},
    State.SKIPPED: {State.IN_DOUBT},
    State.GRIPPED: {State.MISSED, State.FINISHED, State.GONE},
    State.MISSED: {State.OFFERED},
    State.FINISHED: set(),
    State.GONE: set(),
}


@dataclass
class FollowedFruit:
    fruit_id: str
    record: Pick | None = None  # none between one attempt and the plan for the next
    state: State = State.SEEN
    misses: int = 0
    slid: bool = False  # it has been held, and has stayed on the plant
    crowded: Pick | None = None  # the refusal that is recorded if its plan, which still stands, ends untaken

    def may_become(self, state: State) -> bool:
        return state in _NEXT[self.state]

    def become(self, state: State) -> None:
        assert state is self.state or self.may_become(state), f"{self.state} cannot lead to {state}"
        self.state = state

    def hear(self, result: pb.PickResult | None, active_pick_id: str) -> None:
        """Takes what the gateway's journal says of its record."""
        record = self.record
        assert record is not None
        # On board the journal also holds the picker's own plans and refusals.
        untouched = result is None or result == record.result or result.reason == why.REASON_SKIPPED
        self.become(State.OFFERED if untouched and self.state is State.IN_DOUBT else State.GRIPPED)
        if result is None or self.state is State.OFFERED:
            return
        record.result.CopyFrom(pb.PickResult(state=result.state, reason=result.reason, detail=result.detail))
        if not is_final(result.state) or record.pick_id == active_pick_id:
            return
        if result.state == pb.PICK_STATE_PICKED and result.evidence.sight == why.SIGHT_IN_FINGERS:
            self.become(State.GONE)
            return
        if result.state in (pb.PICK_STATE_PICKED, pb.PICK_STATE_RUPTURED):
            self.become(State.FINISHED)  # of the rest, the camera decides
            return
        self.misses += result.reason not in _ROBOT_NOT_READY
        self.slid |= result.HasField("held_from_s")
        # Fingers that pushed something aside may have felt that instead.
        too_soft = result.reason == why.REASON_TOO_SOFT and record.fruit.grasp.clearance_mm >= 0
        # What loaded the fingers is still there, and would be pressed as hard at the next try.
        jammed = result.reason == why.REASON_OUTSIDE_LOAD
        record.given_up = self.misses >= MAX_MISSES or too_soft or jammed
        if record.given_up:
            self.become(State.FINISHED)
        else:
            self.become(State.MISSED)
            self.record = None
