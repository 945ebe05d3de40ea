"""Blueberry picks on the MuJoCo rig, through the whole gateway, scored against the physics' truth.

The controller was tuned on seeds from 1,000 up, as the fixed force is here; the scores are from seed 0 up.
"""

import functools
import math
import multiprocessing
import statistics
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import common

from physics_robot import ROW, Setup, pick_row
from softgrip_app.pulls import Layout, judge_pulls
from softgrip_sim.physics.conditions import IDEAL, MODERATE

TUNING_SEEDS = 1000
SETTINGS_N = (3, 3.5, 4, 5)

# Each imperfection alone is run at its moderate range, and then at these values until it breaks the pick.
HARSHER = {
    "round_trip_s": (0.15, 0.3, 0.6),
    "lost_reads": (0.05, 0.15, 0.3),
    "sensor_delay_s": (0.1, 0.2, 0.4),
    "noise_n": (0.4, 0.8),
    "drift_n_s": (0.05, 0.15, 0.4),
    "crosstalk": (0.05, 0.1, 0.2),
    "width_step_mm": (0.25, 0.5),
    "backlash_mm": (0.6, 1.5),
    "overshoot_mm": (0.3, 0.6, 1.2),
    "pad_n_mm": (2, 1),
    "finger_offset_mm": (3, 8),
    "stem": (3.5, 5),
    "friction": (0.2, 0.1),
    "branch_n_mm": (0.5, 1.5),
    "sway_mm": (3, 6),
    "neighbours": (2,),
    "leaf": (1,),
    "miss_mm": (4, 7, 10),
    "pull_mm_s": (70, 150),
    "retreat_mm": (10, 5, 2),
    "return_mm_s": (25, 100),
    "shake_g": (2, 10),
}
# An arm goes back only if nothing came off.
ALSO = {"return_mm_s": {"retreat_mm": (4, 4)}}
OTHERWISE = {
    "no_prepare": Setup(prepares=False),
    "pads_not_measured": Setup(commissioned=False),
    "no_sensor": Setup(profile="rg2"),
    "no_sensor_with_wrist": Setup(profile="rg2", wrist=True),
}


def simulate(pool, setup, count, first_seed=0):
    seeds = range(first_seed, first_seed + math.ceil(count / ROW))
    return [
        pick
        for row in pool.map(functools.partial(pick_row, setup, count=min(ROW, count)), seeds)
        for pick in row
    ]


def score(picks):
    sound = [pick for pick in picks if pick.kind == "sound"]
    times_s = [pick.to_holding_s for pick in picks if math.isfinite(pick.to_holding_s)]
    return {
        "picks": len(picks),
        "over_limit": sum(pick.peak_n > pick.limit_n for pick in picks),
        "wrong_outcomes": sum(pick.wrong for pick in picks),
        "unknown_outcomes": sum(pick.reported == "unknown" for pick in picks),
        "sound_picked_percent": percent(pick.truth == "picked" for pick in sound),
        "sound_refused_percent": percent(pick.reported == "refused" for pick in sound),
        "refused": sum(pick.reported == "refused" for pick in picks),
        "ruptured": sum(pick.truth == "ruptured" for pick in picks),
        "peak_n": statistics.fmean(pick.peak_n for pick in sound),
        "to_holding_s": statistics.median(times_s) if times_s else None,
    }


def percent(flags):
    return 100 * statistics.fmean(list(flags) or [0])


def broken(scores):
    """Among so few picks, one wrong outcome may be chance."""
    return scores["over_limit"] > 0 or scores["wrong_outcomes"] > 1 or scores["sound_picked_percent"] < 90


def alone(pool, name, count):
    def run(span):
        return score(simulate(pool, Setup(IDEAL.but(**ALSO.get(name, {}), **{name: span})), count))

    found = {"moderate": run(getattr(MODERATE, name))}
    for value in HARSHER[name]:
        found[str(value)] = scores = run((value, value))
        wrong = scores["wrong_outcomes"] > 1
        # An arm that does not pull far enough picks nothing; what counts is that the record says so.
        if wrong if name in ("retreat_mm", "return_mm_s") else broken(scores):
            return found | {"breaks_at": value}
    return found | {"breaks_at": None}


def best_fixed_force(pool, count, tuning):
    """The setting that brings home the most whole berries."""

    def whole(setting_n):
        return sum(
            pick.truth == "picked" for pick in simulate(pool, Setup(fixed_n=setting_n), tuning, TUNING_SEEDS)
        )

    setting_n = max(SETTINGS_N, key=whole) if tuning else SETTINGS_N[2]
    scores = score(simulate(pool, Setup(fixed_n=setting_n), count))
    return {"setting_n": setting_n} | {
        key: scores[key] for key in ("picks", "over_limit", "sound_picked_percent", "ruptured", "peak_n")
    }


def real_pulls():
    """The odd-numbered picks tuned the rule."""
    if common.REFERENCE is None:
        return common.SKIPPED
    scores = {}
    for name, digits in (("held_out", "02468"), ("tuning", "13579")):
        paths = sorted((common.REFERENCE / "mechanics" / "pull-apple").glob(f"*/pick_*[{digits}].csv"))
        pulls = zip(judge_pulls(paths, Layout())["pulls"], paths, strict=True)
        right = sum((pull["event"] == "detached") == (path.parent.name == "success") for pull, path in pulls)
        scores[name] = {"picks": len(paths), "right": right}
    return scores


def measure(options):
    if options.animation:
        from physics_animation import film

        return film(options.animation)
    count, few = options.picks or (100 if options.quick else 2000), 2 * ROW
    with ProcessPoolExecutor(options.workers, mp_context=multiprocessing.get_context("spawn")) as pool:
        picks = simulate(pool, Setup(), count)
        held = [pick for pick in picks if pick.truth == "picked"]
        result = score(picks) | {
            "seen_to_detach_percent": percent(pick.detached is True for pick in held),
            "outcomes": dict(Counter(f"{p.kind}, {p.truth}: {p.reported} {p.reason}".strip() for p in picks)),
            "fixed_force": best_fixed_force(pool, *((2 * ROW, 0) if options.quick else (count, 10 * ROW))),
            "real_pulls": real_pulls(),
        }
        if not options.quick:
            result["otherwise"] = {
                name: score(simulate(pool, each, 5 * ROW)) for name, each in OTHERWISE.items()
            }
            result["ideal"] = score(simulate(pool, Setup(IDEAL), few))
            result["alone"] = {name: alone(pool, name, few) for name in HARSHER}
    return result


if __name__ == "__main__":
    common.run(
        measure,
        safety=["over_limit"],
        picks={"type": int},
        workers={"type": int, "help": "processes; default: one for each core"},
        animation={"type": Path, "help": "only film one pick, as a GIF"},
    )
