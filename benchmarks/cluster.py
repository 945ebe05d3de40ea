"""What a thin robot's pick costs the cluster in CPU, outside vision and relaxation, by its replicas.

Simulated robots each plan a frame of two berries, grip one and release it, every 5 s, with TLS and
PostgreSQL. Their leases, their uploads and the replicas' own background work all count.
"""

import contextlib
import multiprocessing
import threading
import time

import common

from robots import PERIOD_S, Program, cpu_by_part_s, frames, host_gateways
from tests.servers import Fleet, Postgres
from tests.support import succeeds, wait_for


def cost_ms(folder, postgres, replicas, robots, seconds):
    folder.mkdir()
    with contextlib.ExitStack() as stack:
        fleet = stack.enter_context(
            Fleet(folder, postgres.new_database(), picker=replicas, vision=1, hardness=1)
        )
        settings, done = [fleet.admit(f"robot-{n}") for n in range(robots)], threading.Event()
        host = multiprocessing.get_context("spawn").Process(
            target=host_gateways, args=(settings, folder, False)
        )
        host.start()
        stack.callback(host.kill)
        seen = list(frames(folder, with_boxes=True))
        programs = [Program(each, seen, 0, done) for each in settings]
        for program in programs:
            wait_for(lambda program=program: succeeds(program.robot.status), 120)
        for n, program in enumerate(programs):
            program.start_s = time.monotonic() + PERIOD_S * n / robots
            program.start()

        def picks():
            return sum(len(program.finished) for program in programs)

        wait_for(lambda: picks() >= robots, 120)
        before_s, before = cpu_by_part_s(fleet, postgres), picks()
        time.sleep(seconds)
        used_s, count = cpu_by_part_s(fleet, postgres) - before_s, picks() - before
        done.set()
        for program in programs:
            program.join(60)
    parts = {name: 1000 * each / count for name, each in used_s.items() if name != "vision"}
    return {"picks": count, **parts, "total": sum(parts.values())}


def measure(options):
    robots, seconds = options.robots, 8 if options.quick else 40
    postgres = Postgres()
    postgres.start()
    try:
        costs = {
            replicas: cost_ms(options.home / str(replicas), postgres, replicas, robots, seconds)
            for replicas in ((1,) if options.quick else (1, 4))
        }
    finally:
        postgres.remove()
    return {"robots": robots, "cpu_ms_per_pick_by_replicas": costs}


if __name__ == "__main__":
    common.run(measure, robots={"type": int, "default": 40})
