"""The built wheel, installed as a user would install it."""

import contextlib
import json
import subprocess
import sys

from tests.support import ROOT, Daemon, berry_scene, save_scene, wait_for


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_plain_install_is_lean_the_robot_extra_picks_and_the_server_extra_runs_the_demo(
    tmp_path, monkeypatch
):
    def must(*command):
        done = run(*command)
        assert done.returncode == 0, done.stderr
        return done.stdout

    must(sys.executable, "-m", "build", "--outdir", "dist", ROOT)  # by way of the sdist
    must(sys.executable, "-m", "venv", "--without-pip", "venv")
    (wheel,), programs = tmp_path.glob("dist/*.whl"), tmp_path / "venv" / "bin"
    pip = (sys.executable, "-m", "pip", "--python", programs / "python")

    must(*pip, "install", wheel)
    installed = must(*pip, "freeze").lower()
    assert not [name for name in ("torch", "opencv", "scikit", "numpy") if name in installed]
    must(programs / "python", "-c", "import softgrip_app.daemons")
    assert "'server' extra" in run(programs / "softgrip", "demo").stderr

    must(*pip, "install", f"{wheel}[robot]")
    assert sum(path.stat().st_size for path in (tmp_path / "venv/lib").rglob("*") if path.is_file()) < 400e6
    with contextlib.ExitStack() as daemons:
        daemons.callback((fleet := Daemon(tmp_path / "fleet.log", "serve", "--port", 0)).kill)
        monkeypatch.setattr("tests.support.SOFTGRIP", programs / "softgrip")
        arguments = "serve", "--fleet", fleet.wait().address, "--robot", "light", "--port", 0
        elsewhere = {"SOFTGRIP_HOME": str(tmp_path / "robot"), "SOFTGRIP_GATEWAY_ADDRESS": ""}
        daemons.callback((robot := Daemon(tmp_path / "robot.log", *arguments, **elsewhere)).kill)
        photo = save_scene(berry_scene((2,)))[0], "--mm-per-px", "0.2", "--json"
        pick = programs / "softgrip", "pick", *photo, "--picker", robot.wait().address, "--robot", "light"
        (picked,) = json.loads(wait_for(lambda: run(*pick).stdout))["picks"]
        assert (picked["outcome"], picked["forecasts"] > 0) == ("picked", True)

    must(*pip, "install", "--no-compile", f"{wheel}[server]")
    assert "torch" not in must(*pip, "freeze")
    must(programs / "python", "-c", "import softgrip_app.lab, softgrip_console.app, softgrip_console.server")
    assert list(tmp_path.glob("venv/lib/*/site-packages/softgrip_console/static/pages/fleet.js"))
    picks = json.loads(must(programs / "softgrip", "demo", "--json"))["picks"]
    assert {pick["outcome"] for pick in picks} == {"picked", "refused"}
