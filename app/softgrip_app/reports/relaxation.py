"""Relaxation fits and the published comparison, with their plots."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from softgrip.formats.curves.recording import outline_rows
from softgrip_app import lab_tables, tables
from softgrip_app.reports import page
from softgrip_relaxation.lab.analysis import Relaxation
from softgrip_relaxation.lab.examine import band
from softgrip_relaxation.lab.forecasting import Forecast

if TYPE_CHECKING:  # it needs torch, and the fits do not
    from softgrip_relaxation.lab.compare import Comparison

_MAX_POINTS = 3000


def write_fits(path: Path, results: Sequence[tuple[tables.Result, Relaxation | None]]) -> None:
    parts: list[str | tables.Section | page.Picture] = []
    for curve, hold in results:
        parts += [lab_tables.relaxation_fit(curve), *curve["notes"]]
        if hold is None:
            continue
        figure, (whole, fitted, residual) = page.panels(3)
        recording = hold.recording
        some = slice(None, None, len(recording.time_s) // _MAX_POINTS + 1)
        whole.axvspan(hold.start_s, hold.start_s + hold.time_s[-1], color=page.WINDOW)
        whole.plot(recording.time_s[some], recording.force_n[some], color=page.INK)
        whole.set(title="The test, and its hold", xlabel="time, s", ylabel="force, N")
        time_s, force_n = hold.time_s[1:][some], hold.force_n[1:][some]
        fitted.semilogx(time_s, force_n, ".", color=page.INK, markersize=3, label="measured")
        for (name, fitted_n), colour in zip(hold.fitted_n().items(), (page.ACCENT, page.DANGER), strict=True):
            fitted.semilogx(time_s, fitted_n[1:][some], color=colour, label=name.title())
            residual.semilogx(time_s, fitted_n[1:][some] - force_n, color=colour)
        fitted.set(title="Fits", xlabel="time held, s", ylabel="force, N")
        fitted.legend(frameon=False)
        residual.set(title="Fit less measured", xlabel="time held, s", ylabel="force, N")
        parts.append(page.plot(figure, "The test, its fits and their residuals"))
    page.write_page(path, "Stress relaxation", parts)


def write_forecasts(path: Path, forecasts: Sequence[Forecast], text: Sequence[str | tables.Section]) -> None:
    parts: list[str | tables.Section | page.Picture] = list(text)
    for forecast in forecasts:
        figure, (axes,) = page.panels(1)
        figure.set_figwidth(8)
        recording = forecast.recording
        rows = outline_rows(recording.force_n, _MAX_POINTS)
        axes.plot(
            recording.time_s[rows], recording.force_n[rows], color=page.INK, linewidth=1, label="measured"
        )
        if forecast.outlook:
            ahead = band(forecast)
            axes.fill_between(
                ahead["time_s"], ahead["low_n"], ahead["high_n"], color=page.ACCENT, alpha=0.25, lw=0
            )
            axes.plot(
                ahead["time_s"], ahead["force_n"], color=page.ACCENT, label="forecast, with 90 % interval"
            )
        axes.set_title(recording.name, parse_math=False)
        axes.set(xlabel="time, s", ylabel="force, N")
        axes.legend(frameon=False)
        parts.append(page.plot(figure, f"{recording.name} and its forecast"))
    page.write_page(path, "Forecasts", parts)


def write_comparison(path: Path, comparison: "Comparison", caveat: str) -> None:
    figure, panels = page.panels(len(comparison.predicted_mpa))
    shown = slice(5)
    for axes, (name, predicted_mpa) in zip(panels, comparison.predicted_mpa.items(), strict=True):
        time_s = comparison.time_s[shown].T
        axes.plot(time_s, 1000 * comparison.stress_mpa[shown].T, color=page.INK, linewidth=1)
        axes.plot(time_s, 1000 * predicted_mpa[shown].T, "--", color=page.ACCENT)
        axes.set(title=name, xlabel="time held, s", ylabel="stress, kPa")
    overall, *subsets = lab_tables.relaxation_comparison(comparison.summary())
    legend = "Five test curves (solid), and what each model says of them (dashed)."
    page.write_page(path, "Stress models", [caveat, overall, legend, page.plot(figure, legend), *subsets])
