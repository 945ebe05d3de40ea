"""Records with known figures, for tests that need many."""

import uuid
from datetime import UTC, datetime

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
