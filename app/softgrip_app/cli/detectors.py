"""`softgrip vision ...`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from softgrip.crops import DEFAULT_CROP
from softgrip.errors import InputError
from softgrip.formats.classes import MEANINGS, meaning_of
from softgrip.formats.tables.units import slug
from softgrip.v1.tuner_pb2 import JobSpec
from softgrip_app.cli.frame import Crop, Detector, vision_pipeline
from softgrip_app.cli.jobs import Remote, run_job
from softgrip_app.cli.output import Json, crop_store, model_store, show
from softgrip_app.reports import tables

app = typer.Typer(help="Train and score detectors.", no_args_is_help=True)

Dataset = Annotated[
    Path, typer.Argument(help="A folder of photos with YOLO, COCO, Pascal VOC or LabelMe labels.")
]
Classes = Annotated[
    list[str] | None,
    typer.Option(
        "--class",
        metavar="NAME=MEANING",
        help="What one of your class names means: immature, semi-mature, mature, damaged, stem or ignore.",
    ),
]


@app.command()
def train(
    dataset: Dataset,
    name: Annotated[str | None, typer.Option(help="Default: a new crop's own, or FOLDER-tuned.")] = None,
    crop: Crop = DEFAULT_CROP,
    classes: Classes = None,
    steps: Annotated[int, typer.Option(min=1, max=10**6, help="Of 16 samples each.")] = 400,
    start_from: Annotated[str, typer.Option(help="A detector, or imagenet. Default: the crop's.")] = "",
    rendered: Annotated[int, typer.Option(min=0, max=2000, help="Rendered scenes to mix in.")] = 0,
    credit: Annotated[str, typer.Option(help="The photos' origin and licence, for the card.")] = "",
    damage_only: Annotated[
        bool,
        typer.Option("--damage-only", help="Teach only which fruit is damaged, without torch."),
    ] = False,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
    tuner: Remote = None,
    as_json: Json = False,
) -> None:
    """Fine-tune a detector on your photos. Run the same command again to resume."""
    own = "" if tuner else crop_store().get(crop).detector.partition("@")[0]  # a tuner has its own crops
    is_new = own and not model_store().history("vision", own)
    name = name or (own if is_new else f"{slug(dataset.resolve().name)[:50]}-tuned")
    spec = JobSpec(
        kind="vision", name=name, crop=crop, steps=steps, base=start_from, rendered=rendered, credit=credit
    )
    spec.search.seed = seed
    spec.damage_only = damage_only
    spec.classes.update(_meanings(classes))
    result = run_job(spec, dataset, tuner)
    choice = f"--crop {crop}" if name == own else f"--detector {name}"
    show(result, as_json, *_scores(result), result["note"], f"Select it with {choice}.")


@app.command()
def evaluate(
    dataset: Dataset,
    crop: Crop = DEFAULT_CROP,
    detector: Detector = "",
    classes: Classes = None,
    split: Literal["val", "test", "train", "all"] = "val",
    as_json: Json = False,
) -> None:
    """Score a detector on labelled photos, by what a plan would pick and by mAP."""
    from softgrip_vision.training import evaluate as scoring
    from softgrip_vision.training.dataset import load_splits

    grown = crop_store().get(crop)
    model, network = vision_pipeline().detector(detector, grown)
    splits = load_splits(dataset, grown.classes, _meanings(classes))
    photos = [photo for name, members in splits.items() if split in (name, "all") for photo in members]
    if not any(len(photo.truth) for photo in photos):
        raise InputError(f"{dataset} has no labelled photos in its {split} split")
    result = {"model": model, "split": split, **scoring.evaluate(network, photos, grown)}
    show(result, as_json, *_scores(result))


def _meanings(options: list[str] | None) -> dict[str, str]:
    pairs = [option.rpartition("=") for option in options or ()]
    if not all(name for name, _, _ in pairs):
        raise InputError("--class takes NAME=MEANING, such as --class red=mature")
    return {name: MEANINGS[meaning_of(word)] for name, _, word in pairs}


def _scores(result: dict[str, Any]) -> tuple[str, tables.Section]:
    from softgrip_vision.training.card import headline

    keys = ("ap50", "labelled", "called_ripe")
    return headline(result), tables.section(
        "mAP50 {map50:.3f} on {images} photos".format(**result),
        [{"name": name, **{key: result[key][name] for key in keys}} for name in result["ap50"]],
        ("Class", "name", ""),
        ("AP50", "ap50", ".3f"),
        ("Labelled", "labelled", "d"),
        ("Called ripe", "called_ripe", "d"),
    )
