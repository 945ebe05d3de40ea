"""From a YOLO folder to a published detector."""

from collections.abc import Sequence
from typing import Any

from softgrip.errors import InputError
from softgrip.models.crops import CropStore
from softgrip.models.learning import Task, fingerprint
from softgrip.models.store import Model
from softgrip.v1.tuner_pb2 import JobSpec
from softgrip_vision.detector import DEFAULT_MIN_SCORE, Detector
from softgrip_vision.training import network as networks
from softgrip_vision.training.augment import Augmenter
from softgrip_vision.training.dataset import Photo, load_splits
from softgrip_vision.training.evaluate import evaluate
from softgrip_vision.training.fit import fit

DEFAULT_STEPS = 1000


def train(task: Task, rendered: Sequence[Photo] = ()) -> Model:
    """Train, score on the val split and publish. The same task resumes an interrupted run."""
    spec, splits = task.spec, load_splits(task.data)
    crop = CropStore(task.store, task.home).get(spec.crop)
    held_out = {photo.fingerprint for photo in splits["val"]}
    photos = [photo for photo in splits["train"] if photo.fingerprint not in held_out]
    if spec.base == "imagenet":
        origin, network, inherited = networks.BACKBONE, networks.from_imagenet(), []
    else:
        parent = task.store.load("vision", spec.base or crop.detector)
        origin, network, inherited = (
            parent.ref,
            networks.from_onnx(parent.files["detector.onnx"]),
            parent.seen,
        )
    unseen = [photo for photo in splits["val"] if photo.fingerprint not in inherited]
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
    }
    labels = [(p.fingerprint, p.truth.boxes_px.tolist(), p.truth.maturity.tolist()) for p in photos]
    checkpoint = (
        task.home / "checkpoints" / f"{spec.name}-{fingerprint(repr((config, labels)).encode())}.safetensors"
    )
    fit(
        network,
        Augmenter(photos, rendered),
        steps=steps,
        seed=seed,
        checkpoint=checkpoint,
        progress=task.progress,
    )
    exported = networks.to_onnx(network)
    metrics = evaluate(Detector(exported), unseen)
    model = task.store.publish(
        "vision",
        spec.name,
        {"detector.onnx": exported},
        seen=[*inherited, *(photo.fingerprint for photo in photos)],
        config=config,
        metrics=metrics,
        card=_card(task.data.resolve().name, spec, config, metrics),
    )
    checkpoint.unlink(missing_ok=True)
    return model


def _card(dataset: str, spec: JobSpec, config: dict[str, Any], metrics: dict[str, Any]) -> str:
    rows = "\n".join(
        f"| {name} | {ap50:.3f} | {metrics['labelled'][name]} | {metrics['called_ripe'][name]} |"
        for name, ap50 in metrics["ap50"].items()
    )
    return f"""# Detector `{spec.name}`

Finds {config["crop"]} fruit and its maturity class.

## Data and licence

{config["photos"]} photos of `{dataset}` and {config["rendered"]} rendered scenes, for {config["steps"]} \
steps, starting from `{config["started_from"]}`.
{spec.credit or "The licence of the photos was not stated."}
The backbone began as timm's ImageNet ResNet-18 (Apache-2.0).

## Scores

COCO evaluator, on {metrics["images"]} photos of the same set that were not trained on:
mAP50 {metrics["map50"]:.3f}, mAP50-95 {metrics["map50_95"]:.3f}.

| Class | AP50 | Labelled | Called ripe at score {DEFAULT_MIN_SCORE} |
|---|---|---|---|
{rows}

## Limits

The scores hold for this site, camera and light; check another with `softgrip vision evaluate`.
A class that is missing from the table was not scored. Fruit must span about 20 px or more.
"""
