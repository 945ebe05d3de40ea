"""The fleet benchmark's zeros mean something only while each of its counts can rise."""

import json
import subprocess
import sys

import pytest

from tests.support import ROOT


@pytest.mark.slow
@pytest.mark.usefixtures("postgres")
def test_each_safety_count_is_zero_and_rises_without_its_protection():
    command = [sys.executable, ROOT / "benchmarks" / "fleet.py", "--without", "each", "--json"]
    run = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=False)
    result = json.loads(run.stdout)
    assert (run.returncode, result["did_not_rise"]) == (0, []), result
    runs = result["without"].values()
    for count in {name for each in runs for name in each} - {"picks"}:
        assert (result[count], any(each[count] for each in runs)) == (0, True), count
