"""A Dynamixel X servo that speaks Protocol 2.0 byte for byte over a pseudo-terminal, with its traps.

The framing is written here from the manual, so that it checks the SDK rather than echoes it.
"""

import os
import random
import select
import struct
import threading
import time
import tty

from softgrip_sim.fruit import grow

HEADER = b"\xff\xff\xfd\x00"
CLOSED, TICKS_PER_MM = 3000, -50  # a rack and pinion
LINKAGE = """format_version = 1
max_current_ma = 400
points = [{ position = 3000, width_mm = 0 }, { position = 1000, width_mm = 40 }]
"""
FIELDS = {
    "model": (0, "H"),
    "drive_mode": (10, "B"),
    "mode": (11, "B"),
    "current_limit": (38, "H"),
    "torque": (64, "B"),
    "fault": (70, "B"),
    "watchdog": (98, "b"),
    "goal_current": (102, "h"),
    "profile_velocity": (112, "I"),
    "goal": (116, "i"),
    "current": (126, "h"),
    "velocity": (128, "i"),
    "position": (132, "i"),
}


def crc(frame):
    value = 0
    for byte in frame:
        value ^= byte << 8
        for _ in range(8):
            value = ((value << 1) ^ 0x8005 if value & 0x8000 else value << 1) & 0xFFFF
    return struct.pack("<H", value)


def framed(body):
    body = body.replace(b"\xff\xff\xfd", b"\xff\xff\xfd\xfd")
    frame = HEADER + struct.pack("<BH", 1, len(body) + 2) + body
    return frame + crc(frame)


def newtons(current_ma):
    """Friction in the gears takes the first 30 mA."""
    return max(0.0, (current_ma - 30) / 45)


class MockServo:
    def __init__(self, folder, model=1200, unit_ma=1):
        self.table, self.unit_ma, self.writes = bytearray(147), unit_ma, []
        self.lost = []  # what goes missing next: (instruction, "request" or "answer")
        self.width_mm, self.time_s, self.lock = 30.0, time.monotonic(), threading.Lock()
        self.fruit = grow("blueberry", 17, random.Random(1))
        self["model"], self["mode"], self["current_limit"] = model, 3, round(1750 / unit_ma)
        self.power_up()
        self.master, self.terminal = os.openpty()
        tty.setraw(self.terminal)
        (folder / "fingers.toml").write_text(LINKAGE)
        self.url = f"dynamixel://{os.ttyname(self.terminal)}?linkage={folder / 'fingers.toml'}"
        self.open, self.thread = True, threading.Thread(target=self.serve, daemon=True)
        self.thread.start()

    def __getitem__(self, name):
        return struct.unpack_from(f"<{FIELDS[name][1]}", self.table, FIELDS[name][0])[0]

    def __setitem__(self, name, value):
        struct.pack_into(f"<{FIELDS[name][1]}", self.table, FIELDS[name][0], round(value))

    def power_up(self):
        self.table[64:] = bytes(147 - 64)
        self["goal_current"] = self["current_limit"]
        self["goal"] = self["position"] = CLOSED + TICKS_PER_MM * self.width_mm

    def close(self):
        self.open = False
        self.thread.join()
        os.close(self.master)
        os.close(self.terminal)

    def serve(self):
        received = b""
        while self.open:
            if select.select([self.master], [], [], 0.005)[0]:
                received += os.read(self.master, 256)
            with self.lock:
                self.turn()
                while len(received) > 7 and len(received) >= (end := 7 + received[5]):
                    frame, received = received[:end], received[end:]
                    if frame[:5] == HEADER + b"\x01" and crc(frame[:-2]) == frame[-2:]:
                        self.receive(frame[7], frame[8:-2])

    def receive(self, instruction, parameters):
        lost = self.lost.pop(0)[1] if self.lost and self.lost[0][0] == instruction else None
        if lost == "request":
            return
        error, data = 0, b""
        if instruction == 2:
            address, count = struct.unpack("<HH", parameters)
            data = bytes(self.table[address : address + count])
        elif instruction == 3:
            error = self.write(int.from_bytes(parameters[:2], "little"), parameters[2:])
        elif instruction == 8:
            self.power_up()
        if not lost:
            os.write(self.master, framed(bytes([0x55, error | 0x80 * bool(self["fault"])]) + data))

    def write(self, address, data):
        if address < 64 and self["torque"]:
            return 7
        if address > 98 and self["watchdog"] == -1:
            return 4
        if address == 102 and int.from_bytes(data, "little") > self["current_limit"]:
            return 6
        self.writes.append(address)
        self.table[address : address + len(data)] = data
        if address == 11:
            self["goal_current"], self["profile_velocity"] = self["current_limit"], 0
        if address == 64:
            self["goal"] = self["position"]
        return 0

    def turn(self):
        dt_s, self.time_s = time.monotonic() - self.time_s, time.monotonic()
        self["torque"] *= not self["fault"]
        current = self["goal_current"] if self["mode"] == 5 else self["current_limit"]
        goal_mm, before_mm = (self["goal"] - CLOSED) / TICKS_PER_MM, self.width_mm
        travel_mm = dt_s * (self["profile_velocity"] or 400) * 0.229 * 4096 / 60 / abs(TICKS_PER_MM)
        if not self["torque"]:
            self.width_mm = max(before_mm, self.fruit.width_at(0))
        elif goal_mm > before_mm:
            self.width_mm = min(goal_mm, before_mm + travel_mm)
        else:
            stall_mm = self.fruit.width_at(newtons(current * self.unit_ma))
            self.width_mm = min(before_mm, max(goal_mm, before_mm - travel_mm, stall_mm))
        self.fruit.advance(dt_s, self.width_mm, 0)
        self["position"] = CLOSED + TICKS_PER_MM * self.width_mm
        self["velocity"] = (self.width_mm - before_mm) / dt_s * TICKS_PER_MM / (0.229 * 4096 / 60)
        # At rest it still draws what holds it against friction.
        self["current"] = self["torque"] * (
            current if abs(goal_mm - self.width_mm) > 0.05 else 25 / self.unit_ma
        )
