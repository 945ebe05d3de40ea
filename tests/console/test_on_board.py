"""An on-board robot on the Fleet page, in Chromium."""

import contextlib

from playwright.sync_api import expect

from softgrip import Client, load_frame
from tests.browser import press, tablet
from tests.proxy import Proxy
from tests.support import Daemon, berry_scene, save_scene, succeeds, wait_for


def test_its_backlog_its_permit_and_a_stop_that_waits_for_it(served, tmp_path):
    with contextlib.ExitStack() as stack:
        network = stack.enter_context(
            contextlib.closing(Proxy(int(served.daemon.address.rpartition(":")[2])))
        )
        daemon = Daemon(
            tmp_path / "log", "serve", "--fleet", network.address, "--robot", "robot-7", "--port", 0
        )
        stack.callback(daemon.kill)
        robot = stack.enter_context(Client("robot-7", daemon.wait().address))
        page = stack.enter_context(tablet(served.daemon.console))
        page.goto("/")
        card = page.get_by_role("region", name="robot-7")
        expect(card).to_contain_text("on board, backlog 0")

        frame = load_frame(save_scene(berry_scene((2,)))[0], mm_per_px=0.2)
        (pick,) = wait_for(lambda: succeeds(lambda: robot.plan(frame)))
        with robot.lease() as lease:
            lease.grip(pick)
            network.cut()
            expect(card).to_contain_text("It may go on picking until its permit ends")
            press(page, "Stop robot-7")
            expect(card).to_contain_text("It has not confirmed the stop")
            network.mend()
            expect(card.get_by_text("Stopped", exact=True)).to_be_visible()
            lease.release(pick)
        page.goto(f"/#/pick/{pick.pick_id}")
        expect(page.get_by_text("s: the robot was stopped.")).to_be_visible()
