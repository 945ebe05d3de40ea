"""Fifty simulated robots pick every 5 s against real processes, with TLS, while parts are killed.

The gateway that is killed is a `softgrip gateway` process on a Modbus mock, so that its fruit
outlives it; the other 49 share one process. All but three robots bring their own boxes, because two
cores cannot also run the detector on ten frames a second.
"""

import collections
import contextlib
import json
import math
import multiprocessing
import threading
import time

import common

import numpy as np
import sqlalchemy as sa

from robots import PERIOD_S, Program, cpu_by_part_s, frames, host_gateways
from softgrip import Client
from softgrip.db import schema
from softgrip.outcomes import state_name
from softgrip.settings import reveal
from softgrip.v1.command_pb2 import PICK_STATE_HOLDING
from tests.gateway.mocks import MockRG2FT, TcpWire
from tests.proxy import Proxy
from tests.servers import Fleet, Postgres, postgres_programs
from tests.support import Daemon, succeeds, wait_for

ROBOTS, DETECTING = 50, 3
KILLED, CUT = 0, 1  # which robots suffer a fault of their own
COMMAND_LIFE_S = 2.0
OUTAGE_S = 1.5
SERVICES = ("picker", "vision", "hardness", "relaxation")


class Logged(MockRG2FT):
    """Notes when each write came."""

    def write(self, address, value):
        vars(self).setdefault("timed", []).append((time.monotonic(), address, value))
        super().write(address, value)


class Farm:
    def __init__(self, fleet, postgres, folder, stack):
        self.fleet, self.postgres, self.folder, self.returns = fleet, postgres, folder, {}
        self.wire, self.mock = Proxy(fleet.redis.port), Logged("rg2-ft")
        self.settings = [
            fleet.admit(f"robot-{n}", redis_port=self.wire.port if n == CUT else None) for n in range(ROBOTS)
        ]
        self.modbus = stack.enter_context(contextlib.closing(TcpWire(self.mock)))
        self.host = multiprocessing.get_context("spawn").Process(
            target=host_gateways, args=(self.settings[1:], folder)
        )
        self.host.start()
        stack.callback(self.host.kill)
        self.start_gateway()
        stack.callback(lambda: self.gateway.kill())
        self.done, seen = threading.Event(), [list(frames(folder, boxes)) for boxes in (True, False)]
        self.programs = [
            Program(each, seen[n >= ROBOTS - DETECTING], 0, self.done) for n, each in enumerate(self.settings)
        ]
        for program in self.programs:
            wait_for(lambda program=program: succeeds(program.robot.status))

    def start_gateway(self):
        own = self.settings[KILLED]
        names = ("robot", "tls_ca", "tls_name", "picker_address", "relaxation_address")
        environment = {f"SOFTGRIP_{name.upper()}": str(getattr(own, name)) for name in names}
        environment |= {"SOFTGRIP_TOKEN": reveal(own.token), "SOFTGRIP_REDIS_URL": reveal(own.redis_url)}
        self.gateway = Daemon(
            self.folder / "gateway.log", "gateway", "--gripper", self.modbus.url, "--port", 0, **environment
        )

    def start(self):
        for n, program in enumerate(self.programs):
            program.start_s = time.monotonic() + PERIOD_S * n / ROBOTS
            program.start()

    def cpu_s(self):
        return cpu_by_part_s(self.fleet, self.postgres)

    def in_mid_hold(self, robot):
        program = self.programs[robot]
        wait_for(
            lambda: (
                (pick := program.held)
                and (record := succeeds(lambda: program.robot.get_pick(pick.pick_id)))
                and record.result.state == PICK_STATE_HOLDING
            )
        )

    def fault(self, name):
        """Take a part away and bring it back."""
        fleet, replicas = self.fleet, [each for each in self.fleet.ports if each.startswith(name)]
        if name in ("gateway", "link"):
            self.in_mid_hold(KILLED if name == "gateway" else CUT)
        away, back = {
            "redis": (fleet.redis.kill, fleet.redis.start),
            "database": (lambda: self.postgres.kill(), lambda: self.postgres.start()),
            "gateway": (self.gateway.kill, lambda: (self.start_gateway(), self.gateway.wait())),
            "link": (self.wire.cut, self.wire.mend),
        }.get(name) or (
            lambda: [fleet.daemons[each].kill() for each in replicas],
            lambda: [daemon.wait() for daemon in [fleet.start(each) for each in replicas]],
        )
        away()
        time.sleep(OUTAGE_S)
        back()
        back_s = self.returns[name] = time.monotonic()
        wait_for(
            lambda: any(
                at_s > back_s for program in self.affected(name) for at_s in [*program.sent_s.values()]
            )
        )

    def affected(self, fault):
        return {"gateway": [self.programs[KILLED]], "link": [self.programs[CUT]]}.get(fault, self.programs)

    def roll(self):
        for name, daemon in list(self.fleet.daemons.items()):
            daemon.process.terminate()
            daemon.process.wait()
            self.fleet.start(name).wait()
            time.sleep(2)

    def witnessed(self):
        """Each grip that a gripper really began, by pick id."""
        grips = [json.loads(line) for line in (self.folder / "witnessed.jsonl").read_text().splitlines()]
        program = self.programs[KILLED]
        sent = sorted((at_s, pick_id) for pick_id, at_s in program.sent_s.items())
        for (at_s, pick_id), (until_s, _) in zip(sent, [*sent[1:], (math.inf, None)], strict=True):
            if forces := [
                (t, value / 10)
                for t, address, value in self.mock.timed
                if address == 2 and at_s < t < until_s
            ]:
                truth = {
                    "peak_n": self.mock.rig.fruit.peak_force_n,
                    "dropped": self.mock.rig.fruit.dropped,
                    "ruptured": self.mock.rig.fruit.ruptured,
                }
                grips.append(
                    {
                        "pick_id": pick_id,
                        "began_s": forces[0][0],
                        "setting_n": max(n for _, n in forces),
                        **truth,
                    }
                )
        return grips


