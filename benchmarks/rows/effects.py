"""Each hardship of the row, turned up alone, against the usual mix on the same plants."""

from rows.harvest import rows_of, summary, with_softgrip
from softgrip_sim.physics.conditions import MIXED_ROWS

# The crop that each is tried on, and the value that it is turned up to.
TURNED_UP = {
    "joint_rad_s2": ("strawberry", 0.7),
    "round_trip_s": ("strawberry", 0.25),
    "hand_eye_mm": ("strawberry", 14),
    "arm_error": ("strawberry", 40),
    "cutter_error_mm": ("strawberry", 8),
    "blunt": ("strawberry", 0.8),
    "hard_gap_mm": ("tomato", 0),
    "foliage": ("strawberry", 5),
    "wind_mm": ("strawberry", 15),
    "depth_scale_error": ("strawberry", 0.1),
    "depth_shift_px": ("strawberry", 25),
    "flying_px": ("strawberry", 10),
    "hue_deg": ("strawberry", 45),
    "blemishes": ("strawberry", 0.8),
    "sun": ("strawberry", 1),
    "exposure_stops": ("strawberry", -3.5),
    "tint": ("strawberry", -0.6),
    "pads_error": ("strawberry", 4),
    "strength": ("strawberry", 0.5),
    "stem_strength": ("blueberry", 4),
    "wetness": ("blueberry", 0.85),
}


def effects(pool, crops, ripe):
    def run(crop, conditions):
        return summary(rows_of(pool, with_softgrip, crop, ripe, conditions=conditions))

    result = {}
    for name, (crop, value) in TURNED_UP.items():
        if crop not in crops:
            continue
        if crop not in result:
            result[crop] = {"usual": run(crop, MIXED_ROWS)}
        scores = run(crop, MIXED_ROWS.but(**{name: (value, value)}))
        kept = scores["sound_an_hour"] / result[crop]["usual"]["sound_an_hour"]
        result[crop][name] = {"at": value, "share_of_usual_rate": kept} | scores
    return result
