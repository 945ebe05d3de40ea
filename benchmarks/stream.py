"""The relaxation stream: server CPU against a bare grpc.aio echo, latency at 20 Hz, and memory."""

import asyncio
import subprocess
import sys
import time

import common

import grpc
import numpy as np
import psutil

from softgrip.v1.common_pb2 import Sample
from softgrip.v1.relaxation_pb2 import ForecastRequest
from softgrip.v1.relaxation_pb2_grpc import RelaxationServiceStub
from tests.support import Daemon

ECHO = """
import asyncio, grpc
from softgrip.v1 import relaxation_pb2 as pb, relaxation_pb2_grpc as rpc

class Echo(rpc.RelaxationServiceServicer):
    async def Forecast(self, requests, context):
        while (request := await context.read()) is not grpc.aio.EOF:
            await context.write(pb.ForecastResponse(time_s=request.samples[0].time_s))

async def main():
    server = grpc.aio.server()
    rpc.add_RelaxationServiceServicer_to_server(Echo(), server)
    port = server.add_insecure_port("127.0.0.1:0")
    await server.start()
    print(port, flush=True)
    await server.wait_for_termination()

asyncio.run(main())
"""


def messages(count):
    """A one-second squeeze and a hold, at 20 Hz."""
    time_s = np.arange(count) / 20
    depth_mm = np.minimum(time_s, 1)
    force_n = 4 * depth_mm**1.5 * np.maximum(time_s - 0.5, 0.5) ** -0.08 + np.random.default_rng(0).normal(
        0, 0.1, count
    )
    rows = zip(time_s, force_n, 60 - depth_mm, strict=True)
    return [ForecastRequest(samples=[Sample(time_s=t, force_n=f, width_mm=w)]) for t, f, w in rows]


async def drive(address, streams, requests, period_s=0.0):
    """Every round trip's seconds. With a period, each counts from when its sample was due."""
    trips_s = []

    async def one(stub, due_s):
        call = stub.Forecast()
        for request in requests:
            if period_s:
                due_s += period_s
                await asyncio.sleep(due_s - time.monotonic())
            await call.write(request)
            await call.read()
            trips_s.append(time.monotonic() - due_s)
        await call.done_writing()
        assert await call.code() == grpc.StatusCode.OK

    async with grpc.aio.insecure_channel(address) as channel:
        await channel.channel_ready()
        now_s, stub = time.monotonic(), RelaxationServiceStub(channel)
        await asyncio.gather(*(one(stub, now_s + 0.2 + period_s * n / streams) for n in range(streams)))
    return trips_s


async def cpu_us(process, address, requests):
    before_s = sum(process.cpu_times()[:2])
    count = len(await drive(address, 100, requests))
    return 1e6 * (sum(process.cpu_times()[:2]) - before_s) / count


async def compare(options, servers):
    requests = messages(100 if options.quick else 200)
    for _, address in servers.values():
        await drive(address, 10, requests[:30])
    runs = [
        {name: await cpu_us(*server, requests) for name, server in servers.items()}
        for _ in range(2 if options.quick else 5)
    ]
    cpu = {name: np.median([run[name] for run in runs]) for name in servers}
    latency_ms = {}
    for streams in (1, 50, 200):
        for name, (_, address) in servers.items():
            trips_s = await drive(address, streams, requests[: 30 if options.quick else 200], 0.05)
            p50, p99 = 1000 * np.quantile(trips_s, [0.5, 0.99])
            latency_ms[f"{name}_{streams}_streams"] = {"p50": p50, "p99": p99}
    (process, address), memory_mb = servers["softgrip"], {}
    for hundreds in range(1, 11 if options.quick else 101):
        await drive(address, 100, requests[20:24])
        if hundreds in (1, 10, 100):
            memory_mb[f"after_{100 * hundreds}_streams"] = process.memory_info().rss / 1e6
    return {
        "cpu_us_per_sample": cpu,
        "cpu_vs_echo": cpu["softgrip"] / cpu["echo"],
        "latency_ms_at_20_hz": latency_ms,
        "memory_mb": memory_mb,
    }


def measure(options):
    service = Daemon(options.home / "log", "serve", "relaxation", "--port", 0)
    echo = subprocess.Popen([sys.executable, "-c", ECHO], stdout=subprocess.PIPE, text=True)
    try:
        servers = {
            "echo": (psutil.Process(echo.pid), f"127.0.0.1:{int(echo.stdout.readline())}"),
            "softgrip": (psutil.Process(service.process.pid), service.wait().address),
        }
        return asyncio.run(compare(options, servers))
    finally:
        service.kill()
        echo.kill()


if __name__ == "__main__":
    common.run(measure)
