"""From a folder of labelled photos to a detector that differs only in its second look. It needs no torch."""

from softgrip.errors import InputError
from softgrip.models.crops import CropStore
from softgrip.models.learning import Task
from softgrip.models.store import Model, build_model
from softgrip_vision.detecting.detector import Detector
from softgrip_vision.training.card import write_card
from softgrip_vision.training.dataset import load_splits, require_labels
from softgrip_vision.training.evaluate import evaluate
from softgrip_vision.training.soundness import taught_files


def teach(task: Task) -> Model:
    spec = task.spec
    crop = CropStore(task.store, task.home).get(spec.crop)
    parent = task.store.load("vision", spec.base or crop.detector)
    if (found := parent.manifest.config["crop"]) != crop.name:
        raise InputError(f"{parent.ref} finds {found}, not {crop.name}; train a detector first")
    splits = load_splits(task.data, crop.classes, spec.classes)
    photos = splits["train"]
    seen = set(parent.seen)
    unseen = [photo for photo in splits["val"] if photo.fingerprint not in seen]
    require_labels(task.data, train=photos, val=unseen)
    head_files = taught_files(Detector.of(parent.files).head_for(crop), photos, task.progress)
    if not head_files:
        raise InputError(f"{task.data} needs both ripe and damaged fruit in its train split")
    files = {**parent.files, **head_files}
    metrics = evaluate(Detector.of(files), unseen, crop)
    config = {
        "crop": crop.name,
        "started_from": parent.ref,
        "photos": len(photos),
        "classes": dict(sorted(spec.classes.items())),
    }
    story = (
        f"The network is that of `{parent.ref}`, whose card gives its data. Only the second look has learned "
        f"from {len(photos)} photos of {task.credit}"
    )
    return build_model(
        "vision",
        spec.name,
        files,
        seen=[*parent.seen, *(photo.fingerprint for photo in photos)],
        config=config,
        metrics=metrics,
        card=write_card(spec.name, story, config, metrics),
    )
