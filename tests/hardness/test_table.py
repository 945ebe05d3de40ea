from pathlib import Path

import numpy as np
import openpyxl
import pytest

from softgrip.errors import InputError
from softgrip_hardness.table import SIZES, TARGET, read_fruit
from tests.support import BERRIES

WANTED = [*SIZES, TARGET]
CLEAN = [[17.5, 11.25, 9.80665], [20.0, 13.0, 11.76798]]


def read(text, encoding="utf-8", wanted=WANTED, **options):
    Path("fruit.csv").write_bytes(text.encode(encoding))
    return read_fruit(Path("fruit.csv"), wanted, **options)


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("diameter_mm,thickness_mm,hardness_n\n17.5,11.25,9.80665\n20,13,11.76798", "utf-8-sig"),
        (
            "Größe, Juli\r\n;;\r\n"
            "Diameter (mm);Thickness (mm);Hardness (gf)\r\n17,5;11,25;1000\r\n\r\n20;13;1200",
            "cp1252",
        ),
        (
            "id\tHARDNESS [kgf]\tDiameter [cm]\tHeight [mm]\na\t1\t1.75\t11.25\nb\t1.2\t2\t13\n\t\t\t",
            "utf-16",
        ),
        ('Diameter,Thickness,Rupture force\nmm,mm,g\n"17,5","11,25","1.000"\n20,13,"1.200"', "utf-8"),
        ("sep=;\nDiameter, mm;Thickness, mm;Hardness, N\n17,5;11,25;9,80665\n20,0;13,0;11,76798", "utf-8"),
    ],
)
def test_a_table_as_labs_save_it(text, encoding):
    table = read(text, encoding)
    np.testing.assert_allclose(np.transpose(list(table.columns.values())), CLEAN)
    assert table.problems == {}


def test_a_workbook_with_notes_on_its_first_sheet():
    book = openpyxl.Workbook()
    book.active.append(["Notes"])
    sheet = book.create_sheet()
    for row in [["July"], [], ["Diameter (mm)", "Thickness (mm)", "Hardness (N)"], *CLEAN]:
        sheet.append(row)
    book.save("fruit.xlsx")
    table = read_fruit(Path("fruit.xlsx"), WANTED)
    assert (table.lines.tolist(), table.columns[TARGET].tolist()) == ([4, 5], [9.80665, 11.76798])


def test_other_names_and_missing_units_are_mapped():
    mapping = {"diameter_cm": "D", "thickness_mm": "H", "hardness_gf": "fmax"}
    table = read("D,H (mm),Fmax\n1.75,11.25,1000\n2,13,1200", mapping=mapping)
    np.testing.assert_allclose(np.transpose(list(table.columns.values())), CLEAN)


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("diameter_mm,thickness_mm,hardness", "'hardness' has no unit"),
        ("diameter_mm,thickness_mm,hardness (N/mm)", "is in 'n_mm'"),
        ("diameter_mm,width,hardness_n", "no column for thickness_mm"),
        ("diameter_mm,thickness_mm,hardness_n,hardness_gf", "could each be"),
    ],
)
def test_nothing_is_guessed(header, cause):
    with pytest.raises(InputError, match=cause):
        read(f"{header}\n17,11,9\n")


def test_a_feature_keeps_its_unit_between_training_and_use():
    assert list(read("Stiffness (N/mm),x\n2,1", wanted=["stiffness"]).columns) == ["stiffness_n_mm"]
    assert read("Stiffness (gf/mm),x\n1000,1", wanted=["stiffness_n_mm"]).columns[
        "stiffness_n_mm"
    ] == pytest.approx(9.80665)


def test_bad_rows_are_named_by_line():
    rows = ["a,17,11,9", "", "b,17,,9", "c,17,11,n/a", "d,17,11,-9", "e,17,5,11,9", "Mean,17,11,9"]
    problems = read("\n".join(["id,diameter_mm,thickness_mm,hardness_n", *rows])).problems
    assert list(problems) == [4, 5, 6, 7, 8]
    assert problems[5] == "hardness_n is 'n/a', not a number"


def test_training_stops_at_bad_rows_unless_told_and_prediction_keeps_their_place(cli):
    Path("mine.csv").write_text(BERRIES.read_text() + "17,,9,camera\n17,11,984,camera\n")
    message = cli.error("hardness", "train", "mine.csv", "--name", "mine")
    assert "line 69: thickness_mm is empty" in message
    assert "line 70: hardness_n is 984" in message
    trained = cli.json("hardness", "train", "mine.csv", "--name", "mine", "--skip-bad-rows")
    assert (trained["rows"], len(trained["skipped_rows"]), trained["bound"]) == (67, 2, "student_t")
    assert 5.4 < trained["cv_mape_percent"] < 7  # any lower would mean a leak
    predictions = cli.json("hardness", "predict", "mine.csv", "--model", "mine")["predictions"]
    assert ["limit_n" in each for each in predictions] == [True] * 67 + [False, True]
    assert all(each["limit_n"] <= each["hardness_n"] / 1.3 + 1e-9 for each in predictions[:67])


def test_compare_gives_the_papers_table_on_three_parameters(cli):
    table = BERRIES.with_name("blueberry_caliper.csv")
    result = cli.json("hardness", "compare", table, "--features", "diameter,thickness,weight", "--folds", 3)
    rmse_n = {model["name"]: model["rmse_n"] for model in result["models"]}
    assert len(rmse_n) == 9
    assert rmse_n["ChOA-RBF"] < rmse_n["Mean"]
    assert result["spearman"]["weight_g"]["diameter_mm"] > 0.9
    assert Path("hardness-report.html").read_text().count("<img") == 2
