"""The record of each pick. A pick's state only moves forward, so every write can be repeated."""

import copy
from collections.abc import Collection, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from google.protobuf.json_format import MessageToDict, ParseDict
from prometheus_client import Counter

from softgrip.auth.access import require_own
from softgrip.db import reading, upsert
from softgrip.db.schema import events, picks
from softgrip.errors import NotFoundError
from softgrip.names import is_name, require_name
from softgrip.outcomes import Refusal, is_final, reason_name, state_name
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip.v1.picker_pb2 import Pick

_PICKS = Counter("softgrip_picks", "Picks that have ended.", ["outcome", "reason"])


class Records:
    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def add(self, planned: Sequence[Pick]) -> None:
        rows = []
        for pick in planned:
            plan = copy.deepcopy(pick)
            plan.ClearField("result")
            rows.append(
                {
                    "pick_id": pick.pick_id,
                    "robot_id": pick.robot_id,
                    "planned_at": pick.planned_at.ToDatetime(UTC),
                    "plan": MessageToDict(plan, preserving_proto_field_name=True),
                    **_result_columns(pick.result),
                }
            )
        if rows:
            with self._engine.begin() as db:
                db.execute(picks.insert(), rows)
        for pick in planned:
            _count(pick.result)

    def get(self, pick_id: str) -> Pick:
        with reading(self._engine) as db:
            return _pick(_row(db, pick_id))

    def claim(self, pick_id: str, stamp: pb.Stamp, now: datetime) -> tuple[Pick, Refusal | None]:
        """Give a plan to the first Grip that asks for it, and to that Grip's retries."""
        with self._engine.begin() as db:
            row = _row(db, pick_id, lock=True)
            pick = _pick(row)
            if row.epoch is not None:
                if (row.epoch, row.sequence) == (stamp.epoch, stamp.sequence):
                    return pick, None
                return pick, Refusal(why.REASON_PLAN_USED, "a plan is gripped once; plan again")
            if pick.result.state != pb.PICK_STATE_PLANNED:
                return pick, None
            claim = {}
            if now > pick.expires_at.ToDatetime(UTC):
                expiry = Refusal(why.REASON_PLAN_EXPIRED, "the plan is too old; plan again")
                pick.result.CopyFrom(expiry.result())
            else:
                pick.result.state = pb.PICK_STATE_GRIPPING
                claim = {"epoch": stamp.epoch, "sequence": stamp.sequence, "claimed_at": now}
            update = picks.update().where(picks.c.pick_id == pick_id)
            db.execute(update.values(**claim, **_result_columns(pick.result)))
            _count(pick.result)
            return pick, None

    def advance(self, robot_id: str, pick_id: str, result: pb.PickResult) -> None:
        """Store `result`, unless the record is already further on or is another robot's."""
        with self._engine.begin() as db:
            _advance(db, robot_id, pick_id, result)

    def store(self, news: Sequence[pb.Event]) -> None:
        """Each event takes effect once, however often it comes. One that makes no sense is skipped."""
        insert = upsert(self._engine, events)
        sound = [event for event in news if is_name(event.pick_id) and _is_sound(event.result)]
        if not sound:
            return
        with self._engine.begin() as db:
            # In one order, so that two replicas with the same events cannot deadlock.
            for event in sorted(sound, key=lambda event: (event.pick_id, event.kind)):
                row = {"robot_id": event.robot_id, "pick_id": event.pick_id, "kind": event.kind}
                first = insert.values(**row, stored_at=datetime.now(UTC)).on_conflict_do_nothing()
                if db.execute(first.returning(events.c.kind)).first():
                    _advance(db, event.robot_id, event.pick_id, event.result)

    def concerning(self, news: Sequence[pb.Event]) -> list[pb.Event]:
        """The events whose picks were planned here."""
        query = sa.select(picks.c.pick_id).where(picks.c.pick_id.in_([event.pick_id for event in news]))
        with reading(self._engine) as db:
            known = set(db.scalars(query))
        return [event for event in news if event.pick_id in known]

    def unheard(self, seconds: float, robot_ids: Collection[str]) -> list[Pick]:
        """Picks whose Grip was sent that long ago, and has had no outcome."""
        before = datetime.now(UTC) - timedelta(seconds=seconds)
        query = picks.select().where(picks.c.state == "gripping", picks.c.claimed_at < before)
        with reading(self._engine) as db:
            return [_pick(row) for row in db.execute(query) if row.robot_id in robot_ids]


def _advance(db: sa.Connection, robot_id: str, pick_id: str, result: pb.PickResult) -> None:
    earlier = [state_name(s) for s in pb.PickState.values() if s <= result.state and not is_final(s)]
    mine = picks.c.pick_id == pick_id, picks.c.robot_id == robot_id, picks.c.state.in_(earlier)
    if db.execute(picks.update().where(*mine).values(_result_columns(result))).rowcount:
        _count(result)


def _is_sound(result: pb.PickResult) -> bool:
    """One robot's nonsense must not fail the transaction that holds the others' events."""
    return result.state in pb.PickState.values() and result.reason in why.Reason.values()


def _count(result: pb.PickResult) -> None:
    if is_final(result.state):
        _PICKS.labels(state_name(result.state), reason_name(result.reason) or "").inc()


def _row(db: sa.Connection, pick_id: str, *, lock: bool = False) -> Any:
    query = picks.select().where(picks.c.pick_id == require_name("pick_id", pick_id))
    row = db.execute(query.with_for_update() if lock else query).first()
    if row is None:
        raise NotFoundError(f"there is no pick {pick_id[:64]!r}")
    require_own(row.robot_id)
    return row


def _pick(row: Any) -> Pick:
    return ParseDict({**row.plan, "result": row.result}, Pick())


def _result_columns(result: pb.PickResult) -> dict[str, Any]:
    return {
        "state": state_name(result.state),
        "reason": reason_name(result.reason),
        "result": MessageToDict(result, preserving_proto_field_name=True),
    }
