"""Two pickers and their gateways on one real Redis."""

import asyncio
from datetime import UTC

import psycopg
import pytest

from softgrip import load_frame
from softgrip.auth.credentials import Credentials
from softgrip.grippers import load_profile
from softgrip.link.memory import MemoryLink
from softgrip.models.blobs import Blobs
from softgrip.rpc.server import Server
from softgrip.settings import load_settings
from softgrip.v1 import picker_pb2 as pb
from softgrip.v1.command_pb2 import PICK_STATE_HOLDING, PICK_STATE_PICKED, Command, Signal, Stamp
from softgrip.v1.vision_pb2 import Image
from softgrip_app.wiring import assembling
from softgrip_picker.fleet import Fleet
from softgrip_picker.frames import Frames
from softgrip_picker.recorder import void_grip
from tests.gateway.bench import FaultyRig, order
from tests.support import berry_scene, eventually, save_scene


@pytest.fixture
async def parts():
    async with assembling(load_settings()) as parts:
        yield parts


async def test_a_grip_retried_through_another_picker_grips_once(parts, redis):
    link, server, rig = await parts.link(redis.url), Server(), FaultyRig(load_profile("rg2-ft"))
    await parts.gateway(link, "r", rig, None)
    first, second = (parts.picker(link, server.address, server.address) for _ in range(2))
    image, boxes = save_scene(berry_scene((2,)))
    async with server.serving([parts.model_service("vision"), parts.model_service("hardness")], 0):
        request = pb.PlanRequest(robot_id="r", frame=load_frame(image, boxes=boxes, mm_per_px=0.2))
        (pick,) = (await first.Plan(request, None)).picks
    status = (await second.AcquireLease(pb.AcquireLeaseRequest(robot_id="r", duration_s=60), None)).status
    grip = pb.GripRequest(
        pick_id=pick.pick_id, stamp=Stamp(epoch=status.epoch, sequence=1, deadline_s=status.lease_expires_s)
    )
    lost = asyncio.create_task(first.Grip(grip, None))
    await asyncio.sleep(0.5)
    fruit = rig.fruit
    lost.cancel()
    assert (await second.Grip(grip, None)).pick.result.state == PICK_STATE_HOLDING
    assert rig.fruit is fruit is not None
    assert [move.width_mm for move in rig.wire] == sorted((move.width_mm for move in rig.wire), reverse=True)


async def test_a_fleet_stop_repeats_until_each_gateway_confirms(parts, redis):
    link = await parts.link(redis.url)
    await parts.gateway(link, "here", FaultyRig(load_profile("rg2")), None)
    async with assembling(load_settings()) as doomed:
        picker = doomed.picker(link, "127.0.0.1:1", "127.0.0.1:1")
        async with assembling(load_settings()) as away:
            await away.gateway(link, "away", FaultyRig(load_profile("rg2")), None)
            for robot_id in ("here", "away"):
                await picker.AcquireLease(pb.AcquireLeaseRequest(robot_id=robot_id), None)
        answer = await picker.StopFleet(pb.StopFleetRequest(wait_s=0), None)
        assert (answer.stopped, answer.unconfirmed) == (["here"], ["away"])

    picker = parts.picker(link, "127.0.0.1:1", "127.0.0.1:1")
    await parts.gateway(link, "away", FaultyRig(load_profile("rg2")), None)
    async with asyncio.timeout(30):
        while not (await picker.GetStatus(pb.GetStatusRequest(robot_id="away"), None)).status.stopped:
            await asyncio.sleep(0.1)


async def test_a_stop_overtakes_a_grip_that_arrives_with_it(parts):
    link, rig = await parts.link(None), FaultyRig(load_profile("rg2-ft"))
    await parts.gateway(link, "r", rig, None)
    status = (await link.send("r", Command(acquire_s=60), 5)).status
    grip = Command(pick_id="p", stamp=Stamp(epoch=status.epoch, sequence=1, deadline_s=30), grip=order())
    reply, _ = await asyncio.gather(link.send("r", grip, 5), link.send("r", Command(stop=Signal()), 5))
    assert ("stopped" in reply.detail, rig.wire) == (True, [])


