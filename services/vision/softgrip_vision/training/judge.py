"""A new detector against the one in use, by what a plan would pick."""

from softgrip.errors import InputError
from softgrip.formats.classes import MATURE
from softgrip.models.crops import CropStore
from softgrip.models.learning import Standing, Task
from softgrip.models.store import Model
from softgrip_vision.detecting.detector import Detector
from softgrip_vision.measuring.measure import find_fruit
from softgrip_vision.training.dataset import load_splits
from softgrip_vision.training.evaluate import offer_counts, offers_px

# A detector that offers next to nothing is never wrong, and must not block every successor.
_TOLERATED_SHARE = 0.08


def judge(task: Task, candidate: Model, active: Model) -> tuple[Standing, Standing]:
    """On the val split. It is unsafe to offer unripe or damaged fruit.

    The errors are ripe fruit that is not offered, and offers where no fruit is labelled.
    """
    if candidate.manifest.config["crop"] != active.manifest.config["crop"]:
        raise InputError("they find different crops")
    seen = {*candidate.seen, *active.seen}
    crop = CropStore(task.store, task.home).get(candidate.manifest.config["crop"])
    splits = load_splits(
        task.data, crop.classes, candidate.manifest.config.get("classes", {}), task.spec.classes
    )
    photos = [photo for photo in splits["val"] if photo.fingerprint not in seen]
    truths = [photo.truth for photo in photos]
    if not any(truth.scores[truth.maturity == MATURE].any() for truth in truths):
        raise InputError("its val split has no ripe fruit in a photo that neither has learned from")

    def standing(model: Model) -> Standing:
        detector = Detector.of(model.files)
        offers = [offers_px(find_fruit(photo.pixels(), detector, crop), crop) for photo in photos]
        counts = offer_counts(truths, offers, from_px=0)
        error = 1 - counts.ripe_offered / (counts.ripe + counts.on_unlabelled)
        unsafe = (counts.on_unripe + counts.on_damaged) / max(1, counts.offers)
        return Standing(error, unsafe, _TOLERATED_SHARE, counts)

    return standing(candidate), standing(active)
