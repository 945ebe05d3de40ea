"""`softgrip tune ...`."""

from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from softgrip.errors import InputError
from softgrip.v1.tuner_pb2 import ExportOptions, Factor, JobSpec, Search
from softgrip_app import lab_tables, tables
from softgrip_app.cli.hardness import Group
from softgrip_app.cli.jobs import Remote, run_job
from softgrip_app.cli.output import Json, Report, model_store, names, show
from softgrip_app.cli.reading import Columns, Sheet, Skip, mapping, table_options
from softgrip_app.cli.relaxation import Specimen

app = typer.Typer(help="Response surfaces and tuning.", no_args_is_help=True)

Seed = Annotated[int, typer.Option(min=0, max=2**32 - 1)]


@app.command()
def design(
    factors: Annotated[list[str], typer.Argument(help="Each as NAME=LOW:HIGH, with :int or :log if needed.")],
    out: Annotated[Path, typer.Option(help="The CSV to write.")] = Path("runs.csv"),
    response: str = "response",
    centres: Annotated[int | None, typer.Option(min=1, max=50, help="Repeats at the centre.")] = None,
    fractional: Annotated[bool | None, typer.Option(help="Default: above five factors.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write a face-centred central composite design to fill in, in a random order."""
    import numpy as np

    from softgrip.formats.tables.grid import write_csv
    from softgrip_tuner.rsm.design import central_composite
    from softgrip_tuner.rsm.space import Space, parse_factor

    space = Space(list(map(parse_factor, factors)))
    if out.exists():
        raise InputError(f"{out} exists, and may hold results; choose another --out")
    points = np.random.default_rng(seed).permutation(
        central_composite(len(space), centres, fractional=fractional)
    )
    runs = list(map(space.settings, points))
    cells = (
        [n, *(int(v) if v.is_integer() else v for v in run.values()), ""]
        for n, run in enumerate(runs, start=1)
    )
    write_csv(out, [["run", *space.names, response], *cells])
    flagged = {
        "--integer": [f.name for f in space.factors if f.integer],
        "--log-factors": [f.name for f in space.factors if f.log],
    }
    options = "".join(f" {flag} {','.join(each)}" for flag, each in flagged.items() if each)
    advice = f"softgrip tune analyse {out} --response {response} --factors {','.join(space.names)}{options}"
    show(
        {"runs": runs, "path": str(out)},
        as_json,
        f"Wrote {len(runs)} runs to {out}. Fill in {response}, then:",
        advice,
    )


@app.command()
def analyse(
    table: Annotated[Path, typer.Argument(help="CSV or Excel, one run a row.")],
    response: Annotated[str, typer.Option(help="The column to minimise.")],
    factors: Annotated[str, typer.Option(help="The columns that were varied, as a,b.")],
    log: Annotated[bool, typer.Option("--log", help="Fit the response's natural logarithm.")] = False,
    terms: Annotated[str, typer.Option(help="Exactly these, as 'a,b,a*b,a*a*b'.")] = "",
    form: Annotated[
        Literal["auto", "quadratic", "cubic"], typer.Option(help="If no terms are named.")
    ] = "auto",
    block: Annotated[str, typer.Option(help="A column that names each run's block.")] = "",
    integer: Annotated[str, typer.Option(help="The factors that take whole numbers only.")] = "",
    log_factors: Annotated[str, typer.Option(help="The factors that are spaced by ratio.")] = "",
    maximise: Annotated[bool, typer.Option("--maximise")] = False,
    columns: Columns = None,
    sheet: Sheet = "",
    skip_bad_rows: Skip = False,
    seed: Seed = 0,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Fit a response surface to a table of runs, give its ANOVA, and find its optimum."""
    import numpy as np

    from softgrip.formats.labels import plain_label
    from softgrip.formats.tables.columns import Table, left_out_notes
    from softgrip_tuner.rsm import analysis
    from softgrip_tuner.rsm.space import Space
    from softgrip_tuner.rsm.terms import parse

    varied = names(factors)
    runs = Table.read(table, [*varied, response, *names(block)], columns=mapping(columns), sheet=sheet)
    if stray := set(names(integer) + names(log_factors)) - set(varied):
        raise InputError(f"{', '.join(sorted(stray))} is not among --factors")
    if len(set(map(runs.position, [*varied, response]))) <= len(varied):
        raise InputError("one column is named twice among the factors and the response")
    rows, kept, left_out = runs.usable([*varied, response], skip_bad=skip_bad_rows)
    values = dict(zip(varied, rows.T, strict=False))
    space = Space(
        [
            Factor(
                name=name,
                low=v.min(),
                high=v.max(),
                integer=name in names(integer),
                log=name in names(log_factors),
            )
            for name, v in values.items()
        ]
    )
    found = analysis.analyse(
        space,
        space.encode(np.column_stack(list(values.values()))),
        rows[:, -1],
        parse(terms, varied) if terms else form,
        log=log,
        blocks=np.array([*map(plain_label, runs.text(block))])[kept].tolist() if block else (),
        maximise=maximise,
        seed=seed,
    )
    result, label = found.summary(), f"ln({response})" if log else response
    result["notes"] = left_out_notes(left_out)
    parts = [*lab_tables.surface(result, label), *result["notes"]]
    if not block and runs.has("block") and "block" not in map(str.lower, varied):
        parts.append("The table has a block column, which was not used; --block block allows for it.")
    if report:
        from softgrip_app.reports.surface import write_analysis

        write_analysis(report, found, label, parts)
    show(result, as_json, *parts)


@app.command()
def run(
    objective: Literal["colour", "rbf", "bp", "forest", "relaxation"],
    data: Annotated[Path, typer.Argument(help="A table; for relaxation, a folder of exports.")],
    name: Annotated[str, typer.Option(help="What to call the tuned model.")] = "tuned",
    features: Annotated[str, typer.Option(help="The columns to predict from.")] = "",
    response: Annotated[str, typer.Option(help="For colour: the column to predict.")] = "",
    budget: Annotated[int, typer.Option(min=0, max=500, help="Trials. Default: ten for each factor.")] = 0,
    published: Annotated[
        bool, typer.Option("--published", help="One design and one run at its optimum.")
    ] = False,
    columns: Columns = None,
    group: Group = "",
    skip_bad_rows: Skip = False,
    sheet: Sheet = "",
    specimen: Specimen = "",
    steps: Annotated[int, typer.Option(min=0, max=10**6, help="For relaxation: the most in a trial.")] = 0,
    seed: Seed = 0,
    tuner: Remote = None,
    as_json: Json = False,
) -> None:
    """Tune the colour-change network, a hardness model or the forecaster."""
    spec = JobSpec(
        kind=f"tune-{objective}",
        name=name,
        steps=steps,
        table=table_options(features, columns, group, skip_bad_rows, sheet),
        exports=ExportOptions(specimen=specimen, columns=mapping(columns), sheet=sheet),
        search=Search(published=published, budget=budget, seed=seed),
    )
    spec.table.response = response
    result = run_job(spec, data, tuner)
    best: dict[str, Any] = result["best"]
    settings = [{"name": factor, "value": value} for factor, value in best["settings"].items()]
    title = f"Best of {len(result['trials'])} trials, with a loss of {best['loss']:.4g}"
    tested = result.get("after") or {
        key[5:]: value for key, value in result.items() if key.startswith("test_")
    }
    final = "On data that the search never saw: " + ", ".join(f"{k} {v:.4g}" for k, v in tested.items())
    show(
        result,
        as_json,
        tables.section("", settings, ("Factor", "name", ""), ("Value", "value", ".4g")),
        title,
        final,
        *result.get("notes", ()),
        result["note"],
    )


@app.command()
def predict(
    table: Path,
    model: Annotated[str, typer.Option(help="From `tune run colour`.")] = "tuned",
    columns: Columns = None,
    sheet: Sheet = "",
    as_json: Json = False,
) -> None:
    """Predict each row of a table with a tuned colour-change network."""
    from softgrip_tuner import colour

    stored = model_store().load("colour", model)
    rows = colour.predict(stored, table, mapping(columns), sheet)
    shown = (
        ("Line", "line", "d"),
        (stored.manifest.config["response"], "predicted", ".4g"),
        ("No prediction, because", "detail", ""),
    )
    show({"predictions": rows, "model": stored.ref}, as_json, tables.section("", rows, *shown))
