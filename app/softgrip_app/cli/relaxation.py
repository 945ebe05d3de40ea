"""`softgrip relaxation ...`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from softgrip.errors import InputError, require_between
from softgrip.names import require_name
from softgrip.v1.tuner_pb2 import ExportOptions, JobSpec
from softgrip_app import tables
from softgrip_app.cli.jobs import Remote, run_job
from softgrip_app.cli.output import Json, Report, crop_store, model_store, numbers, progress, show

app = typer.Typer(help="Stress relaxation: fit, forecast, compare and train.", no_args_is_help=True)

Unit = Annotated[str, typer.Option(help="For a file that does not say.", rich_help_panel="Reading")]
Tare = Annotated[
    bool | None,
    typer.Option(
        help="Subtract the first force. Default: if it starts out of contact.", rich_help_panel="Reading"
    ),
]
Folder = Annotated[Path, typer.Argument(help="Exports, with or without a manifest.csv.")]
Specimen = Annotated[str, typer.Option(help="The manifest's column to split by. Default: specimen or day.")]
Diameter = Annotated[float | None, typer.Option(help="The fruit's, to turn force into stress.")]
StressCrop = Annotated[str, typer.Option("--crop", help="Gives Poisson's ratio.")]

_NO_FORECAST = (
    "Stress is a formula of force and strain, the estimator's own inputs, so its error measures "
    "no forecast. For the force ahead, run: softgrip relaxation forecast"
)


@app.command()
def fit(
    export: Path,
    diameter_mm: Diameter = None,
    crop: StressCrop = "tomato",
    time_unit: Unit = "",
    force_unit: Unit = "",
    travel_unit: Unit = "",
    tare: Tare = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Maxwell and Caputo fits to the hold of each test in an export."""
    from softgrip_relaxation.lab.analysis import NO_HOLD, Relaxation
    from softgrip_relaxation.lab.exports import read_export

    recordings = read_export(export, _units(time_unit, force_unit, travel_unit), tare=tare)
    holds = [Relaxation.of(each, diameter_mm, _poisson_ratio(crop)) for each in recordings]
    if not any(holds):
        raise InputError(f"{export}: {NO_HOLD}")
    curves = [
        hold.summary() if hold else {"name": each.name, "reason": "no_hold", "detail": NO_HOLD}
        for each, hold in zip(recordings, holds, strict=True)
    ]
    if report:
        from softgrip_app.reports.relaxation import write_fits

        write_fits(report, [hold for hold in holds if hold])
    parts = [f"{c['name']}: {NO_HOLD}" if "reason" in c else tables.relaxation_fit(c) for c in curves]
    show({"curves": curves}, as_json, *parts)


@app.command()
def forecast(
    exports: list[Path],
    ahead_s: Annotated[str, typer.Option(help="Horizons from the last row, up to 60.")] = "1,3,8",
    floor_n: Annotated[
        float | None, typer.Option(help="Also give the time until the force is under this.")
    ] = None,
    model: str = "general",
    time_unit: Unit = "",
    force_unit: Unit = "",
    travel_unit: Unit = "",
    tare: Tare = None,
    as_json: Json = False,
) -> None:
    """The force ahead of each export's last row, with the width unchanged."""
    from softgrip_relaxation.forecast.forecaster import Forecaster
    from softgrip_relaxation.forecast.outlook import horizons
    from softgrip_relaxation.lab.exports import read_export

    stored, ahead = model_store().load("relaxation", model), horizons(numbers("--ahead-s", ahead_s))
    forecaster, units = Forecaster.from_store(stored), _units(time_unit, force_unit, travel_unit)
    forecasts: list[dict[str, Any]] = []
    rows: list[dict[str, Any]] = []
    for recording in (each for path in exports for each in read_export(path, units, tare=tare)):
        follower, now_s = forecaster.follow(recording.samples.tolist()), float(recording.time_s[-1])
        entry: dict[str, Any] = {"name": recording.name, "time_s": now_s, "unexplained_fall": follower.fell}
        points = [follower.outlook.at(now_s + s) for s in ahead] if follower.outlook else []
        entry |= {key: [point[i] for point in points] for i, key in enumerate(("low_n", "force_n", "high_n"))}
        if not follower.outlook:
            entry |= {"reason": "not_loaded", "detail": "nothing is being pressed at the last row"}
            rows.append(entry | {"force_n": None})
        elif floor_n is not None:
            entry["time_to_floor_s"] = follower.outlook.time_to(
                require_between("--floor-n", floor_n, 1e-6, 1e9), now_s
            )
        forecasts.append(entry)
        rows += [
            entry | {"ahead_s": s, "force_n": median, "interval": f"{low:#.4g} to {high:#.4g}"}
            for s, (low, median, high) in zip(ahead, points, strict=False)
        ]
    listing = tables.section(
        "",
        rows,
        ("Test", "name", ""),
        ("Ahead, s", "ahead_s", "g"),
        ("Force, N", "force_n", "#.4g"),
        ("90 % interval", "interval", "s"),
        ("To floor, s", "time_to_floor_s", ".1f"),
        ("No forecast, because", "detail", ""),
    )
    falls = [
        f"{each['name']}: the force fell further than relaxation explains."
        for each in forecasts
        if each["unexplained_fall"]
    ]
    show({"forecasts": forecasts, "ahead_s": ahead, "model": stored.ref}, as_json, listing, *falls)


