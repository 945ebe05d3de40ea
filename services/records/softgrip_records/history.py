"""Lists and counts picks. Each query walks an index, and none holds up a pick that is under way."""

from datetime import UTC, datetime, timedelta
from typing import Any

import sqlalchemy as sa
from google.protobuf.timestamp_pb2 import Timestamp

from softgrip.db import as_utc, reading
from softgrip.db.schema import contacts, inspections, picks
from softgrip.errors import InputError, require_between
from softgrip.names import require_name
from softgrip.outcomes import reason_name, reason_of, state_name, state_of
from softgrip.v1 import records_pb2 as pb
from softgrip.v1.command_pb2 import PickState
from softgrip.v1.common_pb2 import Reason

FINDINGS = ("cultivar", "measured_hardness_n", "damaged")
WITH_FINDINGS = sa.select(
    *picks.c["pick_id", "robot_id", "planned_at", "state", "plan", "result"],
    *inspections.c[FINDINGS],
    contacts.c.heard_at,
).select_from(picks.outerjoin(inspections).outerjoin(contacts, contacts.c.robot_id == picks.c.robot_id))

_SILENT_AFTER = timedelta(seconds=15)  # a robot reports a hold every 8 s, and contacts are saved every 4 s
_MAX_PAGE = 1000
_MAX_WINDOW_S = 24 * 3600


def list_picks(engine: sa.Engine, request: pb.ListPicksRequest) -> pb.ListPicksResponse:
    """A page starts after a pick, not at an offset, so new picks never shift it."""
    size = int(require_between("page_size", request.page_size or 100, 1, _MAX_PAGE))
    order = picks.c.planned_at.desc(), picks.c.pick_id.desc()
    page = sa.select(picks.c.pick_id).where(*_conditions(request)).order_by(*order).limit(size + 1)
    with reading(engine) as db:
        if after := request.after_pick_id:
            found = sa.select(picks.c.planned_at).where(picks.c.pick_id == require_name("pick_id", after))
            if (planned_at := db.scalar(found)) is None:
                raise InputError(f"there is no pick {after!r} to continue after")
            page = page.where(sa.tuple_(picks.c.planned_at, picks.c.pick_id) < (planned_at, after))
        rows = db.execute(WITH_FINDINGS.where(picks.c.pick_id.in_(page)).order_by(*order)).all()
    return pb.ListPicksResponse(picks=map(summarise, rows[:size]), more=len(rows) > size)


def count_picks(engine: sa.Engine, window_s: float) -> list[pb.PickCount]:
    now, window = (
        datetime.now(UTC),
        timedelta(seconds=require_between("window_s", window_s, 1, _MAX_WINDOW_S)),
    )
    alike = picks.c.robot_id, picks.c.state, picks.c.reason
    # With both ends given, SQLite takes the index by time instead of reading every pick.
    recent = picks.c.planned_at.between(now - window, now + window)
    with reading(engine) as db:
        rows = db.execute(sa.select(*alike, sa.func.count()).where(recent).group_by(*alike)).all()
    return [
        pb.PickCount(robot_id=robot_id, state=state_of(state), reason=reason_of(reason), count=count)
        for robot_id, state, reason, count in rows
    ]


def summarise(row: Any) -> pb.PickSummary:
    """From a row of WITH_FINDINGS. Parsing the whole Pick, with its trace, would take far longer."""
    plan, result = row.plan, row.result
    size, order = plan.get("fruit", {}).get("size", {}), plan.get("order", {})
    window = order.get("window", {})
    figures = {
        "diameter_mm": size.get("diameter_mm"),
        "thickness_mm": size.get("thickness_mm"),
        "hardness_n": plan.get("hardness_n"),
        "limit_n": result.get("limit_n", window.get("limit_n")),
        "target_n": window.get("target_n"),
        "peak_force_n": result.get("peak_force_n"),
    }
    summary = pb.PickSummary(
        pick_id=row.pick_id,
        robot_id=row.robot_id,
        crop=plan.get("crop"),
        state=result.get("state"),
        reason=result.get("reason"),
        detail=result.get("detail"),
        simulated=plan.get("simulated"),
        hardness_model=next((ref for ref in plan.get("models", ()) if ref.startswith("hardness/")), ""),
        inspection=findings(row),
        assigned_cultivar=plan.get("cultivar"),
        **{name: float(value) for name, value in figures.items() if value is not None},  # type: ignore[arg-type]
    )
    summary.planned_at.FromDatetime(row.planned_at)
    if row.state in ("gripping", "holding"):
        heard_at = max(as_utc(at) for at in (row.planned_at, row.heard_at) if at)
        if datetime.now(UTC) > heard_at + _SILENT_AFTER:
            summary.silent_since.FromDatetime(heard_at)
    return summary


def findings(row: Any) -> pb.Inspection | None:
    return None if row.cultivar is None else pb.Inspection(**{name: getattr(row, name) for name in FINDINGS})


def _conditions(request: pb.ListPicksRequest) -> list[sa.ColumnElement[bool]]:
    if request.state not in PickState.values() or request.reason not in Reason.values():
        raise InputError("there is no such state or reason")
    equal = {
        "pick_id": request.pick_id and require_name("pick_id", request.pick_id),
        "robot_id": request.robot_id and require_name("robot_id", request.robot_id),
        "state": request.state and state_name(request.state),
        "reason": reason_name(request.reason),
    }
    conditions = [picks.c[name] == value for name, value in equal.items() if value]
    if start := request.pick_id_start and require_name("the pick id", request.pick_id_start):
        conditions.append(picks.c.pick_id.between(start, start.ljust(32, "z")))  # LIKE would use no index
    if request.HasField("since"):
        conditions.append(picks.c.planned_at >= _moment(request.since))
    if request.HasField("until"):
        conditions.append(picks.c.planned_at < _moment(request.until))
    return conditions


def _moment(stamp: Timestamp) -> datetime:
    try:
        return stamp.ToDatetime(UTC)
    except ValueError as error:
        raise InputError(str(error)) from None
