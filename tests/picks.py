"""Records with known figures, for tests that need many."""

import uuid
from datetime import UTC, datetime

import numpy as np

from softgrip.models.store import SHIPPED
from softgrip.outcomes import reason_of, state_of
from softgrip.v1.picker_pb2 import Pick

HARDNESS = f"hardness/blueberry@{(SHIPPED / 'hardness/blueberry/ACTIVE').read_text().strip()}"


def a_pick(
    robot_id="r", outcome="picked", reason=None, *, at=None, diameter_mm=17.0, hardness_n=10.0, detail=""
):
    """Its limit is three quarters of its hardness."""
    pick = Pick(
        pick_id=uuid.uuid4().hex, robot_id=robot_id, crop="blueberry", planned_at=at or datetime.now(UTC)
    )
    pick.fruit.size.diameter_mm, pick.fruit.size.thickness_mm = (
        diameter_mm,
        0.65 * diameter_mm,
    )
    pick.result.state, pick.result.reason, pick.result.detail = state_of(outcome), reason_of(reason), detail
    if reason != "unripe":
        pick.hardness_n, pick.order.window.limit_n = hardness_n, 0.75 * hardness_n
        pick.models.append(HARDNESS)
    if outcome not in ("planned", "refused"):
        pick.result.peak_force_n = 2.0
    return pick


def lab_table(path, level=1.0, rows=60, sizes_mm=(12, 24), seed=0):
    """At a level of 1, a 17 mm fruit bursts at 7.2 N."""
    rng = np.random.default_rng(seed)
    diameter_mm = rng.uniform(*sizes_mm, rows)
    force_n = level * 1.75 * np.sqrt(diameter_mm) * rng.lognormal(0, 0.04, rows)
    table = np.c_[diameter_mm, diameter_mm * rng.uniform(0.58, 0.72, rows), force_n]
    np.savetxt(path, table, "%.2f", ",", header="diameter_mm,thickness_mm,hardness_n", comments="")
    return path
