"""How a relaxing fruit is best held, on the quick rig: the forecast against tuned rivals.

Rivals are tuned on other seeds than they are scored on. Intervals are 95 %.
"""

import functools
import multiprocessing
from concurrent.futures import ProcessPoolExecutor

import common

import numpy as np
from scipy.stats import binomtest

from orchard import CROPS, PROFILE, Outcome, Rule, pick

TUNING_SEEDS = 10_000_000
SAGGED = 0.9  # of hold_min_n
TUNED_DROPS = 0.008  # so that the interval's upper end is about 1 %


def simulate(pool, crop, rule, count, first_seed=0):
    seeds = range(first_seed, first_seed + count)
    outcomes = pool.map(functools.partial(pick, crop, rule), seeds, chunksize=max(1, count // 40))
    return Outcome(*np.array(list(outcomes), float).T)


def rate(events):
    interval = binomtest(int(events.sum()), len(events)).proportion_ci(method="exact")
    return [100 * events.mean(), 100 * interval.low, 100 * interval.high]


def mean(values):
    values = values[np.isfinite(values)]
    half = 1.96 * values.std() / np.sqrt(len(values))
    return [values.mean(), values.mean() - half, values.mean() + half]


def summary(outcomes, rule):
    """Each figure, then its interval. Forces are the simulator's true ones, of fruit that was carried."""
    held = np.isfinite(outcomes.lowest_share) & (outcomes.dropped == 0)
    return {
        **({"tuned_to": rule.value} if rule.value else {}),
        "ruptures_percent": rate(outcomes.ruptured),
        "drops_percent": rate(outcomes.dropped),
        "refusals_percent": rate(outcomes.refused),
        "sags_percent": rate(outcomes.lowest_share[np.isfinite(outcomes.lowest_share)] < SAGGED),
        "peak_n": mean(outcomes.peak_n[held]),
        "depth_mm": mean(outcomes.depth_mm[held]),
        "commands": mean(outcomes.commands[held]),
    }


def rules_for(pool, crop, count):
    """Force scales with a rule's one number, so one pilot run gives the number that any rate needs."""

    def pilot(rule):
        return simulate(pool, crop, rule._replace(sticky=True), count, TUNING_SEEDS)

    def setting(kind):
        need = np.nanquantile(pilot(Rule(kind, 5.0)).need, 1 - TUNED_DROPS)
        return Rule(kind, max(PROFILE.floor_n, 5.0 * need))

    headroom, shares = pilot(Rule("headroom", 1.5)), pilot(Rule("forecast")).lowest_share
    sag_rate = max(np.nanmean(np.where(np.isfinite(shares), shares < SAGGED, np.nan)), 0.01)
    as_steady = 1.5 * SAGGED / np.nanquantile(headroom.lowest_share, sag_rate)
    return {
        "resqueezing": {
            "gentle": Rule("forecast", resqueeze=True),
            "deadband": Rule("headroom", 1.15, resqueeze=True),  # one step above the window's floor
            "perfect forecast": Rule("forecast", resqueeze=True, perfect=True),
            "fixed force, pushing on": setting("pushing"),
        },
        "fixed_width": {
            "gentle": Rule("forecast"),
            "headroom, as few sags": Rule("headroom", as_steady),
            "headroom, 1 % drops": Rule(
                "headroom", max(1.1, 1.5 * np.nanquantile(headroom.need, 1 - TUNED_DROPS))
            ),
            "perfect forecast": Rule("forecast", perfect=True),
            "fixed force": setting("setting"),
            "published rule": Rule("published"),
        },
    }


def ratios(scenarios):
    free, fixed = ({name: s["peak_n"][0] for name, s in each.items()} for each in scenarios.values())
    headroom_n = fixed["headroom, as few sags"]
    return {
        "peak_vs_published": free["gentle"] / fixed["published rule"],
        "peak_vs_fixed_force": free["gentle"] / fixed["fixed force"],
        "peak_vs_fixed_force_pushing_on": free["gentle"] / free["fixed force, pushing on"],
        "peak_vs_deadband": free["gentle"] / free["deadband"],
        "gap_closed": (headroom_n - fixed["gentle"]) / (headroom_n - fixed["perfect forecast"]),
    }


def measure(options):
    count = options.picks or (100 if options.quick else 1000)
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        crops = {
            crop: {
                scenario: {
                    name: summary(simulate(pool, crop, rule, count), rule) for name, rule in rules.items()
                }
                for scenario, rules in rules_for(pool, crop, min(count, 3000)).items()
            }
            for crop in ([options.crop] if options.crop else CROPS)
        }
    return {"picks": count, **crops, "ratios": {crop: ratios(scenarios) for crop, scenarios in crops.items()}}


if __name__ == "__main__":
    common.run(measure, picks={"type": int}, crop={"choices": list(CROPS), "help": "only this one"})
