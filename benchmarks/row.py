"""A whole arm picks simulated rows, against one that goes straight in; and a moving camera's tracks."""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import common

from rows import identities
from rows.apples import apples
from rows.effects import effects
from rows.harvest import rows_of, summary, with_softgrip
from rows.scan import scan
from rows.straight_in import START, pipeline, straight_in, tuned
from softgrip_sim.cell.habits import HABITS

QUICK_PARTS = (
    "simulated_harvest",
    "simulated_harvest_fixed_wrist",
    "simulated_scan",
    "real_strawberry_row",
    "real_pans",
    "real_apples",
)
PARTS = (
    *QUICK_PARTS,
    "simulated_slim_fingertips",
    "simulated_so_101",
    "simulated_error_curve",
)
EFFECTS = "simulated_effects"  # only on request, since these rows are made to trip the gate
CURVE_MM = (0, 2, 4, 6, 8)
HEADLINE = ("ripe", "in_punnet", "damaged", "bruised", "struck", "wrong_outcomes", "sound_an_hour", "cycle_s")
SAFETY = ("gripped_twice", "ruptured", "unripe_gripped", "over_limit", "picked_on_plant", "struck")


def unsafe(result):
    """Each safety count over every run of softgrip's in it. The rival's runs have no outcomes."""
    if not isinstance(result, dict):
        return dict.fromkeys(SAFETY, 0)
    if "outcomes" in result:
        return {key: result[key] for key in SAFETY}
    parts = [unsafe(each) for each in result.values()]
    return {key: sum(part[key] for part in parts) for key in SAFETY}


def measure(options):
    with ProcessPoolExecutor(options.workers, mp_context=multiprocessing.get_context("spawn")) as pool:
        result = measure_parts(pool, options)
    counts = unsafe(result)
    picked = result.get("simulated_harvest")
    headline = {key: picked[key] for key in HEADLINE} if picked else {}
    return headline | result | {"safety": counts, "unsafe": sum(counts.values())}


def measure_parts(pool, options):
    quick = options.quick
    ripe = options.ripe or (8 if quick else 300)
    row = {"hand_eye_mm": options.hand_eye_mm}

    def picked(crop, count, **how):
        return rows_of(pool, with_softgrip, crop, count, stated_sd_mm=options.stated_sd_mm, **row | how)

    def by_crop(part):
        """Side by side, so that a crop with few rows leaves no worker idle."""
        with ThreadPoolExecutor() as threads:
            return dict(zip(options.crops, threads.map(part, options.crops), strict=True))

    def harvest():
        rows = by_crop(lambda crop: picked(crop, ripe))
        together = summary([row for each in rows.values() for row in each])
        return together | {crop: summary(each) for crop, each in rows.items()}

    def rival(crop):
        settings = START[crop] if quick else tuned(pool, crop, ripe / 5)
        scores = summary(rows_of(pool, straight_in, crop, ripe, settings=settings, **row))
        return scores | {"settings": settings._asdict()}

    def curve(crop):
        return {f"{mm}_mm": summary(picked(crop, ripe / 5, hand_eye_mm=mm)) for mm in CURVE_MM}

    def a_third(**how):
        return lambda: by_crop(lambda crop: summary(picked(crop, ripe / 3, **how)))

    parts = {
        "simulated_harvest": harvest,
        "simulated_harvest_fixed_wrist": lambda: by_crop(rival),
        "simulated_slim_fingertips": a_third(hand="rg2-ft-slim"),
        "simulated_so_101": a_third(arm="so-101"),
        "simulated_error_curve": lambda: by_crop(curve),
        EFFECTS: lambda: effects(pool, options.crops, ripe / 5),
        "simulated_scan": lambda: scan(pipeline(), 1 if quick else 5),
        "real_strawberry_row": lambda: identities.strawberry_row(pipeline()),
        "real_pans": lambda: identities.pans(pipeline(), 1 if quick else 8),
        "real_apples": lambda: apples(pipeline()),
    }
    return {
        name: common.SKIPPED if name.startswith("real") and not common.REFERENCE else parts[name]()
        for name in options.only or (QUICK_PARTS if quick else PARTS)
    }


if __name__ == "__main__":
    common.run(
        measure,
        safety=["unsafe"],
        only={"nargs": "+", "choices": [*PARTS, EFFECTS], "help": "run just these parts"},
        crops={"nargs": "+", "choices": list(HABITS), "default": list(HABITS)},
        ripe={"type": int, "help": "fruit of each crop; the lesser parts take a third or a fifth as many"},
        workers={"type": int, "help": "processes; default: one for each core"},
        **{
            "hand-eye-mm": {"type": float, "help": "in place of each row's own, of 1-6 mm"},
            "stated-sd-mm": {"type": float, "help": "what the robot says of its error, in place of 2 mm"},
        },
    )
