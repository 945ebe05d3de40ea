"""Builds each part and joins it to the others. Only this layer knows them all."""

import asyncio
import contextlib
import functools
from collections.abc import AsyncIterator, Collection, Coroutine
from pathlib import Path
from typing import Any

import grpc

from softgrip.grippers import Gripper, load_profile
from softgrip.link import Link
from softgrip.link.memory import MemoryLink
from softgrip.link.redis_streams import RedisLink
from softgrip.names import require_name
from softgrip.rpc.channel import open_async_channel
from softgrip.rpc.server import Service
from softgrip.settings import Settings
from softgrip_gateway.drivers import open_driver
from softgrip_gateway.gateway import Gateway
from softgrip_gateway.journal import Journal
from softgrip_gateway.relay import relay
from softgrip_gateway.servicer import GatewayServicer
from softgrip_sim.rig import Rig

MODEL_SERVICES = ("vision", "hardness", "relaxation")
SERVICES = (*MODEL_SERVICES, "picker", "tuner")
DEFAULT_GRIPPER = "sim:rg2-ft"


def open_gripper(url: str, home: Path) -> Gripper:
    """Nothing is sent to it yet."""
    scheme, _, profile = url.partition(":")
    return Rig(load_profile(profile.lower())) if scheme.lower() == "sim" else open_driver(url, home)


class Assembly:
    """The parts of one process. They are taken down in the reverse order of their making."""

    def __init__(self, settings: Settings, stack: contextlib.AsyncExitStack) -> None:
        self.settings, self.stack = settings, stack
        self._tasks: list[asyncio.Task[None]] = []

    async def link(self, redis_url: str | None) -> Link:
        if not redis_url:
            return MemoryLink()
        link = RedisLink(redis_url)
        self.stack.push_async_callback(link.aclose)
        await link.ping()
        return link

    def model_service(self, name: str) -> Service:
        """Each is imported only when asked for, so a process carries no more than it serves."""
        from softgrip.store import ModelStore

        settings, store = self.settings, ModelStore(self.settings.models)
        if name == "vision":
            from softgrip_vision.eye import Eye
            from softgrip_vision.servicer import VisionServicer

            return VisionServicer(Eye(store, settings.home), settings.vision_workers)
        if name == "hardness":
            from softgrip_hardness.servicer import HardnessServicer

            return HardnessServicer(store)
        from softgrip_relaxation.servicer import RelaxationServicer

        return RelaxationServicer(store, settings.home)

    def picker(self, link: Link, vision: str, hardness: str, only: Collection[str] = ()) -> Service:
        from softgrip.db import open_database
        from softgrip_picker.fleet import Fleet
        from softgrip_picker.planner import Planner
        from softgrip_picker.recorder import record_events
        from softgrip_picker.records import Records
        from softgrip_picker.servicer import PickerServicer

        engine = open_database(self.settings.database)
        self.stack.callback(engine.dispose)
        records = Records(engine)
        self._start(record_events(link, records, only))
        planner = Planner(self._channel(vision), self._channel(hardness), self.settings.home)
        fleet = Fleet(engine, link, passing=bool(only))
        if not only:
            self._start(fleet.repeat_stops())
        return PickerServicer(planner, link, records, fleet)

    def tuner(self, broker_url: str | None) -> Service:
        """Without a broker it runs the jobs itself, in a child process so that picking goes on."""
        from softgrip.blobs import Blobs
        from softgrip_app import jobs
        from softgrip_app.catalogue import CATALOGUE
        from softgrip_tuner.servicer import TunerServicer

        ledger, blobs = (
            self.stack.enter_context(jobs.open_runner(self.settings)).ledger,
            Blobs(self.settings.models),
        )
        if broker_url:
            from softgrip_app import worker

            return TunerServicer(
                ledger, CATALOGUE, blobs, functools.partial(worker.announce, worker.celery_app(broker_url))
            )
        self._start(jobs.run_queued(ledger))
        return TunerServicer(ledger, CATALOGUE, blobs, lambda key: None)

    async def gateway(
        self, link: Link, robot_id: str, gripper: Gripper, relaxation: str | None, folder: Path | None = None
    ) -> Service:
        folder = folder or self.settings.home / "gateways"
        journal = Journal(folder / f"{require_name('the robot', robot_id)}.sqlite")
        self.stack.callback(journal.close)
        self.stack.callback(gripper.close)
        gateway = Gateway(
            robot_id,
            gripper,
            journal,
            ceiling_n=self.settings.ceiling_n,
            relaxation=self._channel(relaxation) if relaxation else None,
            observer=gripper.observe if isinstance(gripper, Rig) else None,
        )
        listening = asyncio.Event()
        self._start(relay(gateway, link, listening))
        with contextlib.suppress(TimeoutError):  # a robot must start with its network down, too
            await asyncio.wait_for(listening.wait(), 1)
        return GatewayServicer(gateway)

    async def until(self, done: asyncio.Event) -> None:
        """Wait for `done`. A background task that fails ends the wait, and so the process."""
        waiting = asyncio.create_task(done.wait())
        ended, _ = await asyncio.wait([waiting, *self._tasks], return_when=asyncio.FIRST_COMPLETED)
        waiting.cancel()
        for task in ended:
            task.result()

    def _channel(self, address: str) -> grpc.aio.Channel:
        channel = open_async_channel(address)
        self.stack.push_async_callback(channel.close)
        return channel

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(task := asyncio.create_task(work))

        async def end() -> None:
            while not task.done():  # a socket read can swallow a cancellation
                task.cancel()
                await asyncio.wait([task], timeout=0.2)

        self.stack.push_async_callback(end)


@contextlib.asynccontextmanager
async def assembling(settings: Settings) -> AsyncIterator[Assembly]:
    async with contextlib.AsyncExitStack() as stack:
        yield Assembly(settings, stack)
