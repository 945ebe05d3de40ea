"""Picks as CSV, straight from their columns."""

from datetime import datetime
from typing import Any

import sqlalchemy as sa

from softgrip.db import as_utc, reading
from softgrip.formats.tables.grid import csv_text
from softgrip.v1.records_pb2 import ExportPicksRequest, ExportPicksResponse
from softgrip_records.history import SUMMARY, moment_of, page_of

_PAGE = 2000
# The forces' names differ so that an export, with a tester's column filled in, imports without a mix-up.
_RENAMED = {"state": "outcome", "hardness_n": "predicted_hardness_n", "peak_force_n": "grip_peak_n"}
_HEADER = [_RENAMED.get(name, name) for name in SUMMARY.selected_columns.keys()]  # noqa: SIM118
_YES_NO = {True: "yes", False: "no", None: None}


def export_page(engine: sa.Engine, request: ExportPicksRequest) -> ExportPicksResponse:
    after = (
        (moment_of(request.after.planned_at), request.after.pick_id) if request.HasField("after") else None
    )
    with reading(engine) as db:
        rows = db.execute(page_of(SUMMARY, request.filter, after, _PAGE)).all()
    columns = [
        _cells(column.type, values)
        for column, values in zip(SUMMARY.selected_columns, zip(*rows, strict=True), strict=False)
    ]
    page = ExportPicksResponse(csv=csv_text([*([] if after else [_HEADER]), *zip(*columns, strict=True)]))
    if len(rows) == _PAGE:
        page.next.pick_id = rows[-1].pick_id
        page.next.planned_at.FromDatetime(as_utc(rows[-1].planned_at))
    return page


def _cells(kind: Any, values: tuple[Any, ...]) -> Any:
    """A column at a time, so that no cell's type has to be asked."""
    if kind.python_type is float:
        return [value and round(value, 6) for value in values]
    if kind.python_type is bool:
        return map(_YES_NO.get, values)
    if kind.python_type is datetime:
        return [as_utc(value).isoformat(timespec="milliseconds") for value in values]
    return values
