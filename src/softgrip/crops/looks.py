"""Whether a fruit looks fit to pick. The planner, `detect` and a detector's scores all ask here."""

from softgrip.crops import Crop
from softgrip.rules.outcomes import Refusal
from softgrip.v1.common_pb2 import REASON_DAMAGED, REASON_HIDDEN, REASON_OTHER_CROP, REASON_UNRIPE
from softgrip.v1.vision_pb2 import MATURITY_MATURE, Fruit

DAMAGED_FROM = 0.5
_LEAST_VISIBLE_SHARE = 0.5
_MOSTLY = 0.5  # a crop that asks for less ripe skin takes fruit whose mean colour is unripe


def refusal_on_looks(
    fruit: Fruit, crop: Crop, *, trusted: bool = False, maturity_range: tuple[float, float] | None = None
) -> Refusal | None:
    """The classes of a user's own boxes are `trusted`. A `maturity_range` takes the place of the class."""
    if fruit.reason == REASON_OTHER_CROP and not trusted:
        return Refusal(fruit.reason, fruit.detail)
    if fruit.damage >= DAMAGED_FROM:
        return Refusal(REASON_DAMAGED, "it is classed as damaged")
    if fruit.warning and not trusted:
        return Refusal(REASON_UNRIPE, fruit.warning)
    if maturity_range:
        refusal = _outside(fruit, *maturity_range)
    elif fruit.maturity != MATURITY_MATURE:
        detail = f"it is not classed as mature, and its colour scores {fruit.maturity_score:.2f} out of 1"
        refusal = Refusal(REASON_UNRIPE, detail)
    else:
        refusal = None if trusted else _check_skin(fruit, crop)
    if not refusal and fruit.visible_share < _LEAST_VISIBLE_SHARE:
        return Refusal(REASON_HIDDEN, f"only {fruit.visible_share:.0%} of it can be seen")
    return refusal


def _outside(fruit: Fruit, low: float, high: float) -> Refusal | None:
    if low <= fruit.maturity_score <= high:
        return None
    return Refusal(
        REASON_UNRIPE, f"its colour scores {fruit.maturity_score:.2f}, outside {low:g} to {high:g}"
    )


def _check_skin(fruit: Fruit, crop: Crop) -> Refusal | None:
    if fruit.ripe_share < crop.ripe_share:
        detail = f"{fruit.ripe_share:.0%} of its skin has a ripe colour, not {crop.ripe_share:.0%}"
        return Refusal(REASON_UNRIPE, detail)
    # The ripe share of an even skin on the border swings with the light. Only a stream gives this error.
    margin = min(fruit.maturity_score_sd, (1 - crop.ripe_from) / 2)
    if margin and crop.ripe_share >= _MOSTLY and fruit.maturity_score < crop.ripe_from + margin:
        detail = f"its colour scores {fruit.maturity_score:.2f}, which is not clearly over {crop.ripe_from:g}"
        return Refusal(REASON_UNRIPE, detail)
    return None
