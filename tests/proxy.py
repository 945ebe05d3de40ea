"""A robot's network: a TCP relay on loopback that can be cut, stalled or delayed."""

import contextlib
import queue
import socket
import threading
import time


class Proxy:
    def __init__(self, port):
        self.target, self.sockets = ("127.0.0.1", port), []
        self.outward, self.homeward = threading.Event(), threading.Event()  # set while bytes flow that way
        self.mend()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        self.address = f"127.0.0.1:{self.port}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        """Connections break, and new ones are refused."""
        self.whole = False
        for each in self.sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def stall(self):
        """Nothing breaks and nothing arrives. What was sent meanwhile comes once it is mended."""
        self.outward.clear()
        self.homeward.clear()

    def stall_answers(self):
        """As `stall`, but what the robot sends still arrives."""
        self.homeward.clear()

    def delay(self, seconds=0.15):
        self.delay_s = seconds

    def mend(self):
        self.whole, self.delay_s = True, 0.0
        self.outward.set()
        self.homeward.set()

    def close(self):
        self.cut()
        self.outward.set()
        self.homeward.set()
        self.listener.shutdown(socket.SHUT_RDWR)
        for each in (self.listener, *self.sockets):
            each.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while near := self.listener.accept()[0]:
                try:
                    if not self.whole:
                        raise ConnectionResetError
                    far = socket.create_connection(self.target)
                except OSError:
                    near.close()
                    continue
                self.sockets += [near, far]
                for source, sink, flowing in ((near, far, self.outward), (far, near, self.homeward)):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    on_the_way = queue.SimpleQueue()
                    threading.Thread(target=self._take, args=(source, on_the_way), daemon=True).start()
                    threading.Thread(target=self._give, args=(sink, on_the_way, flowing), daemon=True).start()

    def _take(self, source, on_the_way):
        with contextlib.suppress(OSError):
            while data := source.recv(2**18):
                on_the_way.put((time.monotonic() + self.delay_s, data))
        on_the_way.put((0, b""))

    def _give(self, sink, on_the_way, flowing):
        with contextlib.suppress(OSError):
            for due_s, data in iter(on_the_way.get, (0, b"")):
                time.sleep(max(0, due_s - time.monotonic()))
                flowing.wait()
                sink.sendall(data)
            sink.shutdown(socket.SHUT_RDWR)
