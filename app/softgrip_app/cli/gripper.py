"""`softgrip gripper ...`: commissioning, with no gateway running."""

import asyncio
import contextlib
import math
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from google.protobuf.json_format import MessageToDict

from softgrip.errors import InputError
from softgrip.grippers import GripperError, Reading
from softgrip.settings import load_settings
from softgrip_app import tables
from softgrip_app.cli.output import Json, show
from softgrip_app.wiring import open_gripper
from softgrip_gateway.control.sensor import noise_of
from softgrip_gateway.drivers import parse_address
from softgrip_gateway.drivers.calibration import ForceTable

if TYPE_CHECKING:
    from softgrip_gateway.drivers.dh import PGE

app = typer.Typer(help="Check, home and calibrate a gripper.", no_args_is_help=True)

Url = Annotated[str, typer.Argument(help="PROFILE://HOST:PORT or PROFILE:///DEVICE.")]

_READINGS = 25
_SETTINGS = (20, 40, 60, 80, 100)
_REPEATS = 3


@app.command()
def check(url: Url, as_json: Json = False) -> None:
    """Read a gripper's state. Nothing is written to it."""

    async def look() -> dict[str, Any]:
        with contextlib.closing(open_gripper(url, load_settings().home)) as gripper:
            started_s = asyncio.get_running_loop().time()
            readings = [await gripper.read() for _ in range(_READINGS)]
            return {
                "profile": MessageToDict(gripper.profile, True, preserving_proto_field_name=True),
                "width_mm": readings[-1].width_mm,
                "busy": readings[-1].busy,
                "holding": readings[-1].stalled,
                "read_ms": 1000 * (asyncio.get_running_loop().time() - started_s) / _READINGS,
                **_sensor(readings),
            }

    result = asyncio.run(look())
    profile = result["profile"]
    lines = [
        "{name}: {floor_n:g} to {max_n:g} N ±{tolerance:.0%}, stroke {stroke_mm:g} mm.".format(**profile),
        "Width {width_mm:.1f} mm; a reading takes {read_ms:.1f} ms. Compare the width with a caliper.".format(
            **result
        ),
        *(
            f"Finger {n}: {', '.join(f'{f:+.1f}' for f in axes)} N"
            for n, axes in enumerate(result.get("forces_n", []), 1)
        ),
        *([f"Noise: {result['noise_n']:.2f} N"] if "noise_n" in result else []),
        *([] if profile["calibrated"] else ["It will not grip until `softgrip gripper calibrate` has run."]),
    ]
    show(result, as_json, *lines)


@app.command()
def home(url: Url, yes: Annotated[bool, typer.Option("--yes", help="The jaws are empty.")] = False) -> None:
    """Let a DH gripper find its stroke, as it must after power-up. The jaws sweep at full force."""

    async def sweep() -> None:
        with contextlib.closing(_percent_driven(url)) as gripper:
            if yes or typer.confirm("Are the jaws empty and clear?", abort=True, err=True):
                await gripper.home()

    asyncio.run(sweep())
    show({}, False, "Homed.")


@app.command()
def calibrate(
    url: Url,
    readings: Annotated[
        Path | None, typer.Argument(help="Columns setting_percent and force_n. Without it, you are asked.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Build a percent-driven gripper's table of newtons from load-cell readings."""

    async def gather() -> list[tuple[float, float]]:
        with contextlib.closing(_percent_driven(url)) as gripper:
            if readings is None:
                return await _ask(gripper)
        from softgrip_app.load_cell import read_readings

        return read_readings(readings)

    table = ForceTable.from_readings(asyncio.run(gather()))
    table.save(path := parse_address(url, load_settings().home).calibration_path)
    rows = [{"setting_percent": percent, "force_n": force_n} for percent, force_n in table.rows]
    listing = tables.section("", rows, ("Setting, %", "setting_percent", "d"), ("Force, N", "force_n", ".2f"))
    result = {"rows": rows, "tolerance": table.tolerance, "path": str(path)}
    show(result, as_json, listing, f"Tolerance ±{table.tolerance:.0%}. Saved as {path}")


def _sensor(readings: list[Reading]) -> dict[str, Any]:
    forces_n = [reading.forces_n for reading in readings]
    if any(math.isnan(force_n) for each in forces_n for finger in each for force_n in finger):
        raise GripperError("a fingertip sensor reports a fault")
    return {"forces_n": forces_n[-1], "noise_n": noise_of(forces_n)} if forces_n[0] else {}


def _percent_driven(url: str) -> "PGE":
    from softgrip_gateway.drivers.dh import PGE

    if not isinstance(gripper := open_gripper(url, load_settings().home), PGE):
        raise InputError(f"only the DH grippers are homed and calibrated; {url} is not one")
    return gripper


async def _ask(gripper: "PGE") -> list[tuple[float, float]]:
    await gripper.read()
    typer.confirm(
        "The jaws will close at up to full force. Is only the load cell between them?", abort=True, err=True
    )
    readings: list[tuple[float, float]] = []
    for percent in _SETTINGS * _REPEATS:
        await gripper.move_at(percent, 0)
        try:
            readings.append(
                (percent, typer.prompt(f"Steady reading at {percent} %, in N", type=float, err=True))
            )
        finally:
            await gripper.move_at(percent, gripper.profile.stroke_mm)
        await asyncio.sleep(0.1)
        while (await gripper.read()).busy:
            await asyncio.sleep(0.05)
    return readings