async def test_each_event_is_stored_once_though_redis_loses_it_and_the_database_is_away(
    redis, postgres, monkeypatch
):
    monkeypatch.setenv("SOFTGRIP_DATABASE_URL", url := postgres.new_database())
    async with assembling(load_settings()) as parts:
        link, server = await parts.link(redis.url), Server()
        gateway = (await parts.gateway(link, "r", FaultyRig(load_profile("rg2")), None)).gateway
        picker, (image, boxes) = (
            parts.picker(link, server.address, server.address),
            save_scene(berry_scene((2, 2))),
        )
        async with server.serving([parts.model_service("vision"), parts.model_service("hardness")], 0):
            request = pb.PlanRequest(robot_id="r", frame=load_frame(image, boxes=boxes, mm_per_px=0.2))
            pick, _ = (await picker.Plan(request, None)).picks
        status = (await picker.AcquireLease(pb.AcquireLeaseRequest(robot_id="r", duration_s=60), None)).status
        first, second = (
            Stamp(epoch=status.epoch, sequence=n, deadline_s=status.lease_expires_s) for n in (1, 2)
        )
        await picker.Grip(pb.GripRequest(pick_id=pick.pick_id, stamp=first), None)

        postgres.kill()
        try:
            released = await picker.Release(
                pb.ReleaseRequest(pick_id=pick.pick_id, stamp=second, robot_id="r"), None
            )
            await asyncio.sleep(0.3)
            assert (released.pick.result.state, gateway.status().spooled > 0) == (PICK_STATE_PICKED, True)
            assert (await picker.StopFleet(pb.StopFleetRequest(), None)).stopped == ["r"]
            redis.kill()
            redis.start()
        finally:
            postgres.start()
        await eventually(lambda: gateway.status().spooled == 0)
        assert (
            await picker.GetPick(pb.GetPickRequest(pick_id=pick.pick_id), None)
        ).pick.result == released.pick.result
    with psycopg.connect(url) as db:
        assert db.execute("SELECT kind FROM events ORDER BY kind").fetchall() == [(1,), (2,), (3,), (4,)]


async def test_a_silent_robot_is_listed_with_the_contact_that_another_picker_saved(engine, monkeypatch):
    monkeypatch.setattr("softgrip_picker.contacts._SAVE_S", 0.01)
    first, second = (Fleet(engine, MemoryLink()) for _ in range(2))
    for name in ("heard", "never"):
        Credentials(engine).issue(name, "robot")
    first.contacts.note("heard")
    saving = asyncio.create_task(first.contacts.keep_saved())
    async with asyncio.timeout(30):
        while not await second.contacts.latest():
            await asyncio.sleep(0.01)
    saving.cancel()
    heard, never = await second.survey()
    assert heard.last_contact_at.ToDatetime(UTC) == (await first.contacts.latest())["heard"]
    assert (heard.HasField("status"), never.HasField("last_contact_at")) == (False, False)


async def test_frames_are_kept_within_their_size_and_age(home):
    frames = Frames(Blobs(home), hours=1, megabytes=0.0025)
    for name in "abc":
        frames.keep(name, Image(encoded=bytes(1000)))
        await eventually(lambda name=name: Blobs(home).exists(f"frames/v1/{name}"))
        await asyncio.sleep(0.02)
    frames.prune()
    assert [bool(await frames.find(name)) for name in "abc"] == [False, True, True]
    Frames(Blobs(home), hours=1e-9, megabytes=1).prune()
    assert await frames.find("c") is None


@pytest.mark.parametrize("only", [(), ("r",)])
async def test_an_embedded_picker_leaves_a_fleets_events_on_the_robot(parts, only):
    link = await parts.link(None)
    gateway = (await parts.gateway(link, "r", FaultyRig(load_profile("rg2")), None)).gateway
    picker = parts.picker(link, "127.0.0.1:1", "127.0.0.1:1", only)
    await picker.AcquireLease(pb.AcquireLeaseRequest(robot_id="r"), None)
    await gateway.handle(void_grip("planned-elsewhere"))
    await asyncio.sleep(1.5)  # long enough for several rounds of the recorder
    assert gateway.status().spooled == 1
