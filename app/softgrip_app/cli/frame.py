"""What the commands that look at a frame share: its options, and the pipeline."""

import functools
import inspect
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from softgrip.formats.frames import load_frame
from softgrip.settings import load_settings
from softgrip.v1.vision_pb2 import Frame
from softgrip_app.cli.output import model_store, numbers
from softgrip_app.cli.shared_options import Command, with_options

if TYPE_CHECKING:
    from softgrip_vision.pipeline import VisionPipeline

Crop = Annotated[str, typer.Option(help="One of `softgrip crops list`.")]
Detector = Annotated[str, typer.Option(help="A detector that you trained.")]
MinScore = Annotated[float | None, typer.Option(help="The lowest detection score to keep.")]


def _scale(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Scale")


def _options(
    image: Annotated[Path, typer.Argument(help="A colour photo.")],
    crop: Annotated[
        str, typer.Option(help="One of `softgrip crops list`. Default: the robot's, or blueberry.")
    ] = "",
    boxes: Annotated[Path | None, typer.Option(help="YOLO text from your own detector.")] = None,
    detector: Detector = "",
    min_score: MinScore = None,
    mm_per_px: Annotated[float | None, _scale("At the fruit's distance.")] = None,
    marker_mm: Annotated[float | None, _scale("The side of an ArUco marker level with the fruit.")] = None,
    camera: Annotated[Path | None, _scale("A ROS or OpenCV calibration file.")] = None,
    distance_mm: Annotated[float | None, _scale("To the fruit's centres. Needs --camera.")] = None,
    depth: Annotated[Path | None, _scale("A 16-bit PNG, float TIFF or .npy. Needs --camera.")] = None,
    depth_scale_mm: Annotated[float | None, _scale("Millimetres in one unit of --depth.")] = None,
    fingers_mm: Annotated[
        str | None,
        typer.Option(
            help="One finger, for grasps. Default: the gripper's, or 18,7,9.", metavar="WIDTH,THICKNESS,REACH"
        ),
    ] = None,
) -> None: ...


def _load(image: Path, fingers_mm: str | None, **options: Any) -> Frame:
    frame, fingers = load_frame(image, **options), fingers_mm and numbers("--fingers-mm", fingers_mm, 3)
    if fingers:
        frame.fingers.width_mm, frame.fingers.thickness_mm, frame.fingers.reach_mm = fingers
    return frame


def vision_pipeline() -> "VisionPipeline":
    from softgrip.models.onnx_session import Runtime
    from softgrip_vision.pipeline import VisionPipeline

    settings = load_settings()
    return VisionPipeline(
        model_store(), settings.home, Runtime(settings.onnx_providers, settings.onnx_threads)
    )


def with_frame(command: Command) -> Command:
    """Show Typer the frame's options in place of the command's first parameter, which gets the frame."""
    return with_options(command, inspect.signature(_options).parameters, _load)


def with_frame_loader(command: Command) -> Command:
    """The same for many photos: the first parameter gets `load_frame` with all but the image filled in."""
    shared = {name: each for name, each in inspect.signature(_options).parameters.items() if name != "image"}
    return with_options(command, shared, functools.partial(functools.partial, _load))
