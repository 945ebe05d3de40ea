"""Reads a tester's results or a damage inspection: a table with one row for each pick id."""

import math
import re
from pathlib import Path
from typing import NamedTuple

from softgrip.errors import InputError, refuse_lines
from softgrip.formats.inspections import MAX_INSPECTIONS
from softgrip.formats.tables.columns import Table
from softgrip.formats.tables.units import UNITS, slug
from softgrip.v1.records_pb2 import InspectedPick, Inspection

_FORCE = {"hardness", "rupture_force", "rupture", "burst_force", "peak_force", "max_force", "fmax", "force"}
_DAMAGE = {"damaged", "damage", "bruised", "bruise", "bruising"}
_CULTIVAR = {"cultivar", "variety"}
_UNSAID = {"", "-", "\u2013", "\u2014", "n/a", "na", "nan"}
_VERDICTS = {
    **dict.fromkeys(("yes", "y", "true", "1", "damaged", "bruised", "split", "leaking"), True),
    **dict.fromkeys(("no", "n", "false", "0", "undamaged", "none", "intact", "ok"), False),
}


class Sheet(NamedTuple):
    picks: list[InspectedPick]
    columns: list[str]  # the headers that were read
    blank_rows: int  # those with nothing found, as in an export that is only partly filled in


def read_inspections(path: Path, cultivar: str = "", force_column: str = "", force_unit: str = "") -> Sheet:
    """`cultivar` and `force_unit` stand in where the table does not say."""
    table = Table.read(path, ["pick_id"])
    force = table.title(force_column) if force_column else _find(table, _FORCE, "the measured force")
    damage, variety = _find(table, _DAMAGE, "the damage"), _find(table, _CULTIVAR, "the cultivar")
    if not (force or damage):
        raise InputError(
            f"{path} has no filled column for a rupture force or for damage, such as 'Rupture force (N)' "
            f"or 'Damaged'; its header is {', '.join(table.names[:30])}"
        )
    blank = [""] * len(table.lines)
    forces_n = _newtons(table, force, force_unit) if force else [math.nan] * len(blank)
    words, varieties = (table.text(title) if title else blank for title in (damage, variety))
    picks, problems = [], []
    for line, pick_id, force_n, word, name in zip(
        table.lines, table.text("pick_id"), forces_n, words, varieties, strict=True
    ):
        found = Inspection(
            cultivar=name or cultivar,
            measured_hardness_n=None if math.isnan(force_n) else force_n,
            damaged=_VERDICTS.get(re.sub(r"[.,]0+$", "", word.lower())),
        )
        if word.lower() not in _UNSAID and not found.HasField("damaged"):
            problems.append((line, f"{damage} is {word[:30]!r}; write yes or no"))
        elif found.HasField("measured_hardness_n") or found.HasField("damaged"):
            picks.append(InspectedPick(pick_id=pick_id.lstrip("'").lower(), inspection=found, line=line))
    refuse_lines("Nothing was imported:", problems)
    if len(picks) > MAX_INSPECTIONS:
        raise InputError(f"{path} has {len(picks):,} filled rows; import up to {MAX_INSPECTIONS:,} at a time")
    columns = [table.title("pick_id"), *filter(None, (force, damage, variety))]
    return Sheet(picks, columns, len(blank) - len(picks))


def _find(table: Table, names: set[str], what: str) -> str:
    """The one filled column that goes by any of `names`, or none."""
    titles = [
        title
        for position, (title, heading) in enumerate(zip(table.titles, table.headings, strict=True))
        if heading.name.removeprefix("measured_") in names
        and any(cell.lower() not in _UNSAID for cell in table.grid.column(position, table.start))
    ]
    if len(titles) > 1:
        raise InputError(f"{' and '.join(map(repr, titles))} could each be {what}; rename all but one")
    return "".join(titles)


def _newtons(table: Table, title: str, given: str) -> list[float]:
    factors, stated = UNITS["n"], table.unit(title)
    if (unit := stated or slug(given)) not in factors:
        problem = f"is in {unit!r}" if unit else "has no unit, and none is guessed"
        raise InputError(
            f"column {title!r} {problem}; write N, gf, kgf or lbf in its header, or choose a unit"
        )
    if given and factors.get(slug(given)) != factors[unit]:
        raise InputError(f"column {title!r} says {stated}, but the chosen unit is {given}")
    return [round(force * factors[unit], 6) for force in table.numbers(title, unsaid=_UNSAID).tolist()]