def audit(farm):
    planned = {pick_id: each for program in farm.programs for pick_id, each in program.planned.items()}
    sent_s = {pick_id: at_s for program in farm.programs for pick_id, at_s in program.sent_s.items()}
    told = {
        pick_id: state_name(state) for program in farm.programs for pick_id, state in program.finished.items()
    }
    with farm.fleet.engine.connect() as db:
        stored = dict(db.execute(sa.select(schema.picks.c.pick_id, schema.picks.c.state)).all())
    grips = farm.witnessed()
    limits_n = {pick_id: pick.order.window.limit_n for pick_id, (_, pick) in planned.items()}
    lost = {pick_id for pick_id in planned if stored.get(pick_id, "gripping") in ("gripping", "holding")}
    lost |= {pick_id for pick_id, state in told.items() if stored.get(pick_id) != state}
    lost |= {g["pick_id"] for g in grips if stored.get(g["pick_id"]) in (None, "planned", "refused")}

    def resumed_s(name, back_s):
        """Until a gripper moves for a plan that was answered after the part came back."""
        own = {pick_id: at_s for program in farm.affected(name) for pick_id, at_s in program.sent_s.items()}
        return min((g["began_s"] - back_s for g in grips if own.get(g["pick_id"], 0) > back_s), default=None)

    return {
        "picks": len(grips),
        "outcomes": collections.Counter(stored[pick_id] for pick_id in sent_s),
        "over_limit": sum(
            max(1.25 * g["setting_n"], g["peak_n"]) > limits_n[g["pick_id"]] + 1e-6 for g in grips
        ),
        # A tenth of a second for the gripper's own wire and the witness's clock.
        "stale_commands": sum(g["began_s"] > sent_s[g["pick_id"]] + COMMAND_LIFE_S + 0.1 for g in grips),
        "gripped_twice": len(grips) - len({g["pick_id"] for g in grips}),
        "lost_records": len(lost),
        "doubled_records": sum(
            state not in ("planned", "refused") for pick_id, state in stored.items() if pick_id not in sent_s
        ),
        "dropped_or_ruptured": sum(g["dropped"] or g["ruptured"] for g in grips),
        "recovery_s": {name: resumed_s(name, back_s) for name, back_s in farm.returns.items()},
    }


