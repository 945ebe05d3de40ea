"""The database's copy of each pick. A picker adds a plan; all that follows comes from a journal."""

import asyncio
import contextlib
import logging
import math
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from google.protobuf.json_format import MessageToDict, ParseDict, SerializeToJsonError
from prometheus_client import Counter

from softgrip.db import reading
from softgrip.db.schema import journals, picks
from softgrip.errors import InputError, NotFoundError, UnavailableError, require_between
from softgrip.names import is_name
from softgrip.outcomes import PLAN_EXPIRED, Refusal, is_final, reason_name, state_name, state_of
from softgrip.v1 import command_pb2 as pb
from softgrip.v1 import common_pb2 as why
from softgrip.v1.picker_pb2 import Pick
from softgrip.v1.records_pb2 import JournalRecord, UploadPicksRequest

log = logging.getLogger(__name__)

MAX_BATCH = 1000
_PICKS = Counter("softgrip_picks", "Picks that have ended.", ["outcome", "reason"])
_SWEEP_S = 4.0
_UNHEARD_AFTER = timedelta(seconds=20)  # a robot in contact reports every 8 s
_UNHEARD = Refusal(why.REASON_PLAN_EXPIRED, "the plan expired, and its robot has not reported since")

_GET = sa.select(picks.c.plan, picks.c.result).where(picks.c.pick_id == sa.bindparam("id"))
_KNOWN = sa.select(picks.c.pick_id, picks.c.robot_id, picks.c.state, picks.c.reason, picks.c.sequence).where(
    picks.c.pick_id.in_(sa.bindparam("ids", expanding=True))
)
_ANY_EXPIRED = sa.select(picks.c.pick_id).where(picks.c.expires_at < sa.bindparam("now")).limit(1)
_UPDATE = picks.update().where(picks.c.pick_id == sa.bindparam("id"))
# Moves a journal's place on only if nothing before the batch is missing. The row's lock orders its batches.
_ADVANCE = sa.text(
    """INSERT INTO journals VALUES (:robot_id, :journal_id, :if_new, :drained_if_new)
    ON CONFLICT (robot_id, journal_id) DO UPDATE SET
        stored_through = CASE WHEN journals.stored_through >= :after
            THEN :through ELSE journals.stored_through END,
        drained_at = CASE WHEN journals.stored_through >= :after
            THEN COALESCE(:drained, journals.drained_at) ELSE journals.drained_at END
    RETURNING stored_through"""
).bindparams(
    *(sa.bindparam(name, type_=journals.c.drained_at.type) for name in ("drained", "drained_if_new"))
)


class Records:
    """Owns the table of picks, and how much of each robot's journal is in it."""

    def __init__(self, engine: sa.Engine) -> None:
        self._engine = engine

    def add(self, planned: Sequence[Pick]) -> None:
        with self._engine.begin() as db:
            db.execute(picks.insert(), [_new_row(pick, 0) for pick in planned])
        for pick in planned:
            _count(pick.result)

    def revise(self, planned: Sequence[Pick]) -> None:
        """Replace plans with better ones, unless a journal has reported them."""
        with self._engine.begin() as db:
            db.execute(_UPDATE.where(picks.c.sequence == 0), [_replacement(pick, 0) for pick in planned])

    def get(self, pick_id: str) -> Pick:
        with reading(self._engine) as db:
            row = db.execute(_GET, {"id": pick_id}).first()
        if row is None:
            raise NotFoundError(f"there is no pick {pick_id[:64]!r}")
        return ParseDict({**row.plan, "result": row.result}, Pick())

    def store(self, batch: UploadPicksRequest) -> int:
        """Gives the sequence number up to which that journal is now stored."""
        require_between("the number of records", len(batch.records), 0, MAX_BATCH)
        through = batch.records[-1].sequence if batch.records else batch.after
        if not batch.after <= through < 2**63:
            raise InputError("the records' sequence numbers must follow `after`")
        drained = datetime.now(UTC) if batch.drained else None
        place = {"robot_id": batch.robot_id, "journal_id": batch.journal_id, "after": batch.after}
        place |= {"through": through, "drained": drained}
        place |= {"if_new": 0 if batch.after else through, "drained_if_new": None if batch.after else drained}
        with self._engine.begin() as db:
            stored_through: int = db.execute(_ADVANCE, place).scalar_one()
            ended = _merge(db, batch.robot_id, batch.records) if stored_through == through else []
        for result in ended:
            _count(result)
        return stored_through

    def expire_plans(self, now: datetime) -> None:
        """A plan is known not to have been gripped only once its robot has sent all that it had since."""
        drained_at = sa.select(sa.func.max(journals.c.drained_at)).where(
            journals.c.robot_id == picks.c.robot_id
        )
        expired = picks.update().where(picks.c.expires_at < now)
        refused = expired.where(picks.c.expires_at < drained_at.scalar_subquery())
        unheard = expired.where(picks.c.expires_at < now - _UNHEARD_AFTER, picks.c.state != "unknown")
        with reading(self._engine) as db:
            if not db.execute(_ANY_EXPIRED, {"now": now}).first():
                return
        with self._engine.begin() as db:
            count = db.execute(
                refused.values(expires_at=None, **_result_columns(PLAN_EXPIRED.result()))
            ).rowcount
            db.execute(unheard.values(_result_columns(_UNHEARD.result(pb.PICK_STATE_UNKNOWN))))
        _count(PLAN_EXPIRED.result(), count)

    async def keep_expiring_plans(self) -> None:
        """Runs until cancelled."""
        while True:
            with contextlib.suppress(UnavailableError):
                await asyncio.to_thread(self.expire_plans, datetime.now(UTC))
            await asyncio.sleep(_SWEEP_S)


