"""Writes a3281d0.tar.gz: what that release left on disk when it was killed with a fruit in its fingers.

Run it with that commit's code, from a checkout of that commit: `python THIS_FILE ARCHIVE`.
"""

import contextlib
import json
import os
import sqlite3
import subprocess
import sys
import tarfile
import tempfile
import threading
import time
from pathlib import Path

from google.protobuf.json_format import MessageToDict

from softgrip import Client, load_frame
from softgrip.errors import SoftgripError
from tests.gateway.mocks import MockRG2FT, TcpWire
from tests.servers import Postgres, postgres_programs
from tests.support import BERRIES, ROOT, SOFTGRIP, Daemon, RedisServer, berry_scene, save_scene, wait_for

LEASES = contextlib.ExitStack()


def run(*arguments, **environment):
    subprocess.run([SOFTGRIP, *map(str, arguments)], env=os.environ | environment, check=True)


def pick_until_killed(address, device, lose_the_database):
    """One berry is picked, one plan expires, and one berry is held that the database has not heard of."""
    image, boxes = save_scene(berry_scene((2, 0)), Path(tempfile.mkdtemp(), "frame"))
    frame, robot = load_frame(image, boxes=boxes, mm_per_px=0.2), Client("robot-1", address)
    lease = LEASES.enter_context(robot.lease(60))
    (picked, unripe), (expired, _), (held, _) = (robot.plan(frame, valid_s=s) for s in (60, 0.1, 60))
    lease.grip(picked)
    picked = lease.release(picked)
    wait_for(lambda: not robot.status().spooled)
    writes = len(device.writes)

    def grip():
        with contextlib.suppress(SoftgripError):
            lease.grip(held)

    threading.Thread(target=grip, daemon=True).start()
    wait_for(lambda: len(device.writes) > writes)
    lose_the_database()
    time.sleep(8)
    picks = {"picked": picked, "unripe": unripe, "expired": expired, "held": held}
    return {"width_mm": device.rig.reading().width_mm} | {k: MessageToDict(v) for k, v in picks.items()}


def embedded(home):
    device, environment = MockRG2FT("rg2-ft"), {"SOFTGRIP_HOME": str(home)}
    run("hardness", "calibrate", BERRIES, "--name", "duke", **environment)
    run("robots", "add", "robot-2", "--picker", "127.0.0.1:1", "--out", home / "bundle.json", **environment)
    (home / "crops").mkdir()
    (home / "crops/haskap.toml").write_text((ROOT / "src/softgrip/data/crops/blueberry.toml").read_text())
    from softgrip.store import ModelStore

    store = ModelStore(home / "models")
    store.activate(store.publish("hardness", "blueberry", {}, seen=[], config={}, metrics={}, card=""))
    run("models", "rollback", "hardness/blueberry", **environment)
    server = Daemon(
        home.parent / "log", "serve", "--gripper", TcpWire(device).url, "--port", 0, **environment
    )
    other = sqlite3.connect(home / "records.sqlite", timeout=30) if server.wait() else None
    facts = pick_until_killed(server.address, device, lambda: other.execute("BEGIN IMMEDIATE"))
    server.kill()
    other.close()
    return facts


def fleet(home):
    device, postgres, redis = MockRG2FT("rg2-ft"), Postgres(), RedisServer(home.parent)
    postgres.start()
    redis.start()
    url, cluster = postgres.new_database(), home.parent / "cluster"
    environment = {"SOFTGRIP_HOME": str(cluster), "SOFTGRIP_DATABASE_URL": url}
    server = Daemon(home.parent / "log", "serve", "--redis", redis.url, "--port", 0, **environment).wait()
    arguments = "gateway", "--gripper", TcpWire(device).url, "--redis", redis.url, "--port", 0
    gateway = Daemon(home.parent / "gateway.log", *arguments, SOFTGRIP_HOME=str(home)).wait()
    facts = pick_until_killed(server.address, device, server.kill)
    gateway.kill()
    dump = [postgres_programs() / "pg_dump", "--inserts", "--no-owner", "--file", home / "postgres.sql", url]
    subprocess.run(dump, check=True)
    redis.kill()
    postgres.remove()
    return facts


with tempfile.TemporaryDirectory() as scratch, tarfile.open(sys.argv[1], "w:gz") as archive:
    for write in (embedded, fleet):
        (home := Path(scratch, write.__name__)).mkdir()
        (home / "facts.json").write_text(json.dumps(write(home), indent=1))
        for frame in sorted(home.glob("models/frames/v1/*"), key=os.path.getmtime)[1:]:
            frame.unlink()  # one is enough
        archive.add(home, home.name)
os._exit(0)  # its leases are still being renewed
