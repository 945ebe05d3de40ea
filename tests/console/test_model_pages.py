"""No job changes a model that its page does not say it changes, in Chromium."""

import os
import signal
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

from softgrip.settings import load_settings
from softgrip.v1.tuner_pb2 import JobSpec
from softgrip_app.training.jobs import open_runner
from softgrip_tuner.jobs import runner as running
from tests.browser import press
from tests.console.pages import shows
from tests.picks import HARDNESS, a_pick, lab_table


def current(served):
    models = served.api.get("/models").json()["models"]
    return {m["name"]: m["active_version"] for m in models if m["kind"] == "hardness" and m["active_version"]}


def test_a_tuning_job_cancelled_after_its_last_trial_puts_nothing_to_use(served, page, monkeypatch):
    """The test is the job's worker, so that Cancel is pressed just before the model would be promoted."""
    monkeypatch.setenv("SOFTGRIP_HOME", str(served.home))
    process, review = served.daemon.process, running.review

    def cancelled_meanwhile(*arguments):
        process.send_signal(signal.SIGCONT)
        page.goto(f"/#/job/{job_id}")
        press(page, "Cancel")
        shows(page, "Cancelled")
        return review(*arguments)

    monkeypatch.setattr(running, "review", cancelled_meanwhile)
    with served.engine.begin():  # so that the server is not paused with the database locked
        process.send_signal(signal.SIGSTOP)
        os.waitid(os.P_PID, process.pid, os.WSTOPPED)
    try:
        with open_runner(load_settings()) as runner:
            job_id = runner.ledger.submit(JobSpec(kind="tune-rbf", name="late", search={"budget": 16})).job_id
            runner.drain(job_id, Path(lab_table("lab.csv", rows=30)))
    finally:
        process.send_signal(signal.SIGCONT)
    page.reload()
    shows(page, "Cancelled", "Best so far")
    assert "late" not in current(served)


def test_training_again_on_the_same_rows_leaves_the_stored_card_alone(page):
    cards = []
    for table, credit in (("monday.csv", "the first lab"), ("copy.csv", "the second lab")):
        page.goto("/#/models")
        page.get_by_label("Model's name").fill("twice")
        page.get_by_label("Calibrate from").fill("blueberry")
        page.locator("[type=file]").set_input_files(lab_table(table))
        page.get_by_text("More options").last.click()
        page.get_by_label("Credit").fill(credit)
        press(page, "Start")
        page.get_by_role("link", name="hardness/twice@").click()
        shows(page, "monday.csv")
        cards.append((page.url, page.locator(".prose").inner_text()))
    assert cards[0] == cards[1]


def test_retraining_a_cultivar_of_any_name_leaves_the_shared_model_alone(served, page):
    picks = served.add([a_pick("row-2", diameter_mm=size) for size in np.linspace(14, 21, 21)])
    forces_n, cultivars = np.random.default_rng(0).normal(12, 0.3, 21), ["蓝丰"] * 20 + [""]
    lines = [f"{p.pick_id},{c},{f:.2f}" for p, c, f in zip(picks, cultivars, forces_n, strict=True)]
    Path("tested.csv").write_text("\n".join(["pick_id,cultivar,force_n", *lines]), encoding="utf-8")
    before = current(served)
    page.goto("/#/learning")
    page.get_by_label("Results").set_input_files("tested.csv")
    press(page, "Import")
    shows(page, "21 fruit added", "Needs 9 more")  # the row without a cultivar is a group of its own
    row = page.get_by_role("row").filter(has_text="蓝丰").filter(has_text="20 tested fruit")
    row.get_by_role("button", name="Retrain").click()
    shows(page, "no robot is assigned it")
    expect(page.get_by_text("In use", exact=True)).to_have_count(0)
    ((name, _),) = current(served).items() - before.items()
    assert name.startswith("blueberry-")
    assert served.api.get("/assignments").json()["robots"][0]["model"] == HARDNESS
