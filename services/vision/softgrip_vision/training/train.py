"""From a folder of labelled photos to a published detector."""

import dataclasses
import functools
import math
from collections.abc import Sequence

import numpy as np

from softgrip.crops import Crop, shipped_crop
from softgrip.formats.classes import MATURE
from softgrip.models.crops import CropStore
from softgrip.models.learning import Task, fingerprint
from softgrip.models.store import Model, build_model
from softgrip_vision.detecting.detector import FLOAT_FILE, Decoding, Detector
from softgrip_vision.soundness.head import shipped_head
from softgrip_vision.training import export, mobilenet
from softgrip_vision.training.augment import Augmenter
from softgrip_vision.training.card import write_card
from softgrip_vision.training.colours import refit_colours
from softgrip_vision.training.dataset import load_splits, require_labels
from softgrip_vision.training.details import with_drafted_details
from softgrip_vision.training.evaluate import evaluate
from softgrip_vision.training.fit import fit, training_device
from softgrip_vision.training.loss import detection_loss
from softgrip_vision.training.photo import Photo
from softgrip_vision.training.soundness import taught_files

DEFAULT_STEPS = 400
BATCH = 16
_PLAIN_SHARE = 0.5  # of the samples: this farm matters more than others
_RIPE_BOLDNESS = 0.5
_NEW_CROP_RATE = 1e-3
_SAME_CROP_RATE = 3e-4  # a few photos must not wash out what many have taught
_FIRST_PARENTS = ("blueberry", "strawberry")


def train(task: Task, rendered: Sequence[Photo] = ()) -> Model:
    """Train, score on the val split and build the version. The same task resumes an interrupted run."""
    spec, crop = task.spec, CropStore(task.store, task.home).get(task.spec.crop)
    splits = load_splits(task.data, crop.classes, spec.classes)
    parent = _parent(task, crop)
    origin = parent.ref if parent else mobilenet.BACKBONE
    inherited = parent.seen if parent else []
    photos = splits["train"]
    unseen = [photo for photo in splits["val"] if photo.fingerprint not in inherited]
    knows_crop = bool(parent and parent.manifest.config["crop"] == crop.name)
    familiar = not (unseen or knows_crop)
    if familiar:  # only the shared layers have met them, and there is nothing else to score on
        unseen = splits["val"]
    require_labels(task.data, train=photos, val=unseen)
    steps = spec.steps or DEFAULT_STEPS
    seed = spec.search.seed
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
    network = export.from_onnx(parent.files[FLOAT_FILE]) if parent else mobilenet.from_imagenet()
    head = shipped_head(crop.name)
    if parent and knows_crop:
        detector = Detector.of(parent.files)
        photos = with_drafted_details(photos, detector)
        head = detector.head_for(crop)
    decoding = _decoding_for(photos, crop, network.decoding)
    augmenter = Augmenter(
        decoding.recoloured(crop), photos, decoding, rendered=rendered, plain_share=_PLAIN_SHARE
    )
    fit(
        network,
        lambda rng: [augmenter.sample(rng) for _ in range(BATCH)],
        functools.partial(detection_loss, with_stems=augmenter.has_stems),
        steps=steps,
        seed=seed,
        checkpoint=checkpoint,
        progress=task.progress,
        learning_rate=_SAME_CROP_RATE if knows_crop else _NEW_CROP_RATE,
    )
    files = export.served_files(network, augmenter, decoding)
    files |= taught_files(head, photos, lambda share: task.progress(1))
    metrics = evaluate(Detector.of(files), unseen, crop)
    story = (
        f"{len(photos)} photos of `{task.data.resolve().name}` and {len(rendered)} rendered scenes, "
        f"for {steps} steps on {training_device().type.upper()}, starting from `{origin}`.\n"
        f"{spec.credit or 'The licence of the photos was not stated.'}\n"
        f"The backbone began as {network.backbone}."
    )
    if familiar:
        story += "\nThe starting weights had learned from the val photos, so the scores are flattering."
    if decoding.ripening_lab:
        story += "\nThe crop's ripening colours did not suit these labels, so it has its own."
    model = build_model(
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


def _decoding_for(photos: Sequence[Photo], crop: Crop, usual: Decoding) -> Decoding:
    return dataclasses.replace(
        usual,
        ripening_lab=refit_colours(photos, crop),
        ripe_doubt=-_rarity_of_ripe(photos),
        ripe_boldness=_RIPE_BOLDNESS,
    )


def _rarity_of_ripe(photos: Sequence[Photo]) -> float:
    """The log odds against ripe that a network learns from a day when little fruit happened to be ripe."""
    classes = np.concatenate([photo.truth.maturity for photo in photos])
    odds = np.sum(classes < MATURE) / max(1, np.sum(classes == MATURE))
    return float(np.log(np.clip(2 * odds, 1, 16)))  # repainting makes ripe fruit rarer still


def _parent(task: Task, crop: Crop) -> Model | None:
    if task.spec.base == "imagenet":
        return None
    has_own = task.store.history("vision", crop.detector.partition("@")[0])
    return task.store.load(
        "vision", task.spec.base or (crop.detector if has_own else _nearest_in_colour(crop))
    )


def _nearest_in_colour(crop: Crop) -> str:
    """The shipped detector that a crop without one starts from."""
    ripe = max(crop.ripening_lab)
    return min(_FIRST_PARENTS, key=lambda name: math.dist(ripe, max(shipped_crop(name).ripening_lab)))
