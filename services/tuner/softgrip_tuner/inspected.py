"""The recent inspections that bear on a hardness model."""

from datetime import UTC, datetime, timedelta

import sqlalchemy as sa

from softgrip.db import reading
from softgrip.db.schema import inspections
from softgrip.models.assignments import read_assignments, usual_name
from softgrip.models.learning import TestedFruit
from softgrip.models.store import ModelStore

_RECENT = timedelta(days=30)
_MOST = 2000


def tested_fruit(engine: sa.Engine, store: ModelStore, name: str) -> list[TestedFruit]:
    """Those that the model planned, and those of a cultivar that it is for."""
    c, assignments = inspections.c, read_assignments(store)
    recent = c.planned_at > datetime.now(UTC) - _RECENT, c.trainable, c.measured_hardness_n.is_not(None)
    figures = (
        c.diameter_mm,
        sa.func.coalesce(c.thickness_mm, 0),
        c.measured_hardness_n,
        sa.func.coalesce(c.limit_n, 0),
    )
    with reading(engine) as db:
        cultivars = [
            (c.crop == crop) & (c.cultivar == cultivar)
            for crop, cultivar in db.execute(sa.select(c.crop, c.cultivar).where(*recent).distinct())
            if cultivar
            and name in (assignments.model_of(crop, cultivar) or cultivar, usual_name(crop, cultivar))
        ]
        bearing = sa.or_(c.hardness_model.startswith(f"hardness/{name}@", autoescape=True), *cultivars)
        query = sa.select(*figures).where(*recent, bearing).order_by(c.planned_at.desc()).limit(_MOST)
        return [TestedFruit(*row) for row in db.execute(query)]
