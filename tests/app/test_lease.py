import time

from softgrip import load_frame
from softgrip.grippers import load_profile
from softgrip.v1.common_pb2 import REASON_EXPIRED
from softgrip_app.embedded import embedded
from softgrip_sim.rig import Rig
from tests.support import berry_scene, save_scene


def test_a_grip_that_waited_too_long_for_its_lease_moves_nothing(tmp_path, monkeypatch):
    image, boxes = save_scene(berry_scene((2,)), tmp_path / "frame")
    rig = Rig(load_profile("rg2-ft"))
    with embedded(rig) as robot, robot.lease() as lease:
        (pick,) = robot.plan(load_frame(image, boxes=boxes, mm_per_px=0.2))
        width_mm, restore = rig.reading().width_mm, lease.restore
        monkeypatch.setattr(lease, "restore", lambda: (time.sleep(2.1), restore()))
        monkeypatch.setattr(lease, "renew", lambda **_: None)  # or the keeper would end the doubt
        lease._doubt()
        assert lease.grip(pick).result.reason == REASON_EXPIRED
    assert (rig.reading().width_mm, rig.fruit) == (width_mm, None)
