"""A response surface's contours, residuals and search."""

import itertools
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from scipy.stats import probplot

from softgrip_app import tables
from softgrip_app.reports import page
from softgrip_tuner.rsm.analysis import Analysis

_MAX_PAIRS = 15


def write_analysis(path: Path, found: Analysis, response: str, text: Sequence[str | tables.Section]) -> None:
    checks, (against, normal, search) = page.panels(3)
    surface = found.surface
    against.axhline(0, color=page.ACCENT)
    against.scatter(surface.fitted, surface.residuals, s=14, color=page.INK)
    against.set(title="Residuals", xlabel="fitted", ylabel="residual")
    (expected, ordered), (slope, intercept, _) = probplot(surface.residuals)
    normal.plot(expected, slope * expected + intercept, color=page.ACCENT)
    normal.scatter(expected, ordered, s=14, color=page.INK)
    normal.set(title="Normal plot", xlabel="normal quantile", ylabel="residual")
    search.semilogx(
        np.arange(1, len(found.history) + 1), found.history, color=page.INK, alpha=0.35, linewidth=1
    )
    search.set(title="GA, each restart", xlabel="generation", ylabel="best so far")
    legend = f"Contours of {response}. The star is the optimum, where other factors are held; dots are runs."
    contours: list[str | page.Picture] = [legend, _contours(found, response)] if found.explains else []
    parts: list[str | tables.Section | page.Picture] = [
        *text,
        *contours,
        page.plot(checks, "Residuals against fitted values, their normal plot, and the GA's convergence"),
    ]
    page.write_page(path, "Response surface", parts)


def _contours(found: Analysis, response: str) -> page.Picture:
    space, line = found.space, np.linspace(-1, 1, 41)
    pairs = list(itertools.combinations(range(len(space)), 2))[:_MAX_PAIRS]
    figure, panels = page.panels(max(1, len(pairs)))
    runs, best = space.decode(found.surface.runs.points / found.stretch), space.decode(found.optimum)
    if not pairs:
        panels[0].plot(space.decode(line[:, None], whole=False), found.at(line[:, None]), color=page.ACCENT)
        panels[0].scatter(runs, found.surface.runs.response, color=page.INK)
        panels[0].set(xlabel=space.names[0], ylabel=response)
    for axes, (i, j) in zip(panels, pairs, strict=False):
        grid = np.tile(found.optimum, (len(line), len(line), 1))
        grid[..., i], grid[..., j] = np.meshgrid(line, line)
        values = space.decode(grid, whole=False)
        figure.colorbar(axes.contourf(values[..., i], values[..., j], found.at(grid), 10, cmap="viridis"))
        axes.scatter(
            runs[:, i], runs[:, j], s=12, color="white", edgecolors="black", linewidths=0.5, clip_on=False
        )
        axes.scatter(
            best[i],
            best[j],
            s=170,
            marker="*",
            color=page.ACCENT,
            edgecolors="black",
            clip_on=False,
            zorder=3,
        )
        x_scale, y_scale = ("log" if space.factors[k].log else "linear" for k in (i, j))
        axes.set(xlabel=space.names[i], ylabel=space.names[j], xscale=x_scale, yscale=y_scale)
    return page.plot(figure, "The surface over each pair of factors")
