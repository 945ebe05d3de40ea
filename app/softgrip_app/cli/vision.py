"""`softgrip measure`, `detect` and `colour ...`."""

import contextlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from softgrip.crops import DEFAULT_CROP
from softgrip.errors import InputError
from softgrip.formats.frames import load_frame
from softgrip.v1.vision_pb2 import Frame
from softgrip_app import tables
from softgrip_app.cli.frame import Crop, Detector, MinScore, vision_pipeline, with_frame_loader
from softgrip_app.cli.output import Json, progress, show
from softgrip_app.cli.reading import Columns, Out, Samples, Sheet, mapping
from softgrip_app.harvest import describe_fruit

app = typer.Typer()
colours = typer.Typer(help="Measure colour.", no_args_is_help=True)


@app.command()
@with_frame_loader
def measure(
    load: partial[Frame],
    images: Annotated[list[Path], typer.Argument(help="Colour photos.")],
    annotate: Annotated[
        Path | None, typer.Option(help="Save the outlines: a picture, or for many a folder.")
    ] = None,
    out: Out = None,
    samples: Samples = None,
    as_json: Json = False,
) -> None:
    """Find each fruit in each photo, with its ripeness, colour and size."""
    from softgrip_app import batches, trays
    from softgrip_vision.annotate import save_annotated

    many, pipeline = len(images) > 1, vision_pipeline()
    if many and (load.keywords["boxes"] or load.keywords["depth"]):
        raise InputError("--boxes and --depth belong to one photo; measure such photos one at a time")
    if len({image.stem.lower() for image in images}) < len(images):
        raise InputError("two photos have the same name, so their samples could not be told apart")
    batches.check_out(out, [*images, samples])
    rows, parts = [], []
    with progress("Measuring") as report:
        for number, image in enumerate(images, start=1):
            with _naming(image):
                seen = pipeline.measure(frame := load(image))
            fruits = trays.in_reading_order(seen.fruits) if many or out or samples else list(seen.fruits)
            if annotate and many:
                annotate.mkdir(parents=True, exist_ok=True)
            if annotate:
                save_annotated(annotate / f"{image.stem}-seen.jpg" if many else annotate, frame, fruits)
            rows += (described := trays.describe_samples(image, fruits))
            parts += _listing(str(image) if many else "", described)
            report(number / len(images))
    summary, more = (
        batches.write_batch(out, trays.table_rows(rows), samples, trays.SIZES) if rows else ({}, [])
    )
    show({"fruits": rows, "model": seen.model or None, **summary}, as_json, *parts, *more)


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
    pipeline, found = vision_pipeline(), []
    results: list[dict[str, Any]] = []
    for image in images:
        with _naming(image):
            seen = pipeline.measure(load_frame(image, crop=crop, detector=detector, min_score=min_score))
        for fruit in seen.fruits:
            fruit.ClearField("reason")  # no scale was asked for
        found.append(seen.fruits)
        results.append({"image": str(image), "fruits": list(map(describe_fruit, seen.fruits))})
    sections = [part for each in results for part in _listing(each["image"], each["fruits"])]
    if labels:
        drafts.write_drafts(labels, images, found, coco=labels_format == "coco")
        sections.append(f"The photos and their labels are in {labels}.")
    show({"images": results, "model": seen.model}, as_json, *sections)


@colours.command()
def change(
    reference: Annotated[str, typer.Argument(help="A picture, or L,a,b.")],
    samples: Annotated[list[str], typer.Argument(help="Pictures, or L,a,b.")],
    crop: Annotated[str | None, typer.Option(help="Find fruit, instead of pieces on a plain ground.")] = None,
    white: Annotated[Literal["d65-2", "d65-10"], typer.Option(help="Illuminant and observer.")] = "d65-2",
    settings: Annotated[Path | None, typer.Option(help="A table to join on its `sample` column.")] = None,
    out: Annotated[Path | None, typer.Option(help="Write the table as CSV.")] = None,
    columns: Columns = None,
    sheet: Sheet = "",
    as_json: Json = False,
) -> None:
    """The colour difference ΔE94 of each sample from a reference."""
    from softgrip.formats.tables.grid import write_csv
    from softgrip_vision import change as colour_change

    if (columns or sheet) and not settings:
        raise InputError("--column and --sheet are for the table of --settings")
    colorimeter = colour_change.Colorimeter(vision_pipeline(), crop, white)
    origin, rows = colorimeter.compare(reference, samples)
    if settings:
        rows = colour_change.join(rows, settings, mapping(columns), sheet)
    if out:
        write_csv(out, [list(rows[0]), *(list(row.values()) for row in rows)])
    headers = [(name, name, ".2f" if isinstance(value, float) else "") for name, value in rows[0].items()]
    title = "Against L* {:.2f}, a* {:.2f}, b* {:.2f}".format(*origin)
    show(
        {"reference_lab": origin, "white": white, "samples": rows},
        as_json,
        tables.section(title, rows, *headers),
    )


@contextlib.contextmanager
def _naming(image: Path) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(str(error) if str(image) in str(error) else f"{image}: {error}") from error


def _listing(title: str, rows: list[dict[str, Any]]) -> list[tables.Section | str]:
    if not rows:
        return [f"No fruit was found{title and ' in '}{title}."]
    unsized = sorted({f"Not sized: {row['detail']}." for row in rows if row.get("reason") == "unknown_scale"})
    doubts = [
        f"Check fruit {n}: {row['warning']}." for n, row in enumerate(rows, start=1) if "warning" in row
    ]
    crowded = [
        f"Fruit {n} is crowded: {row['detail']}."
        for n, row in enumerate(rows, start=1)
        if row.get("reason") == "crowded"
    ]
    return [tables.fruits(title, rows), *unsized, *crowded, *doubts]
