"""The node with real rclpy, in a network namespace that has only loopback, as DDS discovers by multicast."""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

from tests.support import ROOT

VENV = os.environ.get("SOFTGRIP_ROS_VENV", ROOT / ".tools" / "ros")
WHEELS = Path(sysconfig.get_path("purelib", "venv", {"base": VENV}))
ISOLATED = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def test_from_topics_to_a_pick():
    if not (WHEELS / "rclpy").is_dir():
        pytest.skip("needs ROS 2's wheels, which `make test` installs on Linux")
    if subprocess.run([*ISOLATED, "true"], capture_output=True).returncode:
        pytest.skip("needs `unshare` and `ip`, and the right to make a network namespace")
    environment = os.environ | {
        "LD_LIBRARY_PATH": os.pathsep.join(
            map(str, [*WHEELS.glob("ros_*.libs"), Path(VENV, "lib"), Path(sys.base_prefix, "lib")])
        ),
        "PYTHONPATH": str(ROOT),
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
        "ROS_HOME": str(Path.cwd()),
    }
    command = [*ISOLATED, sys.executable, Path(__file__).with_name("integrator.py"), WHEELS]
    ran = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=400)
    assert (ran.returncode, ran.stdout.strip()) == (0, "done"), ran.stderr


def test_without_ros_it_says_what_is_missing(cli):
    assert "setup.bash" in cli.error("ros", "--ros-args", "-p", "crop:=tomato")
