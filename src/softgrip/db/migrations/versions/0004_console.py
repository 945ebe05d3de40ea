"""Add inspections, each robot's last contact, and the indexes that list picks by time."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.drop_index("picks_by_state", "picks")
    op.create_index("picks_by_time", "picks", ["planned_at", "pick_id", "robot_id", "state", "reason"])
    op.create_index("picks_by_robot", "picks", ["robot_id", "planned_at", "pick_id", "state", "reason"])
    op.create_index("picks_by_state", "picks", ["state", "planned_at", "pick_id", "robot_id", "reason"])
    op.create_index("picks_by_reason", "picks", ["reason", "planned_at", "pick_id", "robot_id", "state"])
    op.create_table(
        "contacts",
        sa.Column("robot_id", sa.String(64), primary_key=True),
        sa.Column("heard_at", sa.DateTime(timezone=True), nullable=False),
    )
    op.create_table(
        "inspections",
        sa.Column(
            "pick_id", sa.String(32), sa.ForeignKey("picks.pick_id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("cultivar", sa.String(64), nullable=False),
        sa.Column("measured_hardness_n", sa.Double),
        sa.Column("damaged", sa.Boolean),
        sa.Column("added_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("added_by", sa.String(64), nullable=False),
        sa.Column("planned_at", sa.DateTime(timezone=True), nullable=False, index=True),
        sa.Column("robot_id", sa.String(64), nullable=False),
        sa.Column("crop", sa.String(64), nullable=False),
        sa.Column("hardness_model", sa.String(100), nullable=False),
        sa.Column("diameter_mm", sa.Double),
        sa.Column("thickness_mm", sa.Double),
        sa.Column("hardness_n", sa.Double),
        sa.Column("limit_n", sa.Double),
        sa.Column("simulated", sa.Boolean, nullable=False),
        sa.Column("gripped", sa.Boolean, nullable=False),
        sa.Column("trainable", sa.Boolean, nullable=False),
    )
