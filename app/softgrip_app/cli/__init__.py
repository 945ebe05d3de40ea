"""The `softgrip` command. Exit 0: it ran. Exit 2: bad input. Exit 1: anything else."""

import io
import logging
import os
import sys

import typer

from softgrip.errors import InputError, SoftgripError, UnavailableError
from softgrip_app.cli import (
    at_the_robot,
    crops,
    detectors,
    fleet,
    gripper,
    hardness,
    jobs,
    models,
    picking,
    relaxation,
    robots,
    ros,
    serving,
    track,
    tune,
    vision,
)

_EXTRAS = {
    **dict.fromkeys(("torch", "onnx", "onnxscript", "huggingface_hub"), "train"),
    "mujoco": "mujoco",
}

app = typer.Typer(
    help="Pick soft fruit without crushing or dropping it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for commands in (
    picking.app,
    vision.app,
    track.app,
    ros.app,
    serving.app,
    at_the_robot.app,
    jobs.top,
    robots.top,
):
    app.add_typer(commands)
app.add_typer(detectors.app, name="vision")
app.add_typer(vision.colours, name="colour")
app.add_typer(tune.app, name="tune")
app.add_typer(jobs.app, name="jobs")
app.add_typer(models.app, name="models")
app.add_typer(crops.app, name="crops")
app.add_typer(gripper.app, name="gripper")
app.add_typer(robots.app, name="robots")
app.add_typer(fleet.app, name="fleet")
app.add_typer(hardness.app, name="hardness")
app.add_typer(relaxation.app, name="relaxation")


def main(arguments: list[str] | None = None) -> None:
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):  # an ASCII locale cannot print R² or a sample's name
            stream.reconfigure(errors="backslashreplace")
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    try:
        app(arguments, prog_name="softgrip")
    except (InputError, UnavailableError) as error:  # a wrong address is bad input too
        _fail(str(error), 2)
    except SoftgripError as error:
        _fail(str(error), 1)
    except ModuleNotFoundError as error:
        on_board = any(word.startswith("--fleet") for word in arguments or sys.argv)
        extra = _EXTRAS.get(error.name or "", "robot" if on_board else "server")
        _fail(f"this command needs {error.name}: install softgrip with its '{extra}' extra", 2)
    except OSError as error:
        if error.filename is None:
            raise
        _fail(f"{os.fsdecode(error.filename)}: {error.strerror}", 2)


def _fail(message: str, code: int) -> None:
    print(f"softgrip: {message}", file=sys.stderr)
    sys.exit(code)
