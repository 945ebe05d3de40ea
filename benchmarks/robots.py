"""The robots of the fleet's benchmarks: their programs, gateways, and what their grippers really did."""

import asyncio
import collections
import contextlib
import io
import json
import threading
import time

import psutil
from PIL import Image

from softgrip import Client, load_frame
from softgrip.errors import RefusedError, SoftgripError
from softgrip.grippers import load_profile
from softgrip.outcomes import is_final
from softgrip.settings import reveal
from softgrip.v1.command_pb2 import PICK_STATE_GRIPPING, PICK_STATE_HOLDING, PICK_STATE_PLANNED
from softgrip_app.robot import open_journal, start_gateway, start_uploader
from softgrip_app.wiring import Assembly, assembling
from softgrip_sim.rig import Rig
from tests.support import berry_scene, yolo_text

PERIOD_S, HOLD_S, RETRY_S = 5.0, 1.5, 0.4


class Program(threading.Thread):
    """A robot's own program: a pick every 5 s, which it sees to its end whatever fails."""

    def __init__(self, settings, frames, start_s, done):
        super().__init__(daemon=True)
        self.robot, self.frames, self.start_s, self.done = Client(settings=settings), frames, start_s, done
        self.planned, self.sent_s, self.finished = {}, {}, {}  # by pick id
        self.seconds = {"plan": [], "grip": [], "release": []}
        self.held, self.failures = None, 0

    def run(self):
        self.done.wait(max(0, self.start_s - time.monotonic()))
        while self.held or not self.done.is_set():
            try:
                with self.robot.lease() as lease:
                    self._work(lease)
            except SoftgripError:
                self.failures += 1
                time.sleep(RETRY_S)
        self.robot.close()

    def _work(self, lease):
        while self.held or not self.done.is_set():
            began_s = time.monotonic()
            try:
                if self.held:
                    self._release(lease)
                else:
                    self._pick(lease)
                    self.done.wait(began_s + PERIOD_S - time.monotonic())
            except RefusedError:
                raise  # the lease is lost
            except SoftgripError:
                self.failures += 1
                time.sleep(RETRY_S)

    def _pick(self, lease):
        began_s = time.monotonic()
        picks = self._timed("plan", self.robot.plan, self.frames[len(self.planned) % len(self.frames)])
        self.planned |= {pick.pick_id: (began_s, pick) for pick in picks}
        if ripe := next((pick for pick in picks if pick.result.state == PICK_STATE_PLANNED), None):
            if lease._in_doubt:  # a command's life starts at its stamp, which a grip makes after this
                lease.restore()
            self.held, self.sent_s[ripe.pick_id] = ripe, time.monotonic()
            if self._timed("grip", lease.grip, self.held).result.state == PICK_STATE_HOLDING:
                time.sleep(HOLD_S)
            self._release(lease)

    def _release(self, lease):
        result = self._timed("release", lease.release, self.held).result
        assert is_final(result.state)
        self.finished[self.held.pick_id] = result.state
        self.held = None

    def _timed(self, name, call, argument):
        began_s = time.monotonic()
        answer = call(argument)
        self.seconds[name].append(time.monotonic() - began_s)
        return answer


class Witness(Rig):
    """Writes down each grip, every setting and the fruit's true fate."""

    def __init__(self, log, seed):
        super().__init__(load_profile("rg2-ft"), seed=seed)
        self.log, self.grip, self.gateway = log, None, None

    def observe(self, order, state):
        super().observe(order, state)
        if state == PICK_STATE_GRIPPING:
            self.grip = {"began_s": time.monotonic(), "setting_n": 0}
        elif is_final(state) and self.grip:
            truth = {
                "peak_n": self.fruit.peak_force_n,
                "dropped": self.fruit.dropped,
                "ruptured": self.fruit.ruptured,
            }
            print(json.dumps(self.grip | truth), file=self.log, flush=True)
            self.grip = None

    async def move(self, move):
        if self.grip:
            self.grip["setting_n"] = max(self.grip["setting_n"], move.setting_n)
            self.grip["pick_id"] = self.grip.get("pick_id") or self.gateway.status().active_pick_id
        await super().move(move)


def host_gateways(all_settings, folder, forecasts=True):
    """Many gateways in one process, each with its own credentials, connections and journal."""

    async def join(parts, rig):
        settings = parts.settings
        link = await parts.link(reveal(settings.redis_url), wait=True)
        journal = open_journal(parts, settings.robot, folder)
        relaxation = parts.channel(settings.relaxation_address) if forecasts else None
        start_uploader(parts, settings.robot, journal, settings.picker_address)
        rig.gateway = await start_gateway(parts, link, settings.robot, rig, journal, relaxation=relaxation)

    async def main(log):
        async with assembling(all_settings[0]) as host:
            await asyncio.gather(
                *(
                    join(Assembly(each, host.stack), Witness(log, seed))
                    for seed, each in enumerate(all_settings)
                )
            )
            await asyncio.Event().wait()

    with (folder / "witnessed.jsonl").open("w") as log:
        asyncio.run(main(log))


def frames(folder, with_boxes):
    """Each has one ripe berry and one green."""
    for seed in range(3):
        scene, jpeg = berry_scene(seed=seed), io.BytesIO()
        Image.fromarray(scene.rgb).save(jpeg, "JPEG", quality=90)
        (folder / "frame.jpg").write_bytes(jpeg.getvalue())
        (folder / "boxes.txt").write_text(yolo_text(scene))
        yield load_frame(
            folder / "frame.jpg", mm_per_px=0.2, boxes=folder / "boxes.txt" if with_boxes else None
        )


def cpu_by_part_s(fleet, postgres):
    """Of each kind of process in the cluster, with its children, so far."""
    pids = {name: daemon.process.pid for name, daemon in fleet.daemons.items()}
    pids |= {"redis": fleet.redis.process.pid} | ({"database": postgres.process.pid} if postgres else {})
    totals = collections.Counter()
    for name, pid in pids.items():
        for process in (psutil.Process(pid), *psutil.Process(pid).children()):
            with contextlib.suppress(psutil.NoSuchProcess):
                totals[name.partition("-")[0]] += sum(process.cpu_times()[:4])
    return totals
