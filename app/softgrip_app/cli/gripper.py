"""`softgrip gripper ...`: commissioning, with no gateway running."""

import asyncio
import contextlib
import json
import math
import os
from pathlib import Path
from typing import Annotated, Any

import typer

from softgrip.errors import InputError, require_between
from softgrip.grippers import Gripper, GripperError, Homes, NotHomedError, abilities
from softgrip.settings import load_settings
from softgrip_app.cli.output import Json, note, show
from softgrip_app.cli.reading import Columns, Sheet, Unit, mapping
from softgrip_app.reports import tables
from softgrip_app.reports.described import describe_message
from softgrip_app.robot.grippers import open_gripper
from softgrip_gateway.control.sensor import noise_of
from softgrip_gateway.drivers import commission, commissioning, parse_address
from softgrip_gateway.drivers import linkage as linkages
from softgrip_gateway.drivers.calibration import SYMBOLS, Calibrations, ForceTable
from softgrip_gateway.drivers.dynamixel import Dynamixel
from softgrip_gateway.drivers.exclusive import exclusive_driver
from softgrip_gateway.drivers.feetech import Feetech
from softgrip_gateway.drivers.servo import Servo
from softgrip_gateway.drivers.trial import GripperTrial
from softgrip_gateway.reading import read

app = typer.Typer(help="Commission a gripper, and judge recorded pulls.", no_args_is_help=True)

Url = Annotated[str, typer.Argument(help="PROFILE://HOST:PORT or PROFILE:///DEVICE.")]

_READINGS = 25
_SERVOS: dict[str, type[Servo]] = {"dynamixel": Dynamixel, "feetech": Feetech}


@app.command()
def check(url: Url, as_json: Json = False) -> None:
    """Read a gripper's state. Nothing is written to it."""

    async def look() -> dict[str, Any]:
        with contextlib.closing(open_gripper(url, load_settings().home)) as gripper:
            try:
                state = await _state(gripper)
            except NotHomedError as error:
                state = {"homed": False, "detail": str(error)}
            return {"profile": describe_message(gripper.profile), **state}

    result = asyncio.run(look())
    profile = result["profile"]
    width = "Width {width_mm:.1f} mm; a reading takes {read_ms:.1f} ms. Compare the width with a caliper."
    lines = [
        "{name}: {floor_n:g} to {max_n:g} N ±{tolerance:.0%}, stroke {stroke_mm:g} mm.".format(**profile),
        width.format(**result) if result["homed"] else f"It answers, but {result['detail']}.",
        *(
            f"Finger {n}: {', '.join(f'{f:+.1f}' for f in axes)} N"
            for n, axes in enumerate(result.get("forces_n", []), 1)
        ),
        *([f"Noise: {result['noise_n']:.2f} N"] if "noise_n" in result else []),
        *([f"It senses: {', '.join(result['senses'])}."] if result["homed"] else []),
        *([f"The pads give {profile['pads_mm_n']:.2f} mm/N."] if profile["pads_mm_n"] else []),
        *([] if profile["calibrated"] else ["It will not grip until `softgrip gripper calibrate` has run."]),
    ]
    show(result, as_json, *lines)


@app.command()
def home(url: Url, yes: Annotated[bool, typer.Option("--yes", help="The jaws are empty.")] = False) -> None:
    """Make a gripper ready. A DH sweeps its jaws at full force; a servo goes limp."""

    async def sweep() -> None:
        with exclusive_driver(url, load_settings().home, bare=True) as driver:
            if not isinstance(driver, Homes):
                raise InputError(f"{driver.profile.name} needs no homing")
            if yes or typer.confirm("Are the jaws empty and clear?", abort=True, err=True):
                await driver.home()

    asyncio.run(sweep())
    show({}, False, "Homed.")


