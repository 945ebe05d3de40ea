"""Calibration and pads, for a driver that knows nothing of either."""

import asyncio
import contextlib
import io
import json
import math
import sys
from pathlib import Path

import pytest

from softgrip.grippers import Move, Reading, load_profile
from softgrip.v1.command_pb2 import GripperProfile
from softgrip_gateway import drivers
from softgrip_gateway.drivers import open_driver, parse_address
from softgrip_gateway.drivers.calibration import ForceTable, Pads, Stall
from softgrip_gateway.drivers.commissioning import Commissioned, measure_pads
from softgrip_sim.clock import VirtualLoop
from softgrip_sim.physics.conditions import MODERATE
from softgrip_sim.physics.rig import PhysicsRig

URL = "acme://127.0.0.1:1"
NEWTONS = "setting_n,force_n\n2,3\n4,6\n8,12\n"
PERCENTS = "setting_percent,force_n\n20,3\n40,6\n80,12\n"


class Acme:
    """Only the four methods. It stalls on a 20 mm gauge, reads 2 mm too wide, and has soft pads."""

    def __init__(self, address):
        self.profile = GripperProfile(name="acme", floor_n=2, max_n=10, tolerance=0.2, stroke_mm=50)
        self.width_mm, self.stalled, self.sent = 50, False, []
        Acme.last = self

    async def read(self):
        return Reading(asyncio.get_running_loop().time(), self.width_mm, (), False, self.stalled)

    async def move(self, move):
        self.sent.append(move)
        self.width_mm = max(move.width_mm, 22 - 0.3 * move.setting_n)
        self.stalled = self.width_mm > move.width_mm

    async def halt(self):
        pass

    def close(self):
        pass


class InPercent(Acme):
    def __init__(self, address):
        super().__init__(address)
        self.profile.set_in_percent = True

    async def move_at(self, percent, width_mm):
        self.sent.append((percent, width_mm))

    async def home(self):
        self.sent.append("home")


@pytest.fixture
def install(tmp_path, monkeypatch):
    def install(driver):
        (info := tmp_path / "acme-1.0.dist-info").mkdir()
        (info / "METADATA").write_text("Name: acme\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[softgrip.grippers]\nacme = {__name__}:{driver.__name__}\n")
        monkeypatch.syspath_prepend(tmp_path)

    return install


def calibrate(cli, text):
    Path("cell.csv").write_text(text)
    return cli("gripper", "calibrate", URL, "cell.csv")


@pytest.mark.parametrize(
    ("driver", "text", "sent"),
    [(Acme, NEWTONS, Move(30, 3)), (InPercent, PERCENTS, (30, 30))],
)
def test_any_driver_is_calibrated_once_and_no_more(install, cli, home, driver, text, sent):
    install(driver)
    assert "until `softgrip gripper calibrate`" in cli.text("gripper", "check", URL)
    assert calibrate(cli, text).code == 0
    gripper = open_driver(URL, home)
    asyncio.run(gripper.move(Move(30, 4.5)))
    assert (gripper.profile.calibrated, gripper.profile.floor_n, Acme.last.sent) == (True, 3, [sent])


def test_a_table_in_the_wrong_unit_is_refused(install, cli):
    install(Acme)
    assert "give a column setting_n" in calibrate(cli, PERCENTS).err
    assert "acme needs no homing" in cli.error("gripper", "home", URL, "--yes")


def test_a_driver_in_newtons_is_calibrated_by_prompt(install, cli, monkeypatch):
    install(Acme)
    monkeypatch.setattr(drivers.commissioning, "_START_S", 0)
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n" + "2.2\n4.4\n6.6\n8.8\n11\n" * 3))
    assert cli.json("gripper", "calibrate", URL)["rows"][1] == {"setting_n": 4, "force_n": pytest.approx(4.4)}


def test_a_table_of_the_first_release_still_opens(install, home):
    install(InPercent)
    (path := parse_address(URL, home).calibration_paths[0]).parent.mkdir(parents=True)
    path.write_text(json.dumps({"format_version": 1, "rows": [[20, 2], [60, 4], [100, 8]], "tolerance": 0.1}))
    asyncio.run(open_driver(URL, home).move(Move(30, 6)))
    assert Acme.last.sent == [(80, 30)]


