"""Index picks by their model and by what the fingers felt, and keep alerts."""

import sqlalchemy as sa
from alembic import op

revision = "0006"
down_revision = "0005"


def upgrade() -> None:
    for name, length in (("crop", 64), ("cultivar", 64), ("hardness_model", 100)):
        op.add_column("picks", sa.Column(name, sa.String(length)))
    for name in ("diameter_mm", "felt_diameter_mm", "stiffness_n_mm"):
        op.add_column("picks", sa.Column(name, sa.Double))
    op.create_index("picks_by_model", "picks", ["hardness_model", "planned_at", "crop", "cultivar", "state"])
    felt = sa.text("stiffness_n_mm IS NOT NULL")
    op.create_index(
        "picks_by_touch",
        "picks",
        ["robot_id", "planned_at", "crop", "cultivar", "stiffness_n_mm", "diameter_mm", "felt_diameter_mm"],
        sqlite_where=felt,
        postgresql_where=felt,
    )
    op.create_table(
        "alerts",
        sa.Column("alert_id", sa.String(32), primary_key=True),
        sa.Column("kind", sa.String(16), nullable=False),
        sa.Column("robot_id", sa.String(64), nullable=False),
        sa.Column("detail", sa.Text, nullable=False),
        sa.Column("raised_at", sa.DateTime(timezone=True)),
        sa.Column("acknowledged_at", sa.DateTime(timezone=True)),
        sa.Column("acknowledged_by", sa.String(64)),
    )
