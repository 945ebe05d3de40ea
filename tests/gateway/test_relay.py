import asyncio
import contextlib

import pytest

from softgrip.grippers import load_profile
from softgrip.link.memory import MemoryLink
from softgrip.loops import cancel_until_done
from softgrip.v1 import command_pb2 as pb
from softgrip_gateway.gateway import Gateway
from softgrip_gateway.journal import Journal
from softgrip_gateway.relay import relay
from softgrip_sim.rig import Rig


@pytest.mark.parametrize("call", ["listen", "publish", "reply"])
async def test_the_relay_ends_even_if_a_call_swallows_its_cancellation(tmp_path, monkeypatch, call):
    link, rig, listening, stuck = MemoryLink(), Rig(load_profile("rg2-ft")), asyncio.Event(), asyncio.Event()

    async def deaf(*_):
        stuck.set()
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Future()
        await asyncio.Future()

    monkeypatch.setattr(link, call, deaf)
    with contextlib.closing(Journal(tmp_path / "journal.sqlite")) as journal:
        monkeypatch.setattr(journal, "oldest_events", lambda _: [pb.Event(pick_id="p")])
        task = asyncio.create_task(relay(Gateway("robot", rig, journal, ceiling_n=12), link, listening))
        async with asyncio.timeout(30):
            if call == "reply":
                await listening.wait()
                await link.post("robot", pb.Command(command_id="c"))
            await stuck.wait()
        cancel_until_done(task)
        await asyncio.wait([task], timeout=30)
        assert task.cancelled()
