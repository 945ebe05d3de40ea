"""From issuing a command to the driver's write, against a bare XADD to XREAD on the same Redis.

The gateway and the bare reader are each a process of their own, and note the monotonic clock,
which all processes share. The driver is the simulator, so the gripper's own wire is left out.
"""

import asyncio
import logging
import multiprocessing
import time

import common

import numpy as np
import psutil
from redis.asyncio import Redis

from softgrip.grippers import load_profile
from softgrip.link.redis_streams import RedisLink
from softgrip.settings import load_settings
from softgrip.v1.command_pb2 import Command, ForceWindow, GripOrder, Signal, Stamp
from softgrip_app.robot import open_journal, start_gateway
from softgrip_app.wiring import assembling
from softgrip_sim.rig import Rig
from tests.support import Daemon, RedisServer

WINDOW = ForceWindow(hold_min_n=1.5, target_n=2, setting_n=3, limit_n=7)
ORDER = GripOrder(crop="blueberry", window=WINDOW, diameter_mm=17, diameter_tolerance_mm=3, max_squeeze_mm=4)
QUIET_S = 0.01  # between commands, as on a robot: both readers have gone back to sleep


class Stopwatch(Rig):
    """Notes its first write after each time that it is armed."""

    def note(self):
        if not self.written_s.value:
            self.written_s.value = time.monotonic()

    async def move(self, move):
        self.note()
        await super().move(move)

    async def halt(self):
        self.note()
        await super().halt()


def gateway(url, written_s):
    logging.disable()  # each stop would raise an alarm

    async def main():
        rig = Stopwatch(load_profile("rg2-ft"))
        rig.written_s = written_s
        async with assembling(load_settings()) as parts:
            await start_gateway(parts, await parts.link(url), "robot", rig, open_journal(parts, "robot"))
            written_s.value = 1
            await parts.until(asyncio.Event())

    asyncio.run(main())


def bare_reader(url, written_s):
    async def main():
        redis, last_id = Redis.from_url(url, protocol=2), "0"
        while True:
            for _, entries in await redis.xread({"bare": last_id}, block=1000):
                written_s.value, last_id = time.monotonic(), entries[-1][0]

    asyncio.run(main())


async def time_commands(url, written_s, rounds):
    link, redis, payload = RedisLink(url), Redis.from_url(url, protocol=2), ORDER.SerializeToString()
    times_s = {"redis": [], "grip": [], "stop": [], "release": []}

    async def timed(name, sending):
        await asyncio.sleep(QUIET_S)
        written_s.value, issued_s = 0, time.monotonic()
        answer = await sending
        while not written_s.value:
            await asyncio.sleep(0.001)
        times_s[name].append(written_s.value - issued_s)
        return answer

    while not written_s.value:
        await asyncio.sleep(0.1)
    status = (await link.send("robot", Command(acquire_s=60), 5)).status
    for number in range(rounds):
        first, second = (
            Stamp(epoch=status.epoch, sequence=2 * number + n, deadline_s=status.time_s + 30) for n in (1, 2)
        )
        await link.send("robot", Command(stamp=first, renew=Signal()), 5)
        pick_id = f"pick-{number}"
        grip = asyncio.create_task(
            timed("grip", link.send("robot", Command(pick_id=pick_id, stamp=first, grip=ORDER), 5))
        )
        await asyncio.sleep(2 * QUIET_S)
        while not written_s.value:
            await asyncio.sleep(0.001)
        grip_written_s = written_s.value
        await link.send("robot", Command(stop=Signal()), 5)  # cuts the grip short, to save time
        await grip
        assert written_s.value == grip_written_s
        await timed(
            "release", link.send("robot", Command(pick_id=pick_id, stamp=second, release=Signal()), 5)
        )
        status = (await timed("stop", link.send("robot", Command(stop=Signal()), 5))).status
        await link.send("robot", Command(reset_stop_id=status.stop_id), 5)
        for _ in range(3):
            await timed("redis", redis.xadd("bare", {"pb": payload}))
    await asyncio.gather(link.aclose(), redis.aclose())
    return times_s


def measure(options):
    redis, spawn = RedisServer(options.home), multiprocessing.get_context("spawn")
    redis.start()
    written_s = spawn.RawValue("d", 0)
    readers = [
        spawn.Process(target=each, args=(redis.url, written_s), daemon=True)
        for each in (bare_reader, gateway)
    ]
    daemon = Daemon(
        options.home / "log", "gateway", "--gripper", "sim:rg2-ft", "--redis", redis.url, "--port", 0
    )
    try:
        for reader in readers:
            reader.start()
        memory_mb = psutil.Process(daemon.wait().process.pid).memory_info().rss / 1e6
        times_s = asyncio.run(time_commands(redis.url, written_s, 100 if options.quick else 600))
    finally:
        for each in (*readers, daemon, redis):
            each.kill()
    times_s["all_commands"] = times_s["grip"] + times_s["release"] + times_s["stop"]
    us = {
        name: dict(zip(("p50", "p99"), 1e6 * np.quantile(each, [0.5, 0.99]), strict=True))
        for name, each in times_s.items()
    }
    ratios = {f"{p}_vs_redis": us["all_commands"][p] / us["redis"][p] for p in ("p50", "p99")}
    return {"microseconds": us, **ratios, "gateway_mb": memory_mb}


if __name__ == "__main__":
    common.run(measure)