def test_a_calibration_is_saved_where_the_systemd_unit_looks(install, cli, tmp_path, monkeypatch):
    unit = (Path(__file__).parents[2] / "deploy" / "softgrip-gateway.service").read_text()
    assert "SOFTGRIP_HOME=%S/softgrip" in unit
    assert f"EnvironmentFile={drivers.SERVICE_SETTINGS}/" in unit
    install(InPercent)
    monkeypatch.setenv("HOME", str(tmp_path / "person"))
    monkeypatch.delenv("SOFTGRIP_HOME")
    monkeypatch.setattr(drivers, "SERVICE_SETTINGS", tmp_path)
    monkeypatch.setattr(drivers, "SERVICE_HOME", state := tmp_path / "state")
    assert calibrate(cli, PERCENTS).code == 0
    monkeypatch.setenv("SOFTGRIP_HOME", str(state))
    assert cli.json("gripper", "check", URL)["profile"]["calibrated"]


def test_measured_pads_come_out_of_every_width(install, cli, home):
    install(Acme)
    measured = cli.json("gripper", "pads", URL, "--gauge-mm", 20, "--yes")
    assert (measured["offset_mm"], measured["pads_mm_n"]) == pytest.approx((-2, 0.3))
    gripper = open_driver(URL, home)
    asyncio.run(gripper.move(Move(30, 3)))
    assert (Acme.last.width_mm, asyncio.run(gripper.read()).width_mm) == pytest.approx((32, 30))
    assert gripper.profile.stroke_mm == pytest.approx(48)
    assert "is it the 49 mm gauge" in cli.error("gripper", "pads", URL, "--gauge-mm", 49, "--yes")


@pytest.mark.parametrize(("pad_n_mm", "offset_mm"), [(3, -1), (10, 0.7), (100, 0)])
def test_pads_are_measured_on_the_physics_rig(pad_n_mm, offset_mm):
    async def measure():
        exact = {"pad_n_mm": pad_n_mm, "finger_offset_mm": offset_mm, "backlash_mm": 0}
        rig = PhysicsRig(load_profile("rg2-ft"), MODERATE.but(**{k: (v, v) for k, v in exact.items()}))
        rig.present_gauge(17)
        return await measure_pads(rig, 17)

    with contextlib.closing(VirtualLoop()) as loop:
        pads = loop.run_until_complete(measure())
    assert math.isclose(pads.pads_mm_n, 2 / pad_n_mm, abs_tol=0.05)
    assert math.isclose(pads.offset_mm, offset_mm, abs_tol=0.2)


@pytest.mark.parametrize("seed", range(6))
def test_a_measured_stall_bounds_later_ones_and_is_not_far_above_them(seed):
    async def measure():
        rig = PhysicsRig(load_profile("rg2-ft"), MODERATE, seed)
        rig.present_gauge(17)
        stall = (await measure_pads(rig, 17)).stall
        peaks_n = []
        for _ in range(5):
            for width_mm in 25, 0:
                rig.mechanism.world.peak_pad_n = 0
                await rig.move(Move(width_mm, 3))
                for _ in range(60):
                    await asyncio.sleep(0.05)
                    rig.catch_up()
            peaks_n.append(rig.mechanism.world.peak_pad_n)
        return stall, peaks_n

    with contextlib.closing(VirtualLoop()) as loop:
        stall, peaks_n = loop.run_until_complete(measure())
    assert max(peaks_n) < stall.highest_n < 1.35 * max(peaks_n)


@pytest.mark.parametrize(("weakest_n", "stall_n"), [(2, 2.5), (4, 0)])
def test_a_calibration_that_moves_the_floor_voids_the_stall(weakest_n, stall_n):
    table = ForceTable(rows=[(2, weakest_n), (8, 12)], tolerance=0.1, unit="n")
    pads = Pads(offset_mm=0, pads_mm_n=0.3, stall=Stall(floor_n=2, highest_n=2.5))
    assert Commissioned(Acme(None), table, pads).profile.stall_n == stall_n
