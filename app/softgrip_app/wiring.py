"""Builds each part and joins it to the others. Only this layer knows them all."""

import asyncio
import contextlib
import functools
import logging
from collections.abc import AsyncIterator, Callable, Collection, Coroutine
from pathlib import Path
from typing import TYPE_CHECKING, Any

import grpc

from softgrip.formats.files import read_bytes
from softgrip.grippers import Gripper, load_profile
from softgrip.link import Link
from softgrip.link.memory import MemoryLink
from softgrip.link.redis_streams import RedisLink
from softgrip.loops import WarnOnce, cancel_until_done
from softgrip.names import require_name
from softgrip.rpc.channel import open_async_channel
from softgrip.rpc.probes import Probes
from softgrip.rpc.server import Security, Server, Service
from softgrip.settings import Settings
from softgrip_gateway.drivers import open_driver
from softgrip_gateway.gateway import Gateway
from softgrip_gateway.journal import Journal
from softgrip_gateway.relay import relay
from softgrip_gateway.servicer import GatewayServicer
from softgrip_sim.rig import Rig

if TYPE_CHECKING:
    import sqlalchemy

    from softgrip.auth.credentials import Credentials

log = logging.getLogger(__name__)

MODEL_SERVICES = ("vision", "hardness", "relaxation")
SERVICES = (*MODEL_SERVICES, "picker", "tuner", "console")
DEFAULT_GRIPPER = "sim:rg2-ft"


def open_gripper(url: str, home: Path) -> Gripper:
    """Nothing is sent to it yet."""
    scheme, _, profile = url.partition(":")
    return Rig(load_profile(profile.lower())) if scheme.lower() == "sim" else open_driver(url, home)


