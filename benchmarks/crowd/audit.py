"""Compares a robot's journal with the database."""

import sqlalchemy as sa

from softgrip.db.schema import picks
from softgrip_records.rows import pick_of


def lost_and_doubled(db, robot_id, journal):
    """Fruit are matched by the number that their robot gave them, and not by the table's own key.

    Lost: the journal's record is not there as it was written. Doubled: each further row for a fruit.
    """
    rows = db.execute(sa.select(picks.c.plan_pb, picks.c.result_pb).where(picks.c.robot_id == robot_id)).all()
    stored = {}
    for row in rows:
        pick = pick_of(*row)
        stored.setdefault(pick.fruit_id, []).append(pick)
    lost = sum(pick not in stored.get(pick.fruit_id, ()) for pick in journal)
    return lost, len(rows) - len(stored.keys() & {pick.fruit_id for pick in journal})