@app.command()
def linkage(url: Url, as_json: Json = False) -> None:
    """Measure how a servo's turning opens its fingers. They go limp, and you move them by hand."""
    address = parse_address(url, load_settings().home)
    if address.profile not in _SERVOS or address.lent:
        raise InputError(f"a linkage is measured on a servo's own port: {' or '.join(_SERVOS)}:///dev/DEVICE")
    path = linkages.path_of(address)

    async def measure() -> str:
        servo = _SERVOS[address.profile].at(address)
        with contextlib.closing(servo.bus):
            limit = await servo.usual_limit()
            Calibrations([path]).require_writable()
            over = f", and {path} will be replaced" if path.exists() else ""
            typer.confirm(f"The fingers will go limp{over}. Are they empty?", abort=True, err=True)
            await servo.go_limp()
            note("Set the gap where a fruit will sit: shut, as wide as you want it to open, and between.")
            points = []
            while typed := typer.prompt("Gap in mm (Enter when done)", "", show_default=False, err=True):
                try:
                    points.append(((await servo.feedback()).position, float(typed.replace(",", "."))))
                except ValueError:
                    note(f"{typed!r} is not a number.")
            return linkages.linkage_text(servo.limit_name, limit, await servo.offset(), points)

    text = asyncio.run(measure())
    stroke_mm = linkages.Linkage.parse(text, "the measurements").stroke_mm
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
    show({"stroke_mm": stroke_mm, "path": str(path)}, as_json, f"Stroke {stroke_mm:g} mm. Saved as {path}")


@app.command("test")
def try_out(
    url: Url,
    gauge_mm: Annotated[float | None, typer.Option(help="Also grip a rigid object of this width.")] = None,
    report: Annotated[Path, typer.Option(dir_okay=False, help="The file to send back.")] = Path(
        "gripper-report.json"
    ),
    as_json: Json = False,
) -> None:
    """Try what softgrip assumes of a gripper, at its weakest setting, and write a report to send back."""

    async def attempt() -> dict[str, Any]:
        with exclusive_driver(url, load_settings().home, bare=True) as driver:
            if gauge_mm is not None:
                require_between("--gauge-mm", gauge_mm, 1, driver.profile.stroke_mm)
            if not os.access(report.parent, os.W_OK):
                raise InputError(f"cannot write {report}")
            typer.confirm("The fingers will move. Are they empty and clear?", abort=True, err=True)
            trial = GripperTrial(driver)
            await trial.with_empty_fingers()
            if gauge_mm and trial.passed and typer.confirm("Is the gauge between the fingers?", err=True):
                await trial.on_a_gauge(gauge_mm)
            return {"passed": trial.passed, "checks": trial.checks, **await trial.evidence()}

    result = asyncio.run(attempt())
    report.write_text(json.dumps(result, indent=1))
    rows = [check | {"passed": "yes" if check["passed"] else "NO"} for check in result["checks"]]
    listing = tables.section("", rows, ("It", "check", ""), ("Passed", "passed", ""), ("Found", "found", ""))
    summary = {"passed": result["passed"], "checks": result["checks"], "report": str(report)}
    show(summary, as_json, listing, f"Please send {report} to softgrip's maintainers, passed or not.")
    if not result["passed"]:
        raise typer.Exit(1)


@app.command()
def calibrate(
    url: Url,
    readings: Annotated[
        Path | None,
        typer.Argument(help="Columns setting_percent (or setting_n) and force_n. Without it, you are asked."),
    ] = None,
    columns: Columns = None,
    sheet: Sheet = "",
    as_json: Json = False,
) -> None:
    """Build a gripper's table of true newtons from load-cell readings."""
    home = load_settings().home
    stored = Calibrations(parse_address(url, home).calibration_paths)

    async def gather() -> tuple[ForceTable, Path]:
        with exclusive_driver(url, home, bare=True) as driver:
            stored.require_writable()
            if readings and commissioning.force_unproven(driver):
                raise InputError("a file cannot show that this gripper's force is limited; give none")
            table = (
                _from_file(readings, driver, mapping(columns), sheet)
                if readings
                else await _from_prompts(driver)
            )
            table.build = commissioning.build_of(driver)
            return table, stored.save(table)

    table, path = asyncio.run(gather())
    key = f"setting_{table.unit}"
    symbol = SYMBOLS[table.unit]
    rows = [{key: setting, "force_n": force_n} for setting, force_n in table.rows]
    listing = tables.section("", rows, (f"Setting, {symbol}", key, "g"), ("Force, N", "force_n", ".2f"))
    result = {"rows": rows, "tolerance": table.tolerance, "path": str(path)}
    show(result, as_json, listing, f"Tolerance ±{table.tolerance:.0%}. Saved as {path}")


