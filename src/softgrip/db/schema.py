"""The tables as they are today. Each change needs a migration."""

import sqlalchemy as sa

metadata = sa.MetaData()

picks = sa.Table(
    "picks",
    metadata,
    sa.Column("pick_id", sa.String(32), primary_key=True),
    sa.Column("robot_id", sa.String(64), nullable=False),
    sa.Column("planned_at", sa.DateTime(timezone=True), nullable=False),
    sa.Column("state", sa.String(16), nullable=False),
    sa.Column("reason", sa.String(32)),
    # The stamp of the one Grip that may use the plan.
    sa.Column("epoch", sa.BigInteger),
    sa.Column("sequence", sa.BigInteger),
    # softgrip.v1.Pick without its result, and softgrip.v1.PickResult, in protobuf's JSON form.
    sa.Column("plan", sa.JSON, nullable=False),
    sa.Column("result", sa.JSON, nullable=False),
    sa.Index("picks_by_state", "state", "robot_id"),
)

robots = sa.Table(
    "robots",
    metadata,
    sa.Column("robot_id", sa.String(64), primary_key=True),
    # A fleet-wide stop that this robot's gateway has yet to confirm.
    sa.Column("stop_pending", sa.Boolean, nullable=False),
)
