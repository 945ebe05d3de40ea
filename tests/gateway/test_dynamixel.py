import asyncio
import contextlib
from pathlib import Path

import pytest

from softgrip.errors import InputError
from softgrip.grippers import GripperError, Move
from softgrip.v1 import command_pb2 as pb
from softgrip_gateway.drivers import open_bare_driver, open_driver
from softgrip_gateway.drivers.linkage import Linkage
from tests.gateway.bench import fall, order, outcome
from tests.gateway.mocks import gateway_on
from tests.gateway.servo import LINKAGE, MockServo, crc, framed, newtons
from tests.support import eventually

READ, WRITE = 2, 3


@pytest.fixture
def plug(tmp_path):
    with contextlib.ExitStack() as stack:
        yield lambda **options: stack.enter_context(contextlib.closing(MockServo(tmp_path, **options)))


def commissioned(cli, servo):
    rows = [
        f"{percent},{newtons(4 * percent) * error}" for percent in (30, 60, 100) for error in (0.98, 1, 1.02)
    ]
    Path("cell.csv").write_text("\n".join(["setting_percent,force_n", *rows]))
    cli.text("gripper", "home", servo.url, "--yes")
    cli.text("gripper", "calibrate", servo.url, "cell.csv")
    return servo


@pytest.fixture
def servo(cli, plug):
    return commissioned(cli, plug())


def test_the_mock_frames_as_the_manual_does():
    assert crc(bytes.fromhex("FFFFFD0001030001")) == bytes.fromhex("194E")
    assert framed(bytes.fromhex("0284000400")) == bytes.fromhex("FFFFFD0001070002840004001D15")


@pytest.mark.parametrize(("model", "unit_ma", "limit"), [(1200, 1, 400), (1020, 2.69, 148)])
def test_check_only_reads_and_home_writes_the_eeprom_once(cli, plug, model, unit_ma, limit):
    servo = plug(model=model, unit_ma=unit_ma)
    assert "run `softgrip gripper home`" in cli.text("gripper", "check", servo.url)
    assert servo.writes == []
    for _ in range(2):
        cli.text("gripper", "home", servo.url, "--yes")
    assert [address for address in servo.writes if address < 64] == [11, 38]
    assert (servo["mode"], servo["current_limit"], servo["torque"]) == (5, limit, 0)
    assert cli.json("gripper", "check", servo.url)["width_mm"] == 30


def test_what_cannot_cap_a_force_is_refused_by_name(cli, plug):
    assert "XL430 cannot sense current" in cli.error("gripper", "home", plug(model=1060).url, "--yes")
    assert "model 311" in cli.error("gripper", "check", plug(model=311).url)
    assert "check its power, id and baud" in cli.error("gripper", "check", plug().url + "&unit=2")
    assert "0 to 252" in cli.error("gripper", "check", plug().url + "&unit=254")
    assert "linkage=FILE" in cli.error("gripper", "check", f"dynamixel://{Path.cwd()}/no-such-port")
    assert "cannot reach" in cli.error(
        "gripper", "check", f"dynamixel://{Path.cwd()}/no?linkage=fingers.toml"
    )


@pytest.mark.parametrize(("fate", "expected"), [(None, "picked stopped"), (fall, "dropped force_lost")])
async def test_a_berry_is_held_through_lost_answers_and_a_drop_is_no_rupture(servo, home, fate, expected):
    servo.lost = [(READ, "answer"), (WRITE, "answer"), (READ, "request")] * 3
    servo["watchdog"], eeprom = -1, len(servo.writes)
    async with gateway_on(servo.url, home) as send:
        assert outcome(await send(grip=order())) == "holding"
        await send(stop=pb.Signal())
        servo.lost.append((READ, "answer"))
        await eventually(lambda: not servo.lost)
        assert servo.fruit.force_n > 2.5
        if fate:
            fate(servo.fruit)
            await asyncio.sleep(1)
        reply = await send(release=pb.Signal())
    assert (outcome(reply), reply.result.force_source) == (expected, pb.FORCE_SOURCE_ESTIMATED)
    assert servo.fruit.peak_force_n <= 3.3
    assert min(servo.writes[eeprom:]) >= 64


async def test_after_a_power_cut_the_current_is_capped_before_the_torque_comes_on(servo, home):
    with contextlib.closing(open_driver(servo.url, home)) as gripper:
        await gripper.move(Move(28, 3))
        with servo.lock:
            servo.power_up()
            servo.writes.clear()
        await gripper.move(Move(10, 3))
        await eventually(lambda: servo.fruit.force_n > 2.5)
    assert servo.writes.index(102) < servo.writes.index(108) < servo.writes.index(64)
    assert servo.fruit.peak_force_n <= 3


async def test_a_write_that_never_arrived_is_not_repeated(servo, home):
    with contextlib.closing(open_driver(servo.url, home)) as gripper:
        await gripper.move(Move(28, 3))
        servo.lost, goal = [(WRITE, "request")], servo["goal"]
        with pytest.raises(GripperError, match="missed a write"):
            await gripper.move(Move(10, 4))
    assert servo["goal"] == goal


async def test_a_fault_is_named_and_home_clears_it(servo, home):
    with contextlib.closing(open_bare_driver(servo.url, home)) as driver:
        servo["fault"] = 32
        with pytest.raises(GripperError, match="overload"):
            await driver.read()
        await driver.home()
        servo["velocity"] = 0
        assert not (await driver.read()).stalled


def test_another_linkage_needs_another_calibration(servo, cli):
    assert cli.json("gripper", "check", servo.url)["profile"]["calibrated"]
    Path(servo.url.partition("=")[2]).write_text(LINKAGE.replace("400", "800"))
    assert not cli.json("gripper", "check", servo.url)["profile"]["calibrated"]


def test_a_linkage_may_curve_and_is_never_driven_past_its_ends(tmp_path):
    (path := tmp_path / "l.toml").write_text(LINKAGE.replace("}]", "}, { position = 2500, width_mm = 20 }]"))
    linkage = Linkage.read(path)
    assert [linkage.position(width_mm) for width_mm in (-5, 10, 30, 99)] == [3000, 2750, 1750, 1000]
    assert [linkage.width_mm(position) for position in (2750, 1750)] == [10, 30]
    for old, new, cause in [
        ("2500", "500", "only rise"),
        ("3000", "5000", "4095"),
        ("max_", "", "max_current_ma"),
    ]:
        (bad := tmp_path / "bad.toml").write_text(path.read_text().replace(old, new))
        with pytest.raises(InputError, match=cause):
            Linkage.read(bad)
