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
from softgrip.rpc.server import Server
from softgrip.settings import load_settings
from softgrip_app.wiring import DEFAULT_GRIPPER, MODEL_SERVICES, assembling, open_gripper


@contextlib.contextmanager
def embedded(
    gripper_url: str = DEFAULT_GRIPPER, redis_url: str | None = None, robot_id: str | None = None
) -> Iterator[Client]:
    """A client for one robot. A simulated one gets a name and a journal for this run only."""
    # It is its own fleet, on loopback, whatever other fleet this machine has credentials for.
    plain = {"token": None, "tls_cert": None, "tls_key": None, "tls_ca": None, "ca_pem": ""}
    settings, simulated = load_settings().model_copy(update=plain), gripper_url.lower().startswith("sim:")
    robot_id = f"sim-{uuid.uuid4().hex[:8]}" if simulated else robot_id or settings.robot
    started: Future[tuple[str, asyncio.AbstractEventLoop, asyncio.Event]] = Future()

    async def run(journals: Path) -> None:
        async with assembling(settings) as parts:
            gripper = open_gripper(gripper_url, settings.home)
            link, server, done = await parts.link(redis_url), Server(), asyncio.Event()
            services = [parts.model_service(name) for name in MODEL_SERVICES]
            services.append(parts.picker(link, server.address, server.address, [robot_id]))
            await parts.gateway(link, robot_id, gripper, server.address, journals if simulated else None)
            if gripper.profile.calibrated:  # one that is not is refused without a word to it
                await gripper.read()
            async with server.serving(services, grace_s=0.5):
                started.set_result((server.address, asyncio.get_running_loop(), done))
                await parts.until(done)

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
        with Client(robot_id, address, settings) as client:
            yield client
    finally:
        if thread.is_alive():
            loop.call_soon_threadsafe(done.set)
        thread.join()
