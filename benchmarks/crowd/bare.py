"""The rival: a gRPC call over TLS whose bytes go straight into the same table by a binary COPY.

It parses nothing, checks nothing, and serves nothing else.
"""

import asyncio
import contextlib
import multiprocessing

import grpc
import psutil
import psycopg

from tests.support import free_port

_OPTIONS = [("grpc.max_receive_message_length", -1)]
_CALLERS = 16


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


async def cpu_ms_per_pick(postgres, secrets, url, batches):
    """Of the bare server and PostgreSQL."""
    port, empty = free_port(), postgres.new_database()
    server = multiprocessing.get_context("spawn").Process(target=serve, args=(port, secrets, empty))
    server.start()
    first, *calls = encoded(url, batches)
    trust = grpc.ssl_channel_credentials((secrets / "ca.crt").read_bytes())
    named = [("grpc.ssl_target_name_override", "softgrip"), ("grpc.enable_http_proxy", 0)]
    try:
        async with grpc.aio.secure_channel(f"127.0.0.1:{port}", trust, named) as channel:
            insert, waiting = channel.unary_unary("/Bare/Insert"), iter(calls)

            async def send():
                for rows in waiting:
                    await insert(rows)

            await insert(first, wait_for_ready=True, timeout=60)
            before_s = cpu_s(server.pid) + cpu_s(postgres.process.pid)
            await asyncio.gather(*(send() for _ in range(_CALLERS)))
            used_s = cpu_s(server.pid) + cpu_s(postgres.process.pid) - before_s
    finally:
        server.kill()
    return 1000 * used_s / sum(map(len, batches[1:]))


def cpu_s(pid):
    """With its children."""
    total_s = 0
    for process in (psutil.Process(pid), *psutil.Process(pid).children()):
        with contextlib.suppress(psutil.NoSuchProcess):
            total_s += sum(process.cpu_times()[:4])
    return total_s
