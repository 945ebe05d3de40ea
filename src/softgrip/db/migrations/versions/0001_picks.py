"""Create the tables of picks and robots."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "picks",
        sa.Column("pick_id", sa.String(32), primary_key=True),
        sa.Column("robot_id", sa.String(64), nullable=False),
        sa.Column("planned_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("state", sa.String(16), nullable=False),
        sa.Column("reason", sa.String(32)),
        sa.Column("epoch", sa.BigInteger),
        sa.Column("sequence", sa.BigInteger),
        sa.Column("plan", sa.JSON, nullable=False),
        sa.Column("result", sa.JSON, nullable=False),
    )
    op.create_index("picks_by_state", "picks", ["state", "robot_id"])
    op.create_table(
        "robots",
        sa.Column("robot_id", sa.String(64), primary_key=True),
        sa.Column("stop_pending", sa.Boolean, nullable=False),
    )
