"""The robots of fleet.py: their programs, their gateways, and what their grippers really did."""

import asyncio
import contextlib
import json
import socket
import threading
import time

from softgrip import Client
from softgrip.errors import RefusedError, SoftgripError
from softgrip.grippers import load_profile
from softgrip.outcomes import is_final
from softgrip.settings import reveal
from softgrip.v1.command_pb2 import PICK_STATE_GRIPPING, PICK_STATE_HOLDING, PICK_STATE_PLANNED
from softgrip_app.wiring import Assembly, assembling
from softgrip_sim.rig import Rig

PERIOD_S, HOLD_S, RETRY_S = 5.0, 1.5, 0.4


class Program(threading.Thread):
    """A robot's own program: a pick every 5 s, which it sees to its end whatever fails."""

    def __init__(self, settings, frames, start_s, done):
        super().__init__(daemon=True)
        self.robot, self.frames, self.start_s, self.done = Client(settings=settings), frames, start_s, done
        self.planned, self.sent_s, self.finished = {}, {}, {}  # by pick id
        self.seconds = {"plan": [], "grip": [], "release": []}
        self.held = None

    def run(self):
        self.done.wait(max(0, self.start_s - time.monotonic()))
        while self.held or not self.done.is_set():
            try:
                with self.robot.lease() as lease:
                    self._work(lease)
            except SoftgripError:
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
                time.sleep(RETRY_S)

    def _pick(self, lease):
        began_s = time.monotonic()
        picks = self._timed("plan", self.robot.plan, self.frames[len(self.planned) % len(self.frames)])
        self.planned |= {pick.pick_id: (began_s, pick) for pick in picks}
        self.held = next((pick for pick in picks if pick.result.state == PICK_STATE_PLANNED), None)
        if self.held:
            self.sent_s[self.held.pick_id] = time.monotonic()
            if self._timed("grip", lease.grip, self.held).result.state == PICK_STATE_HOLDING:
                time.sleep(HOLD_S)
            self._release(lease)

    def _release(self, lease):
        try:
            result = self._timed("release", lease.release, self.held).result
        except RefusedError as error:
            if "unknown_pick" not in str(error):
                raise
        else:  # the other case: its Grip never reached a picker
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


def host_gateways(all_settings, folder):
    """Many gateways in one process, each with its own credentials, connections and journal."""

    async def main(log):
        async with assembling(all_settings[0]) as host:
            joining = []
            for seed, settings in enumerate(all_settings):
                parts, rig = Assembly(settings, host.stack), Witness(log, seed)
                link = await parts.link(reveal(settings.redis_url), wait=True)
                joining.append(
                    (rig, parts.gateway(link, settings.robot, rig, settings.relaxation_address, folder))
                )
            servicers = await asyncio.gather(*(each for _, each in joining))
            for (rig, _), servicer in zip(joining, servicers, strict=True):
                rig.gateway = servicer.gateway
            await asyncio.Event().wait()

    with (folder / "witnessed.jsonl").open("w") as log:
        asyncio.run(main(log))


class Wire:
    """A robot's network: a TCP relay on loopback that can be cut."""

    def __init__(self, port):
        self.target, self.sockets, self.whole = ("127.0.0.1", port), [], True
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self.whole = False
        for each in self.sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def mend(self):
        self.whole = True

    def _accept(self):
        while True:
            near, _ = self.listener.accept()
            try:
                if not self.whole:
                    raise ConnectionResetError
                far = socket.create_connection(self.target)
            except OSError:
                near.close()
                continue
            self.sockets += [near, far]
            for pair in ((near, far), (far, near)):
                pair[1].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._pump, args=pair, daemon=True).start()

    @staticmethod
    def _pump(source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                sink.sendall(data)
        with contextlib.suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)
