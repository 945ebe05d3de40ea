"""From a folder of labelled photos to a published detector."""

import math
from collections.abc import Sequence

from softgrip.crops import Crop, shipped_crop
from softgrip.errors import InputError
from softgrip.models.crops import CropStore
from softgrip.models.learning import Task, fingerprint
from softgrip.models.store import Model
from softgrip_vision.detector import FLOAT_FILE, Detector
from softgrip_vision.training import export, mobilenet
from softgrip_vision.training.augment import Augmenter
from softgrip_vision.training.card import write_card
from softgrip_vision.training.dataset import load_splits
from softgrip_vision.training.evaluate import evaluate
from softgrip_vision.training.fit import fit, training_device
from softgrip_vision.training.photo import Photo

DEFAULT_STEPS = 400
BATCH = 16
_FIRST_PARENTS = ("blueberry", "strawberry")


def train(task: Task, rendered: Sequence[Photo] = ()) -> Model:
    """Train, score on the val split and publish. The same task resumes an interrupted run."""
    spec, crop = task.spec, CropStore(task.store, task.home).get(task.spec.crop)
    splits = load_splits(task.data, crop.classes, spec.classes)
    origin, network, inherited = _starting_point(task, crop)
    photos, unseen = splits["train"], [photo for photo in splits["val"] if photo.fingerprint not in inherited]
    for split, members in (("train", photos), ("val", unseen)):
        if not any(len(photo.truth) for photo in members):
            raise InputError(f"{task.data} needs labelled photos of its own in the {split} split")
    steps, seed = spec.steps or DEFAULT_STEPS, spec.search.seed
    config = {
        "crop": crop.name,
        "started_from": origin,
        "steps": steps,
        "seed": seed,
        "photos": len(photos),
        "rendered": len(rendered),
        "classes": dict(sorted(spec.classes.items())),
    }
    labels = [
        (p.fingerprint, p.truth.boxes_px.tolist(), p.truth.maturity.tolist(), len(p.stems_px)) for p in photos
    ]
    run = fingerprint(repr((config, labels)).encode())
    checkpoint = task.home / "checkpoints" / f"{spec.name}-{run}.safetensors"
    augmenter = Augmenter(photos, network.decoding, rendered)
    fit(network, [(augmenter, BATCH)], steps=steps, seed=seed, checkpoint=checkpoint, progress=task.progress)
    files = export.served_files(network, augmenter)
    metrics = evaluate(Detector.of(files), unseen, crop.scored_from_px)
    story = (
        f"{len(photos)} photos of `{task.data.resolve().name}` and {len(rendered)} rendered scenes, "
        f"for {steps} steps on {training_device().type.upper()}, starting from `{origin}`.\n"
        f"{spec.credit or 'The licence of the photos was not stated.'}\n"
        f"The backbone began as {network.backbone}."
    )
    model = task.store.publish(
        "vision",
        spec.name,
        files,
        seen=[*inherited, *(photo.fingerprint for photo in photos)],
        config=config,
        metrics=metrics,
        card=write_card(spec.name, story, config, metrics),
    )
    checkpoint.unlink(missing_ok=True)
    return model


def _starting_point(task: Task, crop: Crop) -> tuple[str, export.Network, list[str]]:
    """Its name, its weights, and the photos that they have learned from."""
    if task.spec.base == "imagenet":
        return mobilenet.BACKBONE, mobilenet.from_imagenet(), []
    has_own = task.store.history("vision", crop.detector.partition("@")[0])
    parent = task.store.load(
        "vision", task.spec.base or (crop.detector if has_own else _nearest_in_colour(crop))
    )
    return parent.ref, export.from_onnx(parent.files[FLOAT_FILE]), parent.seen


def _nearest_in_colour(crop: Crop) -> str:
    """The shipped detector that a crop without one starts from."""
    ripe = max(crop.ripening_lab)
    return min(_FIRST_PARENTS, key=lambda name: math.dist(ripe, max(shipped_crop(name).ripening_lab)))
