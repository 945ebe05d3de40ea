"""Make the picks a copy of the robots' journals, and keep permits and single stops."""

import uuid
from datetime import UTC, datetime

import sqlalchemy as sa
from alembic import op

revision = "0005"
down_revision = "0004"

_EXPIRED = {
    "state": "PICK_STATE_REFUSED",
    "reason": "REASON_PLAN_EXPIRED",
    "detail": "the plan expired before it was gripped",
}


def upgrade() -> None:
    moment = sa.DateTime(timezone=True)
    op.drop_table("events")
    for column in ("epoch", "sequence", "claimed_at"):
        op.drop_column("picks", column)
    op.add_column("picks", sa.Column("sequence", sa.BigInteger, nullable=False, server_default="0"))
    op.add_column("picks", sa.Column("expires_at", moment))
    _date_open_plans()
    is_open = sa.text("expires_at IS NOT NULL")
    op.create_index(
        "picks_by_expiry", "picks", ["expires_at"], sqlite_where=is_open, postgresql_where=is_open
    )

    op.add_column("robots", sa.Column("stop_key", sa.String(64)))
    op.execute(f"UPDATE robots SET stop_key = '{uuid.uuid4().hex}' WHERE stop_pending")
    op.drop_column("robots", "stop_pending")
    op.add_column("contacts", sa.Column("permit_ends_at", moment))
    op.create_table(
        "settings",
        sa.Column("name", sa.String(64), primary_key=True),
        sa.Column("value", sa.JSON, nullable=False),
    )
    op.create_table(
        "journals",
        sa.Column("robot_id", sa.String(64), primary_key=True),
        sa.Column("journal_id", sa.String(64), primary_key=True),
        sa.Column("stored_through", sa.BigInteger, nullable=False),
        sa.Column("drained_at", moment),
    )


def _date_open_plans() -> None:
    """Until now each Grip marked its row first, so a plan that expired unmarked was never gripped."""
    db, now = op.get_bind(), datetime.now(UTC)
    picks = sa.Table("picks", sa.MetaData(), autoload_with=db)
    open_plans = sa.select(picks.c.pick_id, picks.c.state, picks.c.plan["expires_at"].as_string())
    expired, waiting = [], []
    for pick_id, state, text in db.execute(open_plans.where(picks.c.state.in_(["planned", "gripping"]))):
        expires_at = datetime.fromisoformat(text) if text else now
        if state == "planned" and expires_at < now:
            expired.append({"id": pick_id, "state": "refused", "reason": "plan_expired", "result": _EXPIRED})
        else:
            waiting.append({"id": pick_id, "expires_at": expires_at})
    for rows in filter(None, (expired, waiting)):
        db.execute(picks.update().where(picks.c.pick_id == sa.bindparam("id")), rows)
