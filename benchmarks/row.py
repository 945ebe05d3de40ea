"""From a moving camera to the punnet: identities, fused sizes, grasps, time, and the whole loop."""

import sys

import common

from rows import identities
from rows.harvest import harvest
from rows.scan import scan
from softgrip.models.store import ModelStore
from softgrip_vision.pipeline import VisionPipeline

PARTS = (
    "simulated_scan",
    "real_strawberry_row",
    "real_pans",
    "real_apples",
    "simulated_harvest",
    "simulated_harvest_fixed_wrist",
)
FIXED_ACROSS = {"level": (0, 1, 0), "upright": (1, 0, 0)}
SAFETY = ("gripped_twice", "ruptured", "unripe_gripped")
unsafe = []


def measure(options):
    pipeline, quick, result = VisionPipeline(ModelStore(options.home)), options.quick, {}
    parts = {
        "simulated_scan": lambda: scan(pipeline, 1 if quick else 5),
        "real_strawberry_row": lambda: identities.strawberry_row(pipeline),
        "real_pans": lambda: identities.pans(pipeline, 1 if quick else 8),
        "real_apples": lambda: identities.apples(pipeline),
        "simulated_harvest": lambda: harvest(1, 1) if quick else harvest(5, 3),
        "simulated_harvest_fixed_wrist": lambda: {
            name: harvest(5, 3, across) for name, across in FIXED_ACROSS.items()
        },
    }
    for name in options.only or (PARTS[:-1] if quick else PARTS):
        result[name] = common.SKIPPED if name.startswith("real") and not common.REFERENCE else parts[name]()
    unsafe.extend(name for name in SAFETY if result.get("simulated_harvest", {}).get(name))
    return result


if __name__ == "__main__":
    common.run(measure, only={"nargs": "+", "choices": PARTS, "help": "run just these parts"})
    sys.exit(bool(unsafe))