@app.command()
def compare(
    folder: Folder,
    diameter_mm: Diameter = None,
    crop: StressCrop = "tomato",
    specimen: Specimen = "",
    epochs: Annotated[int, typer.Option(min=1, help="Of the LSTM estimator.")] = 850,
    time_unit: Unit = "",
    force_unit: Unit = "",
    travel_unit: Unit = "",
    tare: Tare = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """The published stress models, scored on specimens that they were not fitted to."""
    from softgrip_relaxation.lab import compare as study
    from softgrip_relaxation.lab.folder import read_folder

    trials, no_hold = read_folder(folder, _units(time_unit, force_unit, travel_unit), specimen, tare)
    with progress("Training the estimator") as step:
        comparison = study.compare(trials, diameter_mm, _poisson_ratio(crop), epochs, step)
    if report:
        from softgrip_app.reports.relaxation import write_comparison

        write_comparison(report, comparison, _NO_FORECAST)
    result = {**comparison.summary(), "without_hold": no_hold, "note": _NO_FORECAST}
    show(result, as_json, *tables.relaxation_comparison(result), *_left_out(no_hold), _NO_FORECAST)


@app.command()
def simulate(folder: Annotated[Path, typer.Argument(help="A new folder.")], as_json: Json = False) -> None:
    """Write exports for 70 tomatoes, simulated from the published parameters."""
    from softgrip_sim.tomatoes import write_study

    folder.mkdir(parents=True, exist_ok=True)
    if any(folder.iterdir()):
        raise InputError(f"{folder} is not empty")
    write_study(folder)
    show({"folder": str(folder)}, as_json, f"Wrote 70 simulated tomatoes to {folder}.")


@app.command()
def train(
    folder: Folder,
    name: Annotated[str, typer.Option(help="What to call the model.")],
    base: Annotated[str, typer.Option(help="The forecaster to start from.")] = "general",
    specimen: Specimen = "",
    steps: Annotated[int, typer.Option(min=1, max=10**6)] = 300,
    tuner: Remote = None,
    time_unit: Unit = "",
    force_unit: Unit = "",
    travel_unit: Unit = "",
    tare: Tare = None,
    as_json: Json = False,
) -> None:
    """Fine-tune the forecaster on your lab's exports."""
    options = ExportOptions(units=_units(time_unit, force_unit, travel_unit), specimen=specimen, tare=tare)
    metrics = run_job(
        JobSpec(kind="relaxation", name=name, base=base, steps=steps, exports=options), folder, tuner
    )
    listing = tables.section(
        f"On {metrics['held_out_curves']} curves of specimens that were left out",
        [{"when": when, **metrics[when]} for when in ("before", "after")],
        ("", "when", ""),
        ("MAPE, %", "mape_percent", ".2f"),
        ("In the interval, %", "coverage_percent", ".1f"),
        ("Half-width, %", "half_width_percent", ".1f"),
    )
    show(metrics, as_json, listing, *_left_out(metrics["without_hold"]), metrics["note"])


@app.command()
def pretrain(
    name: Annotated[str, typer.Option(help="What to call the model.")],
    curves: Annotated[int, typer.Option(min=10)] = 40_000,
    steps: Annotated[int, typer.Option(min=1)] = 10_000,
    as_json: Json = False,
) -> None:
    """Train a forecaster from nothing on simulated materials, as the shipped one was."""
    from softgrip_app.training.catalogue import simulated_curves
    from softgrip_relaxation.forecast import recipes

    with progress("Training") as step:
        model = recipes.pretrain(
            model_store(), require_name("model name", name), simulated_curves(curves), steps, step
        )
    show({"model": model.ref, **model.manifest.metrics}, as_json, f"Published {model.ref}.")


def _units(time: str, force: str, travel: str) -> dict[str, str]:
    return {"time": time, "force": force, "travel": travel}


def _poisson_ratio(crop: str) -> float:
    return crop_store().get(crop).poisson_ratio


def _left_out(names: list[str]) -> list[str]:
    return [f"Left out, for want of a hold: {', '.join(names)}"] if names else []
