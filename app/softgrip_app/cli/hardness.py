"""`softgrip hardness ...`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from softgrip.crops import DEFAULT_CROP
from softgrip.errors import InputError, require_between
from softgrip.outcomes import reason_name
from softgrip.v1.hardness_pb2 import Prediction
from softgrip.v1.tuner_pb2 import JobSpec, TableOptions
from softgrip_app import tables
from softgrip_app.cli.jobs import Remote, run_job
from softgrip_app.cli.output import Json, Report, console, model_store, names, show

app = typer.Typer(help="Rupture force, and the limit that follows from it.", no_args_is_help=True)

Table = Annotated[Path, typer.Argument(help="CSV or xlsx, one fruit a row.")]
Name = Annotated[str, typer.Option(help="What to call the model.")]
Features = Annotated[str, typer.Option(help="The columns to predict from.")]
Columns = Annotated[
    list[str] | None,
    typer.Option("--column", help="Name a column and its unit, as hardness_gf=Fmax.", metavar="NAME=HEADER"),
]
Group = Annotated[str, typer.Option(help="A column whose groups are never split across folds.")]
Skip = Annotated[bool, typer.Option("--skip-bad-rows", help="List bad rows and go on without them.")]
Risk = Annotated[float, typer.Option(help="How often the limit may exceed the true force.")]
Credit = Annotated[str, typer.Option(help="The table's origin, for the card.")]

_SIZES = "diameter_mm,thickness_mm"


@app.command()
def predict(
    table: Annotated[Path | None, typer.Argument(help="CSV or xlsx, one fruit a row.")] = None,
    model: str = DEFAULT_CROP,
    diameter_mm: float | None = None,
    thickness_mm: float | None = None,
    columns: Columns = None,
    as_json: Json = False,
) -> None:
    """Hardness and a limit for each fruit in a table, or for one fruit."""
    import numpy as np

    from softgrip_hardness.model import HardnessModel
    from softgrip_hardness.table import read_fruit

    stored = model_store().load("hardness", model)
    hardness = HardnessModel.from_store(stored)
    sizes = {"diameter_mm": diameter_mm, "thickness_mm": thickness_mm}
    given = {n: np.array([require_between(n, v, 0.01, 1e4)]) for n, v in sizes.items() if v is not None}
    if bool(table) == bool(given):
        raise InputError("give either a table, or --diameter-mm and --thickness-mm")
    if table:
        fruit = read_fruit(table, hardness.features, _mapping(columns))
        rows = [
            {"line": line, "reason": "bad_row", "detail": f"line {line}: {fruit.problems[line]}"}
            if line in fruit.problems
            else {"line": line, **_describe(prediction)}
            for line, prediction in zip(fruit.lines.tolist(), hardness.predict(fruit.columns), strict=True)
        ]
    else:
        rows = list(map(_describe, hardness.predict(given)))
    forces = ("Hardness, N", "hardness_n", ".2f"), ("Limit, N", "limit_n", ".2f")
    listing = tables.section("", rows, ("Line", "line", "d"), *forces, ("No limit, because", "detail", ""))
    show({"predictions": rows, "model": stored.ref}, as_json, listing)


@app.command()
def train(
    table: Table,
    name: Name,
    features: Features = _SIZES,
    columns: Columns = None,
    group: Group = "",
    risk: Risk = 0.01,
    skip_bad_rows: Skip = False,
    credit: Credit = "",
    tuner: Remote = None,
    as_json: Json = False,
) -> None:
    """Train a model on your own fruit."""
    options = table_options(features, columns, group, skip_bad_rows)
    _show_trained(
        run_job(JobSpec(kind="hardness", name=name, table=options, risk=risk, credit=credit), table, tuner),
        as_json,
    )


@app.command()
def calibrate(
    table: Table,
    name: Name,
    base: Annotated[str, typer.Option(help="The model to adjust.")] = DEFAULT_CROP,
    columns: Columns = None,
    risk: Risk = 0.01,
    skip_bad_rows: Skip = False,
    tuner: Remote = None,
    as_json: Json = False,
) -> None:
    """Adjust a model to a new cultivar, from about 20 fruit."""
    options = table_options("", columns, "", skip_bad_rows)
    _show_trained(
        run_job(JobSpec(kind="hardness", name=name, base=base, table=options, risk=risk), table, tuner),
        as_json,
    )


@app.command()
def compare(
    table: Table,
    features: Features = _SIZES,
    columns: Columns = None,
    group: Group = "",
    folds: Annotated[int, typer.Option(min=3, max=100)] = 10,
    skip_bad_rows: Skip = False,
    report: Report = Path("hardness-report.html"),
    as_json: Json = False,
) -> None:
    """The published models and plain baselines, under nested cross-validation."""
    from softgrip_app.reports.hardness import write_comparison
    from softgrip_hardness import compare as study
    from softgrip_hardness.tasks import read

    data = read(table, table_options(features, columns, group, skip_bad_rows))
    with console(stderr=True).status("Comparing") as status:
        comparison = study.compare(data, folds, starting=status.update)
    assert report is not None
    write_comparison(report, comparison)
    result = {**comparison.summary(), "skipped_rows": data.skipped_rows, "report": str(report)}
    show(result, as_json, *tables.hardness_comparison(result), *_skipped(result), f"Report: {report}")


def _mapping(columns: list[str] | None) -> dict[str, str]:
    pairs = [column.partition("=") for column in columns or []]
    if not all(name and header for name, _, header in pairs):
        raise InputError("--column takes NAME=HEADER, such as hardness_n=Fmax")
    return {name: header for name, _, header in pairs}


def table_options(features: str, columns: list[str] | None, group: str, skip: bool) -> TableOptions:
    return TableOptions(features=names(features), columns=_mapping(columns), group=group, skip_bad_rows=skip)


def _describe(prediction: Prediction) -> dict[str, Any]:
    if prediction.reason:
        return {"reason": reason_name(prediction.reason), "detail": prediction.detail}
    return {"hardness_n": prediction.hardness_n, "limit_n": prediction.limit_n}


def _show_trained(result: dict[str, Any], as_json: bool) -> None:
    from softgrip_hardness.card import limit_sentence

    candidates = tables.section(
        f"{result['rows']} rows, cross-validated",
        [{"name": kind, **scores} for kind, scores in result["candidates"].items()],
        ("Candidate", "name", ""),
        ("RMSE, N", "rmse_n", ".3f"),
        ("MAPE, %", "mape_percent", ".2f"),
    )
    limit = limit_sentence(result["bound"], result["bound_factor"], result["risk"])
    show(
        result,
        as_json,
        candidates,
        *_skipped(result),
        f"Kept: {result['kind']}. {result['why']}",
        limit,
        result["note"],
    )


def _skipped(result: dict[str, Any]) -> list[str]:
    return ["Left out line {line}: {problem}".format(**row) for row in result["skipped_rows"]]
