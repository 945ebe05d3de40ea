"""What every benchmark shares: its options, its output, and real processes on loopback."""

import argparse
import json
import os
import sys
import tempfile
import time
from pathlib import Path

# One core, so that figures compare. Set before numpy or torch is imported.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM"):
    os.environ.setdefault(variable, "1")

ROOT = Path(__file__).resolve().parents[1]
sys.path.append(str(ROOT))  # for tests.support, which starts Redis and the daemons

_REFERENCE = Path(os.environ.get("SOFTGRIP_REFERENCE_DATA", ROOT.parent / "shared" / "data"))
REFERENCE = _REFERENCE if _REFERENCE.is_dir() else None
SKIPPED = "skipped: needs the reference data sets; set SOFTGRIP_REFERENCE_DATA"


def run(measure, safety=(), **more_options):
    """Call `measure(options)` in an empty SOFTGRIP_HOME, and print what it returns.

    It exits 1 unless each key named in `safety` is zero.
    """
    parser = argparse.ArgumentParser(description=sys.modules["__main__"].__doc__)
    parser.add_argument("--quick", action="store_true", help="a small run, under 45 s")
    parser.add_argument("--json", action="store_true", help="print one JSON object")
    for name, keywords in more_options.items():
        parser.add_argument(f"--{name}", **keywords)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory(prefix="softgrip-benchmark-") as home:
        os.environ["SOFTGRIP_HOME"], options.home = home, Path(home)
        result = json.loads(json.dumps(measure(options), default=lambda value: value.tolist()))
    print(json.dumps(result) if options.json else "\n".join(_lines(result)))
    sys.exit(1 if any(result[key] for key in safety) else 0)


def cpu_s(work, repeats=1):
    """The least CPU time of `work`, which other load on the machine can only raise."""
    times_s = []
    for _ in range(repeats):
        started_s = time.process_time()
        work()
        times_s.append(time.process_time() - started_s)
    return min(times_s)


def _lines(result, indent=""):
    for name, value in result.items():
        if isinstance(value, dict) and any(isinstance(each, dict) for each in value.values()):
            yield f"{indent}{name}:"
            yield from _lines(value, indent + "  ")
        else:
            yield f"{indent}{name}: {_text(value)}"


def _text(value):
    if isinstance(value, dict):
        return ", ".join(f"{name} {_text(each)}" for name, each in value.items())
    if isinstance(value, list):
        return f"[{', '.join(map(_text, value))}]"
    return f"{value:.4g}" if isinstance(value, float) else str(value)
