"""The built wheel, installed as a user would install it."""

import json
import subprocess
import sys

from tests.support import ROOT


def run(*command):
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_the_plain_install_is_lean_and_the_server_extra_runs_the_demo(tmp_path):
    def must(*command):
        done = run(*command)
        assert done.returncode == 0, done.stderr
        return done.stdout

    must(sys.executable, "-m", "build", "--outdir", "dist", ROOT)  # by way of the sdist
    must(sys.executable, "-m", "venv", "--without-pip", "venv")
    (wheel,), programs = tmp_path.glob("dist/*.whl"), tmp_path / "venv" / "bin"
    pip = (sys.executable, "-m", "pip", "--python", programs / "python")

    must(*pip, "install", "--no-compile", wheel)
    installed = must(*pip, "freeze").lower()
    assert not [name for name in ("torch", "opencv", "scikit", "numpy") if name in installed]
    must(programs / "python", "-c", "import softgrip_app.daemons")
    assert "'server' extra" in run(programs / "softgrip", "demo").stderr

    must(*pip, "install", "--no-compile", f"{wheel}[server]")
    assert "torch" not in must(*pip, "freeze")
    must(programs / "python", "-c", "import softgrip_app.lab, softgrip_console.app, softgrip_console.server")
    assert list(tmp_path.glob("venv/lib/*/site-packages/softgrip_console/static/pages/fleet.js"))
    picks = json.loads(must(programs / "softgrip", "demo", "--json"))["picks"]
    assert {pick["outcome"] for pick in picks} == {"picked", "refused"}
