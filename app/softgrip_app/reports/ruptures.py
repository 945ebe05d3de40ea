"""Every curve of a batch, with its rupture marked."""

import textwrap
from collections.abc import Callable, Sequence
from pathlib import Path

from softgrip_app import tables
from softgrip_app.reports import page
from softgrip_hardness.extract import Extraction

_IN_A_PICTURE = 12
_AXES = {"travel_mm": "travel, mm", "time_s": "time, s"}


def write_ruptures(
    path: Path, found: Extraction, text: Sequence[str | tables.Section], progress: Callable[[float], None]
) -> None:
    drawn = [(test, curve) for test, curve in zip(found.tests, found.curves, strict=True) if curve]
    parts: list[str | tables.Section | page.Picture] = [*text, "The dot is the rupture: the first break."]
    for start in range(0, len(drawn), _IN_A_PICTURE):
        progress(start / len(drawn))
        figure, panels = page.panels(len(some := drawn[start : start + _IN_A_PICTURE]))
        for axes, (test, curve) in zip(panels, some, strict=True):
            axes.plot(curve["along"], curve["force_n"], color=page.INK, linewidth=1)
            verdict = (
                test["reason"].replace("_", " ") if "reason" in test else f"{test['rupture_force_n']:.3g} N"
            )
            if curve["rupture_at"] is not None:
                axes.plot(curve["rupture_at"], test["rupture_force_n"], "o", color=page.DANGER)
            name = textwrap.fill(test["sample"][-68:], 34)
            axes.set_title(f"{name}\n{verdict}", fontsize=10, parse_math=False)
            axes.set(xlabel=_AXES[curve["axis"]], ylabel="force, N")
        parts.append(page.plot(figure, f"The curves of {some[0][0]['sample']} to {some[-1][0]['sample']}"))
    page.write_page(path, "Rupture forces", parts)
