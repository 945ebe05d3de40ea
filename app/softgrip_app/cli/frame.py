"""The options that describe a frame, shared by `pick` and `measure`."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from softgrip.crops import DEFAULT_CROP
from softgrip.formats.frames import load_frame

Crop = Annotated[str, typer.Option(help="One of `softgrip crops list`.")]
Detector = Annotated[str, typer.Option(help="A detector that you trained.")]
MinScore = Annotated[float | None, typer.Option(help="The lowest detection score to keep.")]


def _scale(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Scale")


def _options(
    image: Annotated[Path, typer.Argument(help="A colour photo.")],
    crop: Crop = DEFAULT_CROP,
    boxes: Annotated[Path | None, typer.Option(help="YOLO text from your own detector.")] = None,
    detector: Detector = "",
    min_score: MinScore = None,
    mm_per_px: Annotated[float | None, _scale("At the fruit's distance.")] = None,
    marker_mm: Annotated[float | None, _scale("The side of an ArUco marker level with the fruit.")] = None,
    camera: Annotated[Path | None, _scale("A ROS or OpenCV calibration file.")] = None,
    distance_mm: Annotated[float | None, _scale("To the fruit's centres. Needs --camera.")] = None,
    depth: Annotated[Path | None, _scale("A 16-bit PNG, float TIFF or .npy. Needs --camera.")] = None,
    depth_scale_mm: Annotated[float | None, _scale("Millimetres in one unit of --depth.")] = None,
) -> None: ...


def with_frame(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the frame's options in place of the command's first parameter."""
    shared, own = inspect.signature(_options).parameters, inspect.signature(command).parameters
    parameters = [*shared.values(), *list(own.values())[1:]]

    @functools.wraps(command)
    def run(**options: Any) -> None:
        command(load_frame(**{name: options.pop(name) for name in shared}), **options)

    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run
