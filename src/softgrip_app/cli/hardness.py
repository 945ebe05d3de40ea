"""`softgrip hardness ...`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from softgrip.crops import DEFAULT_CROP
from softgrip.errors import InputError, require_between
from softgrip.outcomes import reason_name
from softgrip.store import require_name
from softgrip.v1.hardness_pb2 import Prediction
from softgrip_app import tables
from softgrip_app.cli.output import Json, Report, console, model_store, show

if TYPE_CHECKING:
    from softgrip_hardness.train import Trained
    from softgrip_hardness.validation import Dataset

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
    as_json: Json = False,
) -> None:
    """Train a model on your own fruit."""
    from softgrip_hardness import train as training

    require_name("model name", name)
    data = _read(table, features.split(","), columns, group, skip_bad_rows)
    _publish(name, training.train(data, risk), credit or f"`{data.source}`.", as_json)


@app.command()
def calibrate(
    table: Table,
    name: Name,
    base: Annotated[str, typer.Option(help="The model to adjust.")] = DEFAULT_CROP,
    columns: Columns = None,
    risk: Risk = 0.01,
    skip_bad_rows: Skip = False,
    as_json: Json = False,
) -> None:
    """Adjust a model to a new cultivar, from about 20 fruit."""
    from softgrip_hardness import train as training
    from softgrip_hardness.model import HardnessModel

    stored = model_store().load("hardness", base)
    model = HardnessModel.from_store(stored)
    data = _read(table, model.features, columns, "", skip_bad_rows)
    _publish(
        name, training.calibrate(model, data, risk), f"`{data.source}`, adjusting `{stored.ref}`.", as_json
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

    data = _read(table, features.split(","), columns, group, skip_bad_rows)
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


def _read(table: Path, features: list[str], columns: list[str] | None, group: str, skip: bool) -> "Dataset":
    from softgrip_hardness.table import TARGET, canonical, read_fruit
    from softgrip_hardness.validation import Dataset

    wanted = [*map(canonical, features), TARGET]
    return Dataset.from_table(read_fruit(table, wanted, _mapping(columns), group), skip_bad_rows=skip)


def _describe(prediction: Prediction) -> dict[str, Any]:
    if prediction.reason:
        return {"reason": reason_name(prediction.reason), "detail": prediction.detail}
    return {"hardness_n": prediction.hardness_n, "limit_n": prediction.limit_n}


def _publish(name: str, trained: "Trained", source: str, as_json: bool) -> None:
    from softgrip_hardness.card import limit_sentence, publish

    stored, (model, metrics) = publish(model_store(), name, trained, source), trained
    bound = {"bound": model.bound_method, "bound_factor": model.bound_factor, "risk": model.risk}
    candidates = tables.section(
        f"{metrics['rows']} rows, cross-validated",
        [{"name": kind, **scores} for kind, scores in metrics["candidates"].items()],
        ("Candidate", "name", ""),
        ("RMSE, N", "rmse_n", ".3f"),
        ("MAPE, %", "mape_percent", ".2f"),
    )
    show(
        {"model": stored.ref, "features": model.features, **metrics, **bound},
        as_json,
        candidates,
        *_skipped(metrics),
        f"Kept: {metrics['kind']}. {metrics['why']}",
        limit_sentence(model),
        f"Use it with --model {name}. Its card: {stored.folder / 'card.md'}",
    )


def _skipped(result: dict[str, Any]) -> list[str]:
    return ["Left out line {line}: {problem}".format(**row) for row in result["skipped_rows"]]
