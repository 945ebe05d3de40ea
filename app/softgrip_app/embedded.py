"""All of softgrip in this process, behind the same gRPC API that a fleet serves."""

import asyncio
import contextlib
import tempfile
import threading
import uuid
from collections.abc import Iterator
from concurrent.futures import Future
from pathlib import Path

from softgrip import Client
from softgrip.errors import UnavailableError
from softgrip.grippers import Gripper
from softgrip.loops import cancel_until_done
from softgrip.rpc.server import Server
from softgrip.settings import load_settings
from softgrip_app.placement import frame_store, picker
from softgrip_app.robot import open_journal, start_gateway
from softgrip_app.wiring import DEFAULT_GRIPPER, MODEL_SERVICES, assembling, drive_gripper, is_simulated
from softgrip_gateway.servicer import GatewayServicer
from softgrip_gateway.uploader import Uploader
from softgrip_picker.placement import OneRobot
from softgrip_records.records import DatabasePlans, Records
from softgrip_records.servicer import RecordServicer


@contextlib.contextmanager
def embedded(
    driven: str | Gripper = DEFAULT_GRIPPER, redis_url: str | None = None, robot_id: str | None = None
) -> Iterator[Client]:
    """A client for one robot, given its gripper or that one's URL. A simulated robot lasts for this run."""
    settings = load_settings().on_loopback()
    simulated = is_simulated(driven) if isinstance(driven, str) else driven.profile.simulated
    robot_id = f"sim-{uuid.uuid4().hex[:8]}" if simulated else robot_id or settings.robot
    started: Future[tuple[str, asyncio.AbstractEventLoop, asyncio.Event]] = Future()

    async def run(journals: Path) -> None:
        async with assembling(settings) as parts:
            gripper = parts.stack.enter_context(
                drive_gripper(driven, settings.home)
                if isinstance(driven, str)
                else contextlib.closing(driven)
            )
            link, server, done = await parts.link(redis_url), Server(), asyncio.Event()
            here, frames, robots = server.address, frame_store(parts), OneRobot(link, robot_id)
            services = [
                *map(parts.model_service, MODEL_SERVICES),
                picker(parts, link, DatabasePlans(Records(parts.engine)), robots, frames, here),
                RecordServicer(parts.engine, frames, robots.heard),
            ]
            journal = open_journal(parts, robot_id, journals if simulated else None)
            gateway = await start_gateway(
                parts, link, robot_id, gripper, journal, relaxation=parts.channel(here)
            )
            services.append(GatewayServicer(gateway))
            # A gripper that is not calibrated is refused by the plan, which says so.
            if (fault := gateway.status().fault) and (gripper.profile.calibrated or journal.fault):
                raise UnavailableError(fault)
            async with server.serving(services, grace_s=0.5):
                uploader = Uploader(robot_id, journal, parts.channel, here)
                uploading = asyncio.create_task(uploader.run())
                started.set_result((here, asyncio.get_running_loop(), done))
                try:
                    await parts.until(done)
                finally:
                    cancel_until_done(uploading)
                    await asyncio.wait([uploading])
                    await uploader.flush()

    def main() -> None:
        try:
            with tempfile.TemporaryDirectory(prefix="softgrip-") as journals:
                asyncio.run(run(Path(journals)))
        except Exception as error:
            if started.done():
                raise
            started.set_exception(error)

    thread = threading.Thread(target=main, name="softgrip", daemon=True)
    thread.start()
    address, loop, done = started.result()
    try:
        with Client(robot_id, address, settings.model_copy(update={"gateway_address": address})) as client:
            yield client
    finally:
        if thread.is_alive():
            loop.call_soon_threadsafe(done.set)
        thread.join()
