"""The rival: a gRPC call over TLS whose bytes go straight into the same table by a binary COPY.

It parses nothing, checks nothing, and serves nothing else.
"""

import asyncio
import contextlib
import multiprocessing
import random
import time

import grpc
import psutil
import psycopg

from softgrip.rpc import channel as product
from tests.support import free_port

_OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.http2.min_ping_interval_without_data_ms", 5000)]


def serve(port, secrets, url):
    async def insert(rows, context):
        with cursor.copy("COPY picks FROM STDIN (FORMAT binary)") as copy:
            copy.write(rows)
        return b""

    async def main():
        handler = grpc.method_handlers_generic_handler(
            "Bare", {"Insert": grpc.unary_unary_rpc_method_handler(insert)}
        )
        server = grpc.aio.server(handlers=[handler], options=_OPTIONS)
        pair = (secrets / "tls.key").read_bytes(), (secrets / "tls.crt").read_bytes()
        server.add_secure_port(f"127.0.0.1:{port}", grpc.ssl_server_credentials([pair]))
        await server.start()
        await server.wait_for_termination()

    cursor = psycopg.connect(url, autocommit=True).cursor()
    asyncio.run(main())


def encoded(url, batches):
    """Each batch of pick ids as the rows that the product stored for them."""
    with psycopg.connect(url) as db:
        for ids in batches:
            query = "COPY (SELECT * FROM picks WHERE pick_id = ANY(%s)) TO STDOUT (FORMAT binary)"
            with db.cursor().copy(query, [ids]) as copy:
                yield b"".join(copy)


async def cpu_ms_per_pick(postgres, secrets, url, batches, callers, seconds=0):
    """With PostgreSQL's. Each caller has a connection, and spreads its calls over `seconds`."""
    port, empty = free_port(), postgres.new_database()
    server = multiprocessing.get_context("spawn").Process(target=serve, args=(port, secrets, empty))
    server.start()
    calls, trust = (
        list(encoded(url, batches)),
        grpc.ssl_channel_credentials((secrets / "ca.crt").read_bytes()),
    )
    options = [*product._OPTIONS, ("grpc.ssl_target_name_override", "softgrip")]

    async def send(channel, its_calls):
        insert = channel.unary_unary("/Bare/Insert")
        for rows, due_s in zip(its_calls, sorted(random.uniform(0, seconds) for _ in its_calls), strict=True):
            await asyncio.sleep(began_s + due_s - time.monotonic())
            await insert(rows)

    async with contextlib.AsyncExitStack() as stack:
        stack.callback(server.kill)
        channels = []
        for _ in range(callers):  # the handshakes are left out of its cost
            channels.append(
                await stack.enter_async_context(grpc.aio.secure_channel(f"127.0.0.1:{port}", trust, options))
            )
            await asyncio.wait_for(channels[-1].channel_ready(), 60)
        before_s, began_s = cpu_s(server.pid) + cpu_s(postgres.process.pid), time.monotonic()
        await asyncio.gather(*(send(channel, calls[n::callers]) for n, channel in enumerate(channels)))
        used_s = cpu_s(server.pid) + cpu_s(postgres.process.pid) - before_s
    return 1000 * used_s / sum(map(len, batches))


def cpu_s(pid):
    """With its children."""
    total_s = 0
    for process in (psutil.Process(pid), *psutil.Process(pid).children()):
        with contextlib.suppress(psutil.NoSuchProcess):
            total_s += sum(process.cpu_times()[:4])
    return total_s
