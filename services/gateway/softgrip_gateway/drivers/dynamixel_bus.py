"""One Dynamixel servo's control table, through ROBOTIS's SDK (Protocol 2.0)."""

import asyncio
import select
import termios
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from dynamixel_sdk import COMM_SUCCESS, PacketHandler, PortHandler

from softgrip.errors import InputError
from softgrip.grippers import GripperError

T = TypeVar("T")

_TIMEOUT_MS = 100
_READ_TRIES = 3
_ALERT = 0x80
_HEAD, _OVERHEAD = 9, 4  # of an answer: the bytes before its data, and those that its length adds


class _Port(PortHandler):  # type: ignore[misc]
    """The SDK's own spins while it waits, and times the wait by the wall clock."""

    def getCurrentTime(self) -> float:
        return 1000 * time.monotonic()

    def setPacketTimeout(self, packet_length: int) -> None:
        self.setPacketTimeoutMillis(_TIMEOUT_MS + self.tx_time_per_byte * packet_length)

    def readPort(self, length: int) -> Any:
        select.select([self.ser], [], [], 0.005)
        return super().readPort(length)


class Servo:
    """Owns the serial port, and the thread on which the blocking SDK runs."""

    def __init__(self, device: str, number: int, baud: int) -> None:
        self._port, self._packets = _Port(device), PacketHandler(2.0)
        if not number <= 252:  # 254 would be a broadcast
            raise InputError(f"a Dynamixel's id is from 0 to 252, not {number}")
        if self._port.getCFlagBaud(baud) < 0:
            raise InputError(f"a Dynamixel does not speak at {baud} baud")
        self._number, self._baud, self._name = number, baud, f"servo {number} at {device}"
        self._thread = ThreadPoolExecutor(1)
        self.alert = False  # its last answer to a read said that it has a hardware fault

    async def read(self, address: int, count: int) -> bytes:
        return await self._ask(lambda: self._read(address, count))

    async def write(self, address: int, data: bytes) -> None:
        await self._ask(lambda: self._write(address, data))

    async def reboot(self) -> None:
        await self._ask(lambda: self._packets.reboot(self._port, self._number))

    def close(self) -> None:
        self._thread.shutdown()
        if self._port.is_open:
            self._port.closePort()

    async def _ask(self, request: Callable[[], T]) -> T:
        def connected() -> T:
            try:
                if not self._port.is_open:
                    self._port.setBaudRate(self._baud)
                return request()
            except (OSError, termios.error) as error:
                if self._port.is_open:
                    self._port.closePort()
                self._port.is_using = False
                raise GripperError(f"cannot reach {self._name}") from error

        return await asyncio.get_running_loop().run_in_executor(self._thread, connected)

    def _read(self, address: int, count: int) -> bytes:
        """Answers do go missing, and a read can be repeated without harm."""
        for _ in range(_READ_TRIES):
            self._packets.readTx(self._port, self._number, address, count)
            packet, result = self._packets.rxPacket(self._port, False)
            if result != COMM_SUCCESS or packet[4] != self._number:
                continue
            self._check(packet[8], address)
            if packet[5] == count + _OVERHEAD:  # or it is a late answer to an earlier request
                self.alert = bool(packet[8] & _ALERT)
                return bytes(packet[_HEAD : _HEAD + count])
        raise GripperError(f"{self._name} did not answer; check its power, id and baud rate")

    def _write(self, address: int, data: bytes) -> None:
        """A write is never repeated. If its answer is lost, reading back tells whether it arrived."""
        result, error = self._packets.writeTxRx(self._port, self._number, address, len(data), list(data))
        self._check(error, address)
        if result != COMM_SUCCESS and self._read(address, len(data)) != data:
            raise GripperError(f"{self._name} missed a write to address {address}")

    def _check(self, error: int, address: int) -> None:
        if error & ~_ALERT:
            cause = self._packets.getRxPacketError(error & ~_ALERT).removeprefix("[RxPacketError] ")
            raise GripperError(f"{self._name} refused address {address}: {cause}")
