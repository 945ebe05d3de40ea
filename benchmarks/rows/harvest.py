"""The example program along simulated rows, through the public API, scored by the simulator's truth."""

import contextlib
import functools
import itertools
from collections import Counter
from typing import NamedTuple

import numpy as np
from scipy.stats import binomtest

from softgrip import Outcome, RobotError
from softgrip_app.row import simulated_row
from softgrip_app.row.audit import Audit
from softgrip_sim.cell import Cell
from softgrip_sim.cell.cell import BRUISING_SHARE

CLUSTERS = 4
FIRST_SEED = 6000  # tests, the demo, all tuning and all debugging use smaller ones
BRUISING_SHARES = (0.4, BRUISING_SHARE, 0.6)


class RowResult(NamedTuple):
    counts: Counter
    left: Counter
    outcomes: Counter


def with_softgrip(seed, crop, stated_sd_mm=None, **row):
    options = {} if stated_sd_mm is None else {"position_sd_mm": stated_sd_mm}
    with simulated_row(seed, CLUSTERS, crop=crop, **row) as (robot, arm):
        audit = Audit(arm)
        with contextlib.suppress(RobotError):  # the rest of that row is lost
            for pick in robot.harvest(arm, crop=crop, on_view=audit.see, **options):
                audit.add(pick)
    counts = Counter(audit.tally() | truth_of(arm.cell), gripped_twice=0)
    picked = set()
    for pick in audit.picks:
        counts["gripped_twice"] += pick.fruit_id in picked
        if pick.outcome is Outcome.PICKED:
            picked.add(pick.fruit_id)
    return RowResult(counts, Counter(audit.left().values()), audit.outcomes())


def truth_of(cell):
    bruised = {f"bruised_at_{share:.0%}": cell.tally(share)["bruised"] for share in BRUISING_SHARES}
    return cell.tally() | bruised | {"row_s": cell.time_s}


@functools.cache
def _ripe_in(crop, seed):
    return Cell(crop, seed=seed, clusters=CLUSTERS).tally()["ripe"]


def rows_of(pool, pick_one_row, crop, ripe, first_seed=FIRST_SEED, **how):
    """Whole rows, as many as hold that many ripe fruit."""
    so_far = itertools.accumulate(_ripe_in(crop, seed) for seed in itertools.count(first_seed))
    count = next(n for n, held in enumerate(so_far, start=1) if held >= ripe)
    return list(
        pool.map(functools.partial(pick_one_row, crop=crop, **how), range(first_seed, first_seed + count))
    )


def total(counters):
    """Unlike `sum`, it keeps the zeros."""
    counts = Counter()
    for each in counters:
        counts.update(each)
    return counts


def summary(rows):
    counts = total(row.counts for row in rows)
    result = {
        "rows": len(rows),
        **counts,
        "in_punnet_percent": percent(rows, "in_punnet", "ripe"),
        "damaged_percent": percent(rows, "damaged", "ripe"),
        "sound_an_hour": sound_an_hour(counts),
        "sound_an_hour_by_threshold": {
            f"{share:.0%}": sound_an_hour(counts, f"bruised_at_{share:.0%}") for share in BRUISING_SHARES
        },
        "cycle_s": counts["row_s"] / counts["in_punnet"] if counts["in_punnet"] else None,
    }
    if "wrong_outcomes" in counts:
        result["wrong_outcomes_percent"] = percent(rows, "wrong_outcomes", "grips")
        result["left"] = dict(total(row.left for row in rows).most_common())
        result["outcomes"] = dict(total(row.outcomes for row in rows).most_common())
    return result


def sound_an_hour(counts, bruised="bruised"):
    """Of all the time at the row: looking, rolling along and failing too."""
    return 3600 * (counts["in_punnet"] - counts[bruised]) / counts["row_s"]


def percent(rows, part, whole):
    """With a 95 % interval. A row's fruit share one gripper and one error, so it is the wider of Wilson's
    and that from resampling the rows.
    """
    parts, wholes = np.array([[row.counts[part], row.counts[whole]] for row in rows]).T
    if not wholes.sum():
        return None
    draws = np.random.default_rng(0).integers(len(rows), size=(2000, len(rows)))
    low, high = np.quantile(parts[draws].sum(axis=1) / wholes[draws].sum(axis=1).clip(1), [0.025, 0.975])
    wilson = binomtest(int(min(parts.sum(), wholes.sum())), int(wholes.sum())).proportion_ci(method="wilson")
    return {
        "value": 100 * parts.sum() / wholes.sum(),
        "low": 100 * min(low, wilson.low),
        "high": 100 * max(high, wilson.high),
    }
