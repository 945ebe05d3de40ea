"""Hold picks serialised instead of as JSON, with a column for each figure that a list shows."""

import math
from typing import Any

import sqlalchemy as sa
from alembic import op
from google.protobuf.json_format import ParseDict

# Their fields' names, which the JSON used, are kept by the check against the released protos.
from softgrip.v1.command_pb2 import PickResult
from softgrip.v1.picker_pb2 import Pick

revision = "0007"
down_revision = "0006"

_FIGURES = ("fruit_diameter_mm", "thickness_mm", "hardness_n", "limit_n", "lowered_limit_n", "target_n")
_BATCH = 1000


def upgrade() -> None:
    kinds: dict[str, Any] = dict.fromkeys((*_FIGURES, "peak_force_n"), sa.Double)
    kinds |= {
        "simulated": sa.Boolean,
        "detail": sa.Text,
        "plan_pb": sa.LargeBinary,
        "result_pb": sa.LargeBinary,
    }
    for name, kind in kinds.items():
        op.add_column("picks", sa.Column(name, kind))
    db, last_id = op.get_bind(), ""
    picks = sa.Table("picks", sa.MetaData(), autoload_with=db)
    stored = sa.select(*picks.c["pick_id", "plan", "result"]).order_by(picks.c.pick_id).limit(_BATCH)
    while rows := db.execute(stored.where(picks.c.pick_id > last_id)).all():
        db.execute(
            picks.update().where(picks.c.pick_id == sa.bindparam("id")), [_converted(*row) for row in rows]
        )
        last_id = rows[-1].pick_id
    for name in ("plan", "result"):
        op.drop_column("picks", name)


def _converted(pick_id: str, plan_json: Any, result_json: Any) -> dict[str, Any]:
    plan, result = ParseDict(plan_json, Pick()), ParseDict(result_json, PickResult())
    size, window = plan.fruit.size, plan.order.window
    figures = (
        size.diameter_mm,
        size.thickness_mm,
        plan.hardness_n,
        window.limit_n,
        result.limit_n,
        window.target_n,
    )
    return {
        "id": pick_id,
        "crop": plan.crop[:64],
        "cultivar": plan.cultivar[:64],
        "hardness_model": next((ref[:100] for ref in plan.models if ref.startswith("hardness/")), None),
        **{
            name: value if 0 < value < math.inf else None
            for name, value in zip(_FIGURES, figures, strict=True)
        },
        "peak_force_n": result.peak_force_n if result.HasField("peak_force_n") else None,
        "simulated": plan.simulated,
        "detail": result.detail.replace("\0", ""),
        "plan_pb": plan.SerializeToString(),
        "result_pb": result.SerializeToString(),
    }
