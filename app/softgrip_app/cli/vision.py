"""`softgrip measure`, `detect`, `vision ...` and `colour ...`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from softgrip.crops import DEFAULT_CROP
from softgrip.errors import InputError
from softgrip.formats.classes import MEANINGS, meaning_of
from softgrip.formats.frames import load_frame
from softgrip.formats.tables.units import slug
from softgrip.settings import load_settings
from softgrip.v1.tuner_pb2 import JobSpec
from softgrip.v1.vision_pb2 import Frame
from softgrip_app import tables
from softgrip_app.cli.frame import Crop, Detector, MinScore, with_frame
from softgrip_app.cli.jobs import Remote, run_job
from softgrip_app.cli.output import Json, crop_store, model_store, show
from softgrip_app.harvest import describe_fruit

if TYPE_CHECKING:
    from softgrip_vision.pipeline import VisionPipeline

app = typer.Typer()
detectors = typer.Typer(help="Train and score detectors.", no_args_is_help=True)
colours = typer.Typer(help="Measure colour.", no_args_is_help=True)

Dataset = Annotated[Path, typer.Argument(help="A folder of photos with YOLO or COCO labels.")]
Classes = Annotated[
    list[str] | None,
    typer.Option(
        "--class",
        metavar="NAME=MEANING",
        help="What one of your class names means: immature, semi-mature, mature, stem or ignore.",
    ),
]


@app.command()
@with_frame
def measure(
    frame: Frame,
    annotate: Annotated[Path | None, typer.Option(help="Save the picture with the outlines.")] = None,
    as_json: Json = False,
) -> None:
    """Find each fruit in a frame, with its ripeness, colour and size."""
    seen = _pipeline().measure(frame)
    if annotate:
        from softgrip_vision.annotate import save_annotated

        save_annotated(annotate, frame, seen.fruits)
    rows = [describe_fruit(fruit) for fruit in seen.fruits]
    show({"fruits": rows, "model": seen.model or None}, as_json, *_listing("", rows))


@app.command()
def detect(
    images: list[Path],
    crop: Crop = DEFAULT_CROP,
    detector: Detector = "",
    min_score: MinScore = None,
    labels: Annotated[
        Path | None, typer.Option(help="Write a data set to correct, in this new folder.")
    ] = None,
    labels_format: Literal["yolo", "coco"] = "yolo",
    as_json: Json = False,
) -> None:
    """Find the fruit in many photos, without sizes."""
    from softgrip_vision import drafts

    if labels:
        drafts.require_room(labels, images)
    pipeline, found = _pipeline(), []
    results: list[dict[str, Any]] = []
    for image in images:
        try:
            seen = pipeline.measure(load_frame(image, crop=crop, detector=detector, min_score=min_score))
        except InputError as error:
            raise InputError(f"{image}: {error}") from error
        for fruit in seen.fruits:
            fruit.ClearField("reason")  # no scale was asked for
        found.append(seen.fruits)
        results.append({"image": str(image), "fruits": list(map(describe_fruit, seen.fruits))})
    sections = [part for each in results for part in _listing(each["image"], each["fruits"])]
    if labels:
        drafts.write_drafts(labels, images, found, coco=labels_format == "coco")
        sections.append(f"The photos and their labels are in {labels}.")
    show({"images": results, "model": seen.model}, as_json, *sections)


@detectors.command()
def train(
    dataset: Dataset,
    name: Annotated[str | None, typer.Option(help="Default: a new crop's own, or FOLDER-tuned.")] = None,
    crop: Crop = DEFAULT_CROP,
    classes: Classes = None,
    steps: Annotated[int, typer.Option(min=1, max=10**6, help="Of 16 samples each.")] = 600,
    start_from: Annotated[str, typer.Option(help="A detector, or imagenet. Default: the crop's.")] = "",
    rendered: Annotated[int, typer.Option(min=0, max=2000, help="Rendered scenes to mix in.")] = 0,
    credit: Annotated[str, typer.Option(help="The photos' origin and licence, for the card.")] = "",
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
    spec.classes.update(_meanings(classes))
    result = run_job(spec, dataset, tuner)
    choice = f"--crop {crop}" if name == own else f"--detector {name}"
    show(result, as_json, *_scores(result), result["note"], f"Select it with {choice}.")


@detectors.command()
def evaluate(
    dataset: Dataset,
    crop: Crop = DEFAULT_CROP,
    detector: Detector = "",
    classes: Classes = None,
    split: Literal["val", "test", "train", "all"] = "val",
    as_json: Json = False,
) -> None:
    """Score a detector on labelled photos, by the ripe fruit that it finds and by mAP."""
    from softgrip_vision.training import evaluate as scoring
    from softgrip_vision.training.dataset import load_splits

    grown = crop_store().get(crop)
    model, network = _pipeline().detector(detector, grown)
    splits = load_splits(dataset, grown.classes, _meanings(classes))
    photos = [photo for name, members in splits.items() if split in (name, "all") for photo in members]
    if not any(len(photo.truth) for photo in photos):
        raise InputError(f"{dataset} has no labelled photos in its {split} split")
    result = {"model": model, "split": split, **scoring.evaluate(network, photos, grown.scored_from_px)}
    show(result, as_json, *_scores(result))


@colours.command()
def change(
    reference: Annotated[str, typer.Argument(help="A picture, or L,a,b.")],
    samples: Annotated[list[str], typer.Argument(help="Pictures, or L,a,b.")],
    crop: Annotated[str | None, typer.Option(help="Find fruit, instead of pieces on a plain ground.")] = None,
    white: Annotated[Literal["d65-2", "d65-10"], typer.Option(help="Illuminant and observer.")] = "d65-2",
    settings: Annotated[Path | None, typer.Option(help="A table to join on its `sample` column.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the table as CSV.")] = None,
    as_json: Json = False,
) -> None:
    """The colour difference ΔE94 of each sample from a reference."""
    from softgrip.formats.tables.grid import write_csv
    from softgrip_vision import change as colour_change

    colorimeter = colour_change.Colorimeter(_pipeline(), crop, white)
    origin, rows = colorimeter.compare(reference, samples)
    if settings:
        rows = colour_change.join(rows, settings)
    if out:
        write_csv(out, [list(rows[0]), *(list(row.values()) for row in rows)])
    columns = [(name, name, ".2f" if isinstance(value, float) else "") for name, value in rows[0].items()]
    title = "Against L* {:.2f}, a* {:.2f}, b* {:.2f}".format(*origin)
    show(
        {"reference_lab": origin, "white": white, "samples": rows},
        as_json,
        tables.section(title, rows, *columns),
    )


def _pipeline() -> "VisionPipeline":
    from softgrip.models.onnx_session import Runtime
    from softgrip_vision.pipeline import VisionPipeline

    settings = load_settings()
    return VisionPipeline(
        model_store(), settings.home, Runtime(settings.onnx_providers, settings.onnx_threads)
    )


def _listing(title: str, rows: list[dict[str, Any]]) -> list[tables.Section | str]:
    if not rows:
        return [f"No fruit was found{title and ' in '}{title}."]
    unsized = sorted({f"Not sized: {row['detail']}." for row in rows if "detail" in row})
    doubts = [
        f"Check fruit {n}: {row['warning']}." for n, row in enumerate(rows, start=1) if "warning" in row
    ]
    return [tables.fruits(title, rows), *unsized, *doubts]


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
