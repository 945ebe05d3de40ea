"""Results laid out as tables, once for both the terminal and the reports."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

Result = dict[str, Any]


@dataclass(frozen=True)
class Section:
    title: str
    headers: list[str]
    numeric: list[bool]
    cells: list[list[str]]


def section(title: str, rows: Sequence[Result], *columns: tuple[str, str, str]) -> Section:
    """Each column is a header, a key and a number format. One that no row fills is left out."""
    filled = [c for c in columns if not rows or any(row.get(c[1]) is not None for row in rows)]
    cells = [
        ["" if row.get(key) is None else format(row[key], spec) for _, key, spec in filled] for row in rows
    ]
    return Section(title, [c[0] for c in filled], [bool(c[2]) for c in filled], cells)


def numbered(rows: Sequence[Result]) -> list[Result]:
    return [{"number": number, **row} for number, row in enumerate(rows, start=1)]


def picks(rows: Sequence[Result]) -> Section:
    return section(
        "",
        numbered(rows),
        ("#", "number", "d"),
        ("Outcome", "outcome", ""),
        ("Diameter\nmm", "diameter_mm", ".1f"),
        ("Hardness\nN", "hardness_n", ".1f"),
        ("Limit\nN", "limit_n", ".1f"),
        ("Target\nN", "target_n", ".1f"),
        ("Peak\nN", "peak_force_n", ".1f"),
        ("Reason", "reason", ""),
    )


def fruits(title: str, rows: Sequence[Result]) -> Section:
    def text(row: Result) -> Result:
        sizes = {
            name: f"{row[f'{name}_mm']:.1f} ± {row[f'{name}_sd_mm']:.1f}"
            for name in ("diameter", "thickness")
            if f"{name}_mm" in row
        }
        return {**row, **sizes, "at": "{:.0f}, {:.0f}".format(*list(row["outline"].values())[:2])}

    return section(
        title,
        numbered([text(row) for row in rows]),
        ("#", "number", "d"),
        ("Centre\npx", "at", "s"),
        ("Score", "score", ".2f"),
        ("Class", "maturity", ""),
        ("Colour\n0-1", "maturity_score", ".2f"),
        ("Seen", "visible_share", ".0%"),
        ("Diameter\nmm", "diameter", "s"),
        ("Thickness\nmm", "thickness", "s"),
    )


def hardness_comparison(summary: Result) -> list[Section]:
    classes, models = summary["size_classes"], summary["models"]
    by_size = [{"name": m["name"], **{k: v["rmse_n"] for k, v in m["by_size"].items()}} for m in models]
    spearman = [{"": name, **row} for name, row in summary["spearman"].items()]
    return [
        section(
            f"{summary['rows']} rows, nested {summary['folds']}-fold cross-validation",
            models,
            ("Model", "name", ""),
            ("RMSE, N", "rmse_n", ".3f"),
            ("MAE, N", "mae_n", ".3f"),
            ("MBE, N", "mbe_n", "+.3f"),
            ("R²", "r2", ".3f"),
            ("MAPE, %", "mape_percent", ".2f"),
        ),
        section(
            "RMSE in N by {}, cut at {:.3g} and {:.3g}".format(classes["feature"], *classes["cuts"]),
            by_size,
            ("Model", "name", ""),
            *((size.title(), size, ".3f") for size in ("small", "medium", "large")),
        ),
        section(
            "Spearman correlations", spearman, ("", "", ""), *((n, n, ".2f") for n in summary["spearman"])
        ),
    ]


def relaxation_fit(curve: Result) -> Section:
    rows = [
        {
            "model": model.title(),
            "name": name,
            "value": curve[model][name],
            "sd": sd,
            "rmse_n": curve[model]["rmse_n"],
        }
        for model in ("maxwell", "caputo")
        for name, sd in curve[model]["sd"].items()
    ]
    return section(
        "{name}: held {hold_s:.1f} s from {hold_start_s:.2f} s; peak {peak_force_n:.3g} N".format(**curve),
        rows,
        ("Model", "model", ""),
        ("Parameter", "name", ""),
        ("Value", "value", "#.4g"),
        ("Standard deviation", "sd", ".2g"),
        ("RMSE of the fit, N", "rmse_n", ".2g"),
    )


def relaxation_comparison(summary: Result) -> list[Section]:
    models = summary["models"]
    sections = [
        section(
            "Stress on {test_curves} curves; {training_curves} of other specimens trained".format(**summary),
            models,
            ("Model", "name", ""),
            ("Is given", "sees", ""),
            ("RMSE, MPa", "rmse_mpa", ".2e"),
            ("MAPE, %", "mape_percent", ".3f"),
        )
    ]
    for key in ("size", "position"):
        if rows := [{**m, "of": label, **s} for m in models for label, s in m[f"by_{key}"].items()]:
            columns = ("RMSE, MPa", "rmse_mpa", ".2e"), ("MAPE, %", "mape_percent", ".3f")
            sections.append(
                section(f"By {key}", rows, ("Model", "name", ""), (key.title(), "of", ""), *columns)
            )
    return sections


def surface(summary: Result, response: str) -> list[Section | str]:
    anova = section(
        f"ANOVA of {response}",
        summary["anova"],
        ("Source", "source", ""),
        ("Coded\ncoefficient", "coefficient", ".4g"),
        ("SS", "ss", ".4g"),
        ("df", "df", "d"),
        ("F", "f", ".2f"),
        ("p", "p", ".4f"),
    )
    predicted = "not defined" if summary["r2_predicted"] is None else f"{summary['r2_predicted']:.4f}"
    optimum = ", ".join(f"{name} {value:.4g}" for name, value in summary["optimum"].items())
    parts: list[Section | str] = [
        anova,
        f"Adjusted R² {summary['r2_adjusted']:.4f}, predicted R² {predicted}, "
        f"adequate precision {summary['adequate_precision']:.3f}.",
        f"Optimum: {optimum}; predicted {response} {summary['predicted']:.4g}. Run it to confirm.",
    ]
    if summary["extrapolated"]:
        parts.append("That point is far from every run, so the surface is extrapolating.")
    if aliased := summary["aliased"]:
        some = "; ".join(f"{term} with {', '.join(others)}" for term, others in list(aliased.items())[:3])
        parts.append(f"{len(aliased)} terms were left out as aliased, such as {some}.")
    return parts
