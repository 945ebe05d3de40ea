"""Schemathesis makes requests from the OpenAPI description, and holds each answer to it."""

import subprocess
import sys
from pathlib import Path

from tests.picks import HARDNESS, a_pick
from tests.support import BERRIES

# A request can fit the description and still be wrong, as an unreadable photo is.
EXCLUDED = "positive_data_acceptance"


def test_every_operation_keeps_to_its_description(served):
    (pick,) = served.add([a_pick()])
    served.api.post(
        "/inspections", files={"table": ("t.csv", f"pick_id,force_n\n{pick.pick_id},9\n")}
    ).raise_for_status()
    dataset = served.api.post("/datasets", files={"file": ("lab.csv", BERRIES.read_bytes())}).json()
    job = served.api.post("/jobs", json={"kind": "review", "candidate": HARDNESS, **dataset}).json()
    # A robot that does not exist is a silent one, which is rightly a 503.
    Path("schemathesis.toml").write_text(f"""
        [parameters]
        "path.robot_id" = "robot-1"
        [[operations]]
        include-path-regex = "/jobs/."
        parameters = {{ job_id = "{job["job_id"]}" }}
        [[operations]]
        include-path = "/api/v1/picks/{{pick_id}}"
        parameters = {{ pick_id = "{pick.pick_id}" }}
    """)
    command = [
        Path(sys.executable).with_name("schemathesis"),
        "run",
        f"{served.daemon.console}/api/v1/openapi.json",
    ]
    options = f"--checks=all --exclude-checks={EXCLUDED} --max-examples=20 --seed=1"
    options += " --phases=examples,coverage,fuzzing"
    run = subprocess.run(
        [*command, *options.split(), "--no-color"], capture_output=True, text=True, check=False
    )
    assert run.returncode == 0, run.stdout + run.stderr
