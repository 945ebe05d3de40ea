"""A pick's outcome, as a pure function of its evidence. The record keeps both, so it can be judged again.

A fall in the pull proves nothing by itself, because wind and a returning arm make the same fall. Nor does a
pull that lasts to the release, because a twig under a pad pulls on after the stem has broken.
"""

import math
from typing import NamedTuple, Self

from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip_gateway.control.thresholds import Thresholds


class Ending(NamedTuple):
    state: pb.PickState.ValueType
    reason: why.Reason.ValueType = why.REASON_UNSPECIFIED
    detail: str = ""
    detached: bool | None = None


_REJECTED = Ending(pb.PICK_STATE_REFUSED, why.REASON_REJECTED, "it was taken to the reject bin")


class Delivery(NamedTuple):
    """What the program says as it asks for the release. Each field is the evidence's."""

    carried_mm: float = 0.0
    on_the_way: bool = False
    rejected: bool = False
    sight: why.Sight.ValueType = why.SIGHT_UNSPECIFIED

    @classmethod
    def of(cls, command: pb.Command) -> Self:
        carried_mm = command.carried_mm if 0 < command.carried_mm < math.inf else 0.0
        return cls(carried_mm, command.on_the_way, command.rejected, command.sight)


def note_delivery(result: pb.PickResult, delivery: Delivery) -> None:
    result.ClearField("carried_mm")
    if delivery.carried_mm:
        result.carried_mm = delivery.carried_mm
    for name, value in delivery._asdict().items():
        setattr(result.evidence, name, value)


def settle(result: pb.PickResult, tuned: Thresholds) -> None:
    """Write what its evidence shows. An outcome with no reason of its own takes that of the gravest alarm."""
    ending = outcome_of(result.evidence, tuned)
    others = [alarm for alarm in result.alarms if alarm.detail not in ending.detail]
    others.sort(key=lambda alarm: alarm.reason != why.REASON_OUTSIDE_LOAD)
    result.state = ending.state
    result.reason = ending.reason or (others[0].reason if others else why.REASON_UNSPECIFIED)
    result.detail = "; ".join(filter(None, [ending.detail, *(alarm.detail for alarm in others)]))
    if ending.detached is not None:
        result.detached = ending.detached


def outcome_of(evidence: pb.Evidence, tuned: Thresholds) -> Ending:
    """The camera settles what the fingers left open, and reopens what it contradicts."""
    felt = _felt(evidence, tuned)
    empty = evidence.sight not in (why.SIGHT_UNSPECIFIED, why.SIGHT_IN_FINGERS)
    if evidence.sign == pb.SIGN_HELD and empty:
        felt = Ending(pb.PICK_STATE_UNKNOWN, why.REASON_FORCE_LOST, "what the fingers held was no fruit")
    lost = evidence.sign != pb.SIGN_HELD and felt.state in (pb.PICK_STATE_MISSED, pb.PICK_STATE_DROPPED)
    if lost and evidence.sight == why.SIGHT_IN_FINGERS:
        detail = f"{felt.detail}, but the camera then saw a fruit in the fingers"
        felt = Ending(pb.PICK_STATE_UNKNOWN, felt.reason, detail)
    if felt.state != pb.PICK_STATE_UNKNOWN:
        return felt
    if evidence.sight == why.SIGHT_ON_PLANT:
        detail = f"{felt.detail}; the camera then saw it on the plant"
        return Ending(pb.PICK_STATE_MISSED, why.REASON_STILL_ATTACHED, detail, detached=False)
    if evidence.sight == why.SIGHT_GONE:
        detail = f"{felt.detail}; the camera then saw it neither in the fingers nor on the plant"
        return Ending(pb.PICK_STATE_DROPPED, felt.reason, detail)
    if evidence.sight == why.SIGHT_IN_FINGERS and evidence.rejected:
        return _REJECTED
    return felt


