"""The record of each pick. A pick's state only moves forward, so every write can be repeated."""

import copy
from collections.abc import Sequence
from datetime import UTC, datetime
from typing import Any

import sqlalchemy as sa
from google.protobuf.json_format import MessageToDict, ParseDict

from softgrip.db.schema import picks
from softgrip.errors import InputError
from softgrip.outcomes import Refusal, is_final, reason_name, state_name
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip.v1.picker_pb2 import Pick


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

    def get(self, pick_id: str) -> Pick:
        with self._engine.begin() as db:
            return _pick(_row(db, pick_id))

    def claim(self, pick_id: str, stamp: pb.Stamp, now: datetime) -> tuple[Pick, Refusal | None]:
        """Give a plan to the first Grip that asks for it, and to that Grip's retries."""
        with self._engine.begin() as db:
            row = _row(db, pick_id)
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
                claim = {"epoch": stamp.epoch, "sequence": stamp.sequence}
            update = picks.update().where(picks.c.pick_id == pick_id)
            db.execute(update.values(**claim, **_result_columns(pick.result)))
            return pick, None

    def advance(self, robot_id: str, pick_id: str, result: pb.PickResult) -> None:
        """Store `result`, unless the record is already further on or is another robot's."""
        earlier = [state_name(s) for s in pb.PickState.values() if s <= result.state and not is_final(s)]
        update = picks.update().where(
            picks.c.pick_id == pick_id, picks.c.robot_id == robot_id, picks.c.state.in_(earlier)
        )
        with self._engine.begin() as db:
            db.execute(update.values(_result_columns(result)))

    def robots_at_work(self) -> set[str]:
        """The robots with a pick whose outcome is not known yet."""
        query = sa.select(picks.c.robot_id).where(picks.c.state.in_(["gripping", "holding"]))
        with self._engine.begin() as db:
            return set(db.scalars(query.distinct()))


def _row(db: sa.Connection, pick_id: str) -> Any:
    row = db.execute(picks.select().where(picks.c.pick_id == pick_id).with_for_update()).first()
    if row is None:
        raise InputError(f"there is no pick {pick_id[:64]!r}")
    return row


def _pick(row: Any) -> Pick:
    return ParseDict({**row.plan, "result": row.result}, Pick())


def _result_columns(result: pb.PickResult) -> dict[str, Any]:
    return {
        "state": state_name(result.state),
        "reason": reason_name(result.reason),
        "result": MessageToDict(result, preserving_proto_field_name=True),
    }
