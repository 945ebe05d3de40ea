from pathlib import Path

import numpy as np
import openpyxl
import pytest
from scipy.special import gamma

from softgrip.errors import InputError
from softgrip.formats.curves.exports import read_export
from softgrip_relaxation.lab.classical import fit_caputo, fit_maxwell
from softgrip_relaxation.lab.holds import find_holds

TIME = np.arange(0, 461) / 20
TRAVEL = np.interp(TIME, [0.5, 1.5, 21.5, 22.5], [0, 1, 1, 0])
HELD = np.maximum(0, TIME - 1.5)
FORCE = TRAVEL**1.5 * (2 + 0.6 * np.exp(-HELD / 0.4) + 0.8 * np.exp(-HELD / 6))
GF = FORCE / 0.00980665


def export(header, columns, row="{}", separator=",", decimal="."):
    lines = [
        separator.join(row.format(f"{v:.6f}".replace(".", decimal)) for v in values)
        for values in zip(*columns, strict=True)
    ]
    Path("test.txt").write_text("\r\n".join([header, *lines]))
    return Path("test.txt")


DIALECTS = {
    "plain": lambda: export("time_s,force_n,distance_mm", [TIME, FORCE, TRAVEL]),
    "exponent": lambda: export(
        "a\ta\ta\t\nForce\tDistance\tTime\t\ng\tmm\tsec\t\n", [GF, TRAVEL, TIME], separator="\t"
    ),
    "instron": lambda: export(
        'Sample : Note,"x, y"\n\n1,Time,Extension,Load\n,(s),(mm),(kN)',
        [TIME, TIME, -TRAVEL, -FORCE / 1000],
        '"{}"',
    ),
    "zwick": lambda: export(
        " Test time, Standard travel, Tool separation, Standard force",
        [TIME, TRAVEL, 24 - TRAVEL, FORCE - 0.2],
        " {}",
    ),
    "mecmesin": lambda: export(
        "Time (s)\tLoad (gf)\tDisplacement (mm)", [TIME, GF + 30, TRAVEL], separator="\t", decimal=","
    ),
    "resaved": lambda: export(
        "Lot 7;;\n;;\nTIME [ms];FORCE [N];WIDTH [mm]",
        [1000 * TIME, FORCE, 17 - TRAVEL],
        separator=";",
        decimal=",",
    ),
    "repeated times": lambda: export(
        "t (s),F (N),Travel (mm)", [np.repeat(each, 2) for each in (TIME, FORCE, TRAVEL)]
    ),
    "no travel": lambda: export("Time (s),Force (N)", [TIME, -FORCE - 0.3]),
}


@pytest.mark.parametrize("dialect", DIALECTS)
def test_every_dialect_gives_the_same_curve(dialect):
    (recording,) = read_export(DIALECTS[dialect]())
    np.testing.assert_allclose(recording.force_n, FORCE, atol=1e-3)
    ((start, stop, fault),) = find_holds(recording)
    assert (*recording.time_s[[start, stop - 1]], fault) == pytest.approx((1.5, 21.5, None))


def test_tests_side_by_side_in_a_workbook():
    book = openpyxl.Workbook()
    for row in (["a"] * 3 + ["b"] * 3, ["Force", "Distance", "Time"] * 2, ["N", "mm", "sec"] * 2):
        book.active.append(row)
    for i, row in enumerate(zip(FORCE, TRAVEL, TIME, 2 * FORCE, TRAVEL, TIME, strict=True)):
        book.active.append([None, None, None, *row[3:]] if i >= 200 else row)
    book.save("lot.xlsx")
    found = [
        (each.name, len(each.time_s), round(each.force_n.max(), 2)) for each in read_export(Path("lot.xlsx"))
    ]
    assert found == [("lot: a", 200, 3.4), ("lot: b", 461, 6.8)]


def test_a_trigger_force_is_not_tared_away():
    after = FORCE > 0.49
    (recording,) = read_export(
        export("time_s,force_n,distance_mm", [TIME[after], FORCE[after], TRAVEL[after]])
    )
    assert recording.tare_n == 0


def test_an_unknown_file_without_units_needs_them_as_options(cli):
    path = export("Time,Force", [TIME, GF])
    assert "--time-unit" in cli.error("relaxation", "fit", path)
    (curve,) = cli.json("relaxation", "fit", path, "--time-unit", "s", "--force-unit", "gf")["curves"]
    assert curve["peak_force_n"] == pytest.approx(3.4)
    assert "says n, but" in cli.error("relaxation", "fit", DIALECTS["plain"](), "--force-unit", "gf")


@pytest.mark.parametrize("with_travel", [True, False])
@pytest.mark.parametrize("seconds", [2, 400])
@pytest.mark.parametrize("turns_at", [0.5, 1])
def test_a_probe_that_never_stops_has_no_hold(cli, with_travel, seconds, turns_at):
    time_s = np.linspace(0, seconds, 4001)
    travel_mm = 1 - np.abs(time_s / seconds / turns_at - 1)
    columns = [time_s, 3 * travel_mm**1.5, travel_mm][: 2 + with_travel]
    assert "no hold" in cli.error(
        "relaxation", "fit", export("time_s,force_n" + ",travel_mm" * with_travel, columns)
    )


@pytest.mark.parametrize(
    ("row", "cause"), [("3,oops", "line 5: the force is 'oops'"), ("1,2", "line 5: time goes back")]
)
def test_a_bad_row_is_named(row, cause):
    Path("bad.csv").write_text(f"time_s,force_n\n0,0\n1,1\n2,2\n{row}\n4,2\n")
    with pytest.raises(InputError, match=cause):
        read_export(Path("bad.csv"))


def test_fit_gives_moduli_by_hertz(cli):
    (curve,) = cli.json(
        "relaxation", "fit", DIALECTS["plain"](), "--diameter-mm", 50, "--report", "fit.html"
    )["curves"]
    per_newton = 3 * (1 - 0.4**2) / (4 * 25**0.5)
    fitted = [curve["maxwell"][name] for name in ("e0_mpa", "e1_mpa", "e2_mpa", "t1_s", "t2_s")]
    assert fitted == pytest.approx([2 * per_newton, 0.6 * per_newton, 0.8 * per_newton, 0.4, 6], rel=1e-3)
    assert "<img" in Path("fit.html").read_text()


def test_fits_are_within_their_stated_uncertainty():
    rng, t = np.random.default_rng(0), np.arange(1, 1200) / 20
    cases = [
        (
            fit_maxwell,
            [0.222, 0.068, 0.082, 0.355, 8.67],
            0.222 + 0.068 * np.exp(-t / 0.355) + 0.082 * np.exp(-t / 8.67),
        ),
        (fit_caputo, [0.388, 0.072], 0.388 * t**-0.072 / gamma(1 - 0.072)),
    ]
    for fit, truth, curve in cases:
        fits = [fit(t, curve + rng.normal(0, 0.003, len(t))) for _ in range(30)]
        assert 0.7 < np.std([(each.values - truth) / each.sd for each in fits]) < 1.3


def test_real_exports_open(reference):
    paths = sorted(reference.glob("mechanics/exports-*/*/*"))
    assert [find_holds(each) for path in paths for each in read_export(path)] == [[]] * 9
    (gelatin,) = read_export(reference / "mechanics/relax-gelatin/raw/2025-07-14_1.TXT")
    assert np.ptp(gelatin.time_s[find_holds(gelatin)[0].rows]) == pytest.approx(60.3, abs=0.3)