class Assembly:
    """The parts of one process. They are taken down in the reverse order of their making."""

    def __init__(self, settings: Settings, stack: contextlib.AsyncExitStack) -> None:
        self.settings, self.stack = settings, stack
        self._credentials: Credentials | None = None
        self._tasks: list[asyncio.Task[None]] = []

    async def link(self, redis_url: str | None, *, wait: bool = False) -> Link:
        """With `wait`, Redis may come up later."""
        if not redis_url:
            return MemoryLink()
        link = RedisLink(redis_url, self.settings.trusted_pem)
        self.stack.push_async_callback(link.aclose)
        if not wait:
            await link.ping()
        return link

    def server(self, host: str, port: int) -> Server:
        """With a certificate it speaks TLS, and lets in only the holders of credentials."""
        if not (tls := self.settings.tls):
            return Server(host, port)
        from softgrip.auth.credentials import Credentials

        credentials = self._credentials = Credentials(self._engine)
        credentials.refresh()
        self._start(credentials.follow())
        return Server(host, port, Security(read_bytes(tls[0]), read_bytes(tls[1]), credentials.identify))

    def model_service(self, name: str) -> Service:
        """Each is imported only when asked for, so a process carries no more than it serves."""
        from softgrip.models.store import ModelStore

        settings, store = self.settings, ModelStore(self.settings.models)
        if name == "vision":
            from softgrip_vision.pipeline import VisionPipeline
            from softgrip_vision.servicer import VisionServicer

            return VisionServicer(VisionPipeline(store, settings.home), settings.vision_workers)
        if name == "hardness":
            from softgrip_hardness.servicer import HardnessServicer

            return HardnessServicer(store)
        from softgrip_relaxation.servicer import RelaxationServicer

        return RelaxationServicer(store, settings.home)

    def picker(
        self, link: Link, vision: str, hardness: str, only: Collection[str] = (), resident: str | None = None
    ) -> Service:
        """With `only`, it serves just those robots, and leaves the rest of a fleet alone."""
        from softgrip.models.blobs import Blobs
        from softgrip.models.crops import CropStore
        from softgrip.models.store import ModelStore
        from softgrip_picker.fleet import Fleet
        from softgrip_picker.frames import Frames
        from softgrip_picker.planner import Planner
        from softgrip_picker.recorder import record_events, settle_lost_grips
        from softgrip_picker.records import Records
        from softgrip_picker.servicer import PickerServicer

        settings, records, fleet = self.settings, Records(self._engine), Fleet(self._engine, link, only)
        frames = Frames(Blobs(settings.models), settings.frame_hours, settings.frame_mb)
        self._start(record_events(link, records, fleet, visiting=bool(only) or isinstance(link, MemoryLink)))
        self._start(settle_lost_grips(link, records, fleet))
        self._start(frames.keep_pruned())
        self._start(fleet.contacts.keep_saved())
        if not only:
            self._start(fleet.follow(resident))
        if self._credentials and isinstance(link, RedisLink):
            self._start(_admit_robots(link, self._credentials))
        crops = CropStore(ModelStore(settings.models), settings.home)
        planner = Planner(self._channel(vision), self._channel(hardness), crops, settings.ceiling_n)
        return PickerServicer(planner, link, records, fleet, frames)

    def records(self) -> Service:
        from softgrip_records.servicer import RecordServicer

        return RecordServicer(self._engine)

    def tuner(self, broker_url: str | None) -> Service:
        """Without a broker it runs the jobs itself, in a child process so that picking goes on."""
        from softgrip.models.store import ModelStore
        from softgrip_app.training import jobs
        from softgrip_app.training.catalogue import CATALOGUE
        from softgrip_tuner.servicer import TunerServicer

        ledger = self.stack.enter_context(jobs.open_runner(self.settings)).ledger
        store = ModelStore(self.settings.models)
        if broker_url:
            from softgrip_app.training import worker

            return TunerServicer(
                ledger, CATALOGUE, store, functools.partial(worker.announce, worker.celery_app(broker_url))
            )
        self._start(jobs.run_queued(ledger))
        return TunerServicer(ledger, CATALOGUE, store, lambda key: None)

    async def console(self, host: str, port: int, picker: str, tuner: str, probes: Probes | None) -> str:
        """Gives its URL. With `probes`, it serves those too."""
        from softgrip_app.lab import lab
        from softgrip_console.app import build
        from softgrip_console.backends import Backends
        from softgrip_console.server import serving

        anonymous = self.settings.model_copy(update={"token": None})  # it acts only for whoever signs in
        backends = Backends(
            self._channel(picker, anonymous), self._channel(tuner, anonymous), lab(self.settings)
        )
        app = build(backends, credentials=anonymous.calls_over_tls, probes=probes)
        return await self.stack.enter_async_context(serving(app, host, port, self.settings.tls))

    async def gateway(
        self, link: Link, robot_id: str, gripper: Gripper, relaxation: str | None, folder: Path | None = None
    ) -> GatewayServicer:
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
            async with asyncio.timeout(1):
                await listening.wait()
        return GatewayServicer(gateway)

    async def until(self, done: asyncio.Event, beat: Callable[[], None] = lambda: None) -> None:
        """Wait for `done`. A background task that fails ends the wait, and so the process."""
        waiting, ended = asyncio.create_task(done.wait()), set[asyncio.Task[Any]]()
        while not ended:
            beat()
            ended, _ = await asyncio.wait(
                [waiting, *self._tasks], timeout=1, return_when=asyncio.FIRST_COMPLETED
            )
        waiting.cancel()
        for task in ended:
            task.result()

    @functools.cached_property
    def _engine(self) -> "sqlalchemy.Engine":
        from softgrip.db import open_database

        engine = open_database(self.settings.database)
        self.stack.callback(engine.dispose)
        return engine

    def _channel(self, address: str, settings: Settings | None = None) -> grpc.aio.Channel:
        channel = open_async_channel(address, settings or self.settings)
        self.stack.push_async_callback(channel.close)
        return channel

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._tasks.append(task := asyncio.create_task(work))

        async def end() -> None:
            cancel_until_done(task)
            await asyncio.wait([task])

        self.stack.push_async_callback(end)


async def _admit_robots(link: RedisLink, credentials: "Credentials") -> None:
    """Keep Redis's users in step with the database, also after Redis has lost them."""
    outage = WarnOnce(log, "robots' Redis users are not up to date: %s")
    while True:
        robots = {h.redis_user: (h.name, h.redis_sha256) for h in credentials.holders if h.role == "robot"}
        with outage.tolerated():
            await link.admit(robots)
        await asyncio.sleep(0.5)


@contextlib.asynccontextmanager
async def assembling(settings: Settings) -> AsyncIterator[Assembly]:
    async with contextlib.AsyncExitStack() as stack:
        yield Assembly(settings, stack)