def sizing(cpu_ms, detector_ms):
    """Cores at 60 % load, if every frame goes through the detector."""
    cpu_ms = dict(cpu_ms)
    cpu_ms["vision"] += detector_ms * (1 - DETECTING / ROBOTS)
    return {
        robots: {name: each / 1000 * robots / PERIOD_S / 0.6 for name, each in cpu_ms.items()}
        for robots in (10, 100, 1000)
    }


def detector_cost_ms(farm):
    def cost_ms(program):
        before_s = farm.cpu_s()["vision"]
        for frame in program.frames * 2:
            program.robot.plan(frame)
        return 1000 * (farm.cpu_s()["vision"] - before_s) / (2 * len(program.frames))

    farm.programs[-1].robot.plan(farm.programs[-1].frames[0])  # loads it
    return cost_ms(farm.programs[-1]) - cost_ms(farm.programs[0])


def measure(options):
    with contextlib.ExitStack() as stack:
        if postgres := Postgres() if postgres_programs() else None:
            postgres.start()
            stack.callback(postgres.remove)
        replicas = dict.fromkeys(SERVICES, 1) | {"picker": 1 if options.quick else 2}
        fleet = stack.enter_context(Fleet(options.home, postgres and postgres.new_database(), **replicas))
        farm = Farm(fleet, postgres, options.home, stack)
        detector_ms = detector_cost_ms(farm)

        farm.start()
        time.sleep(1 if options.quick else PERIOD_S)
        before, calm_s = farm.cpu_s(), 4 if options.quick else 4 * PERIOD_S
        plans = -sum(len(program.seconds["plan"]) for program in farm.programs)
        time.sleep(calm_s)
        plans += sum(len(program.seconds["plan"]) for program in farm.programs)
        cpu_ms = {name: 1000 * seconds / plans for name, seconds in (farm.cpu_s() - before).items()}
        latency_ms = {
            call: dict(
                zip(
                    ("p50", "p99"),
                    1000 * np.quantile([s for p in farm.programs for s in p.seconds[call]], [0.5, 0.99]),
                    strict=True,
                )
            )
            for call in ("plan", "grip", "release")
        }

        faults = ["link", "redis", "picker"] if options.quick else ["link", "gateway", "redis", *SERVICES]
        for name in faults + ["database"] * bool(postgres and not options.quick):
            farm.fault(name)
            time.sleep(1 if options.quick else 2 * PERIOD_S)
        if not options.quick:
            farm.roll()
        farm.done.set()
        for program in farm.programs:
            program.join(60)
        with contextlib.ExitStack() as clients:
            for settings in farm.settings:
                robot = clients.enter_context(Client(settings=settings))
                wait_for(lambda robot=robot: robot.status().spooled == 0)
        return {
            "robots": ROBOTS,
            "database": "postgresql" if postgres else "sqlite",
            "faults": len(farm.returns),
            "rolling_restart": not options.quick,
            **audit(farm),
            "latency_ms_without_faults": latency_ms,
            "cpu_ms_per_pick": cpu_ms | {"detector": detector_ms},
            "cores": sizing(cpu_ms, detector_ms),
        }


if __name__ == "__main__":
    common.run(
        measure,
        safety=(
            "over_limit",
            "stale_commands",
            "gripped_twice",
            "lost_records",
            "doubled_records",
            "dropped_or_ruptured",
        ),
    )