def _felt(evidence: pb.Evidence, tuned: Thresholds) -> Ending:
    match evidence.sign:
        case pb.SIGN_NEVER_HELD:
            return _as_found(pb.PICK_STATE_MISSED, evidence)
        case pb.SIGN_TOO_SOFT:
            return _as_found(pb.PICK_STATE_REFUSED, evidence)
        case pb.SIGN_HELD:
            return _released(evidence)
        case pb.SIGN_BURST | pb.SIGN_EMPTY | pb.SIGN_RAN if _snagged(evidence, tuned):
            detail = f"{evidence.detail}, under a pull that had eased before and may have been a twig's"
            return Ending(pb.PICK_STATE_UNKNOWN, evidence.reason, detail)
        case pb.SIGN_BURST:
            return _as_found(pb.PICK_STATE_RUPTURED, evidence)
        case pb.SIGN_EMPTY | pb.SIGN_RAN if not evidence.doubt:
            return _lost(evidence, tuned)
    return _as_found(pb.PICK_STATE_UNKNOWN, evidence)


def _released(evidence: pb.Evidence) -> Ending:
    """For a fruit that was in the fingers until they opened."""
    if evidence.doubt:
        return Ending(pb.PICK_STATE_UNKNOWN, why.REASON_FORCE_LOST, evidence.doubt)
    if not evidence.carried_mm > evidence.stem_reach_mm > 0:
        pull = f", after a pull of {evidence.peak_pull_n:.1f} N" if evidence.peak_pull_n else ""
        return Ending(pb.PICK_STATE_HELD, detail=f"no travel past its stem's reach was reported{pull}")
    detached = evidence.HasField("fell_s") or None
    if evidence.on_the_way:
        detail = f"it was let go on the way, {evidence.carried_mm:.0f} mm from the plant"
        return Ending(pb.PICK_STATE_DROPPED, why.REASON_INTERRUPTED, detail, detached)
    return _REJECTED if evidence.rejected else Ending(pb.PICK_STATE_PICKED, detached=detached)


def _lost(evidence: pb.Evidence, tuned: Thresholds) -> Ending:
    """For a whole fruit that left the fingers. One that is on the plant does so only under a pull."""
    fell = evidence.HasField("fell_s")
    pulled = _pulled_at_loss(evidence, tuned)
    ended_with_it = evidence.pulled_s < evidence.sign_s + tuned.longest_gap_s  # a tilted wrist pulls on
    if pulled and ended_with_it and not fell:
        detail = f"it slid out under a pull of {evidence.peak_pull_n:.1f} N"
        return Ending(pb.PICK_STATE_MISSED, why.REASON_STILL_ATTACHED, detail, detached=False)
    if evidence.sign == pb.SIGN_RAN:
        return _as_found(pb.PICK_STATE_UNKNOWN, evidence)
    if fell and not pulled:
        return Ending(pb.PICK_STATE_DROPPED, evidence.reason, evidence.detail, detached=True)
    detail = f"{evidence.detail}; it fell, or slid out and stayed on the plant"
    return Ending(pb.PICK_STATE_UNKNOWN, evidence.reason, detail)


def _pulled_at_loss(evidence: pb.Evidence, tuned: Thresholds) -> bool:
    since_s = max(evidence.sign_s - tuned.shows_s, evidence.fell_s)
    return evidence.HasField("pulled_s") and evidence.pulled_s > since_s


def _snagged(evidence: pb.Evidence, tuned: Thresholds) -> bool:
    """Whether something gave way, and something else went on pulling up to the loss."""
    eased = evidence.HasField("eased_s") and evidence.eased_s < evidence.sign_s - tuned.longest_gap_s
    return eased and _pulled_at_loss(evidence, tuned)


def _as_found(state: pb.PickState.ValueType, evidence: pb.Evidence) -> Ending:
    return Ending(state, evidence.reason, evidence.detail)