@app.command()
def pads(
    url: Url,
    gauge_mm: Annotated[float, typer.Option(help="The width of a rigid ball about the size of your fruit.")],
    yes: Annotated[bool, typer.Option("--yes", help="Only the gauge is between the fingers.")] = False,
    as_json: Json = False,
) -> None:
    """Measure how far the pads give, and how far the reported width is off, on a rigid gauge."""
    home = load_settings().home
    stored = Calibrations((address := parse_address(url, home)).calibration_paths)

    async def squeeze() -> dict[str, Any]:
        with exclusive_driver(url, home, bare=True) as driver:
            gripper = commission(driver, address, with_pads=False)
            require_between("--gauge-mm", gauge_mm, 1, gripper.profile.stroke_mm)
            stored.require_writable()
            if not yes:
                typer.confirm("Is only the gauge between the fingers?", abort=True, err=True)
            measured = await commissioning.measure_pads(gripper, gauge_mm)
            return {**measured.model_dump(exclude={"format_version"}), "path": str(stored.save(measured))}

    result = asyncio.run(squeeze())
    text = "The pads give {pads_mm_n:.2f} mm/N; their gap is the width {offset_mm:+.1f} mm. Saved as {path}"
    if result["stall"]:
        text = "At {stall[floor_n]:g} N a stall may reach {stall[highest_n]:.1f} N. " + text
    show(result, as_json, text.format(**result))


@app.command()
def pulls(
    traces: Annotated[list[Path], typer.Argument(help="One pull each: time, and one to three forces.")],
    time_unit: Unit = "",
    force_unit: Unit = "",
    columns: Columns = None,
    sheet: Sheet = "",
    as_json: Json = False,
) -> None:
    """Say whether each recorded pull broke the stem, and give the crop's detachment force."""
    from softgrip_app.lab.pulls import PullLayout, judge_pulls
    from softgrip_app.reports.lab_tables import notes

    result = judge_pulls(traces, PullLayout(time_unit, force_unit, mapping(columns), sheet))
    headers = ("Trace", "trace", ""), ("Event", "event", ""), ("Peak, N", "peak_n", ".2f")
    summary = (
        "{detached} of {count} detached, at a median of {median_n:.2f} N. For the crop's file:\n"
        'detachment_n = {{ value = {detachment_n:.2f}, basis = "measured", '
        'note = "The 90th percentile of {detached} pulls." }}'
        if result["detached"]
        else "No stem broke, so there is no detachment force to give."
    )
    show(
        result,
        as_json,
        tables.section("", result["pulls"], *headers),
        *notes(result["pulls"], "trace"),
        summary.format(count=len(traces), **result),
    )


async def _state(gripper: Gripper) -> dict[str, Any]:
    await read(gripper)  # the first also connects
    started_s = asyncio.get_running_loop().time()
    readings = [await read(gripper) for _ in range(_READINGS)]
    forces_n = [reading.forces_n for reading in readings]
    if any(math.isnan(force_n) for each in forces_n for finger in each for force_n in finger):
        raise GripperError("a fingertip sensor reports a fault")
    return {
        "homed": True,
        "senses": [str(ability.name).lower() for ability in abilities(gripper.profile, readings[-1])],
        "width_mm": readings[-1].width_mm,
        "busy": readings[-1].busy,
        "holding": readings[-1].stalled,
        "read_ms": 1000 * (asyncio.get_running_loop().time() - started_s) / _READINGS,
        **({"forces_n": forces_n[-1], "noise_n": noise_of(forces_n)} if forces_n[0] else {}),
    }


def _from_file(path: Path, driver: Gripper, columns: dict[str, str], sheet: str) -> ForceTable:
    from softgrip_app.lab.load_cell import read_readings

    unit = commissioning.setting_unit(driver)
    table = ForceTable.from_readings(*read_readings(path, unit, columns, sheet))
    if table.unit != unit:
        raise InputError(
            f"{path}: {driver.profile.name} is set in {SYMBOLS[unit]}; give a column setting_{unit}"
        )
    return table


async def _from_prompts(driver: Gripper) -> ForceTable:
    unit = commissioning.setting_unit(driver)

    def ask(setting: float) -> float:
        return float(
            typer.prompt(f"Steady reading at {setting:g} {SYMBOLS[unit]}, in N", type=float, err=True)
        )

    await driver.read()
    question = "The jaws will close at up to full force. Is only the load cell between them?"
    typer.confirm(question, abort=True, err=True)
    return ForceTable.from_readings(await commissioning.measure_forces(driver, ask), unit)
