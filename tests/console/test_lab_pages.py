"""The lab's pages, in Chromium."""

from pathlib import Path

import pytest
from playwright.sync_api import expect

from tests.browser import press, tablet
from tests.curves import crush, save, steps
from tests.picks import a_pick


@pytest.fixture
def page(served):
    with tablet(served.daemon.console) as page:
        yield page


def shows(page, *texts):
    for text in texts:
        expect(page.get_by_text(text).first).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def test_curves_become_a_table_that_learning_imports(served, page):
    ids = [pick.pick_id for pick in served.add([a_pick(), a_pick()])]
    paths = [save(f"{name}.csv", crush(7 + i, noise_n=0.002)) for i, name in enumerate(ids)]
    Path("notes.txt").write_text("Tuesday")
    Path("sizes.csv").write_text(f"Sample,D,Height (mm)\n{ids[0]},17.2,11\n{ids[1]},18.4,12")
    page.goto("/#/try")
    page.get_by_role("link", name="Rupture forces").click()
    page.get_by_label("Curves").set_input_files([*paths, save("whole.csv", steps()), "notes.txt"])
    page.get_by_label("Sizes").set_input_files("sizes.csv")
    page.get_by_text("More options", exact=True).click()
    page.get_by_label("Columns").fill("diameter_mm=D")
    press(page, "Find the ruptures")
    shows(page, "2 of 4 samples ruptured", "18.4", "never drops by 5 %", "Unreadable: notes.txt has no")
    expect(page.get_by_role("img", name="The curve of")).to_have_count(3)
    with page.expect_download() as download:
        press(page, "Download the table")
    download.value.save_as("ruptures.csv")

    page.goto("/#/learning")
    page.get_by_label("Results").set_input_files("ruptures.csv")
    press(page, "Import")
    shows(page, "2 fruit added")
    assert served.api.get(f"/picks/{ids[1]}").json()["measured_hardness_n"] == pytest.approx(8, abs=0.02)


def test_each_hold_of_a_complete_test_is_fitted_and_forecast_in_figures(page):
    page.goto("/#/try/export")
    page.get_by_label("Export").set_input_files(save("steps.csv", steps([2, 3], preload_n=0.3, unload=True)))
    press(page, "Fit and forecast")
    shows(page, "hold 1 of 2", "There is no forecast")
    page.get_by_label("Seconds into the hold").fill("2,5")
    page.get_by_text("More options", exact=True).click()
    page.get_by_label("Contact, to fit moduli").select_option("flat-probe")
    page.get_by_label("Probe's diameter").fill("4")
    press(page, "Fit and forecast")
    shows(page, "Measured, N", "e0_mpa", "as a preload")
