"""From a YOLO folder to a published detector."""

import hashlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from softgrip.errors import InputError
from softgrip.store import Model, ModelStore, require_name
from softgrip_vision.detector import DEFAULT_MIN_SCORE, Detector
from softgrip_vision.training import network as networks
from softgrip_vision.training.augment import Augmenter
from softgrip_vision.training.dataset import Photo, load_splits
from softgrip_vision.training.evaluate import evaluate
from softgrip_vision.training.fit import fit


@dataclass(frozen=True)
class Recipe:
    name: str
    crop: str
    start_from: str | None  # a detector's name, or None for the ImageNet backbone
    steps: int
    seed: int = 0
    credit: str = ""  # the data's origin and licence, for the card


def train(
    dataset: Path,
    recipe: Recipe,
    store: ModelStore,
    checkpoints: Path,
    report: Callable[[int, float], None],
    rendered: Sequence[Photo] = (),
) -> Model:
    """Train, score on the val split and publish. The same call resumes an interrupted run."""
    require_name("model name", recipe.name)
    splits = load_splits(dataset)
    held_out = {photo.fingerprint for photo in splits["val"]}
    photos = [photo for photo in splits["train"] if photo.fingerprint not in held_out]
    for split, members in (("train", photos), ("val", splits["val"])):
        if not any(len(photo.truth) for photo in members):
            raise InputError(f"{dataset} needs labelled photos of its own in the {split} split")
    if recipe.start_from is None:
        origin, network = networks.BACKBONE, networks.from_imagenet()
    else:
        parent = store.load("vision", recipe.start_from)
        origin, network = parent.ref, networks.from_onnx(parent.files["detector.onnx"])
    config = {
        "crop": recipe.crop,
        "started_from": origin,
        "steps": recipe.steps,
        "seed": recipe.seed,
        "photos": len(photos),
        "rendered": len(rendered),
        "data": _digest(
            [(p.fingerprint, p.truth.boxes_px.tolist(), p.truth.maturity.tolist()) for p in photos]
        ),
    }
    checkpoint = checkpoints / f"{recipe.name}-{_digest(config)}.safetensors"
    crops = Augmenter(photos, rendered)
    fit(network, crops, steps=recipe.steps, seed=recipe.seed, checkpoint=checkpoint, report=report)
    exported = networks.to_onnx(network)
    metrics = evaluate(Detector(exported), splits["val"])
    model = store.publish(
        "vision",
        recipe.name,
        {"detector.onnx": exported},
        config=config,
        metrics=metrics,
        card=_card(dataset.resolve().name, recipe, config, metrics),
    )
    checkpoint.unlink()
    return model


def _digest(value: object) -> str:
    return hashlib.sha256(repr(value).encode()).hexdigest()[:12]


def _card(dataset: str, recipe: Recipe, config: dict[str, Any], metrics: dict[str, Any]) -> str:
    rows = "\n".join(
        f"| {name} | {ap50:.3f} | {metrics['labelled'][name]} | {metrics['called_ripe'][name]} |"
        for name, ap50 in metrics["ap50"].items()
    )
    return f"""# Detector `{recipe.name}`

Finds {recipe.crop} fruit and its maturity class.

## Data and licence

{config["photos"]} photos of `{dataset}` and {config["rendered"]} rendered scenes, for {recipe.steps} \
steps, starting from `{config["started_from"]}`.
{recipe.credit or "The licence of the photos was not stated."}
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