class DatabasePlans:
    """The records as a picker in the cluster uses them, off the event loop."""

    def __init__(self, records: Records) -> None:
        self._records = records

    async def add(self, planned: Sequence[Pick]) -> None:
        await asyncio.to_thread(self._records.add, planned)

    async def revise(self, planned: Sequence[Pick]) -> None:
        await asyncio.to_thread(self._records.revise, planned)

    async def get(self, pick_id: str) -> Pick:
        return await asyncio.to_thread(self._records.get, pick_id)


def _merge(db: sa.Connection, robot_id: str, records: Sequence[JournalRecord]) -> list[pb.PickResult]:
    """Write what is news, and give the outcomes that it brought."""
    latest = {record.pick.pick_id: record for record in records if _is_sound(robot_id, record.pick)}
    known = {row.pick_id: row for row in db.execute(_KNOWN, {"ids": list(latest)})} if latest else {}
    new, replaced, changed, ended = [], [], [], []
    for pick_id, record in latest.items():
        pick, row = record.pick, known.get(pick_id)
        pick.robot_id = robot_id
        was_over = row is not None and is_final(state_of(row.state)) and row.reason != "plan_expired"
        try:
            if row is None:
                new.append(_new_row(pick, record.sequence))
            elif row.robot_id != robot_id:
                raise ValueError("it is another robot's")
            # A journal that has replaced a lost one counts from 1 again.
            elif record.sequence > row.sequence or (is_final(pick.result.state) and not was_over):
                if pick.HasField("planned_at"):  # the journal has the plan as it was last revised
                    replaced.append(_replacement(pick, record.sequence))
                else:
                    changed.append({"id": pick_id, **_journal_columns(pick, record.sequence)})
            else:
                continue
        except (ValueError, SerializeToJsonError) as error:  # it must not hold up the rest for ever
            log.error("pick %s of %s cannot be stored: %s", pick_id, robot_id, error)
            continue
        ended += [] if was_over else [pick.result]
    for statement, rows in ((picks.insert(), new), (_UPDATE, replaced), (_UPDATE, changed)):
        if rows:
            db.execute(statement, rows)
    return ended


def _is_sound(robot_id: str, pick: Pick) -> bool:
    if pick.result.state not in pb.PickState.values() or pick.result.reason not in why.Reason.values():
        raise InputError("this robot is newer than its fleet; its records wait until the fleet is upgraded")
    if not (sound := is_name(pick.pick_id) and len(pick.pick_id) <= 32):
        log.error("a pick of %s cannot be stored: its id is %r", robot_id, pick.pick_id[:80])
    return sound


def _new_row(pick: Pick, sequence: int) -> dict[str, Any]:
    plan = Pick()
    plan.CopyFrom(pick)
    plan.ClearField("result")
    return {
        "pick_id": pick.pick_id,
        "robot_id": pick.robot_id,
        # A record from a journal of format 1 has no time of its own.
        "planned_at": pick.planned_at.ToDatetime(UTC) if pick.HasField("planned_at") else datetime.now(UTC),
        "plan": MessageToDict(plan, preserving_proto_field_name=True),
        "crop": pick.crop[:64],
        "cultivar": pick.cultivar[:64],
        "hardness_model": next((ref[:100] for ref in pick.models if ref.startswith("hardness/")), None),
        "diameter_mm": _figure(pick.order.diameter_mm),
        **_journal_columns(pick, sequence),
    }


def _replacement(pick: Pick, sequence: int) -> dict[str, Any]:
    row = _new_row(pick, sequence)
    return {"id": row.pop("pick_id"), **row}


def _journal_columns(pick: Pick, sequence: int) -> dict[str, Any]:
    expires_at = pick.expires_at.ToDatetime(UTC) if pick.result.state == pb.PICK_STATE_PLANNED else None
    felt = {name: _figure(getattr(pick.result, name)) for name in ("stiffness_n_mm", "felt_diameter_mm")}
    return {"sequence": sequence, "expires_at": expires_at, **felt, **_result_columns(pick.result)}


def _figure(value: float) -> float | None:
    return value if 0 < value < math.inf else None


def _result_columns(result: pb.PickResult) -> dict[str, Any]:
    return {
        "state": state_name(result.state),
        "reason": reason_name(result.reason),
        "result": MessageToDict(result, preserving_proto_field_name=True),
    }


def _count(result: pb.PickResult, count: int = 1) -> None:
    if is_final(result.state):
        _PICKS.labels(state_name(result.state), reason_name(result.reason) or "").inc(count)
