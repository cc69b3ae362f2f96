"""A TCP relay that simulates network faults."""

import contextlib
import socket
import threading

from .server import Server, shut_down_socket


class Relay(Server):
    """Forwards to `target_port` on loopback. `refuse_connections` and `drop_traffic` last until `restore`."""

    def __init__(self, target_port):
        super().__init__()
        self.target_port = target_port
        self._flowing = threading.Event()
        self._flowing.set()

    def refuse_connections(self):
        self.stop()
        self._flowing.set()

    def drop_traffic(self):
        """Connections stay open and new ones are accepted, but neither data nor a close is forwarded."""
        self._flowing.clear()

    def restore(self):
        self._flowing.set()
        if not self._listener:
            self.start()

    def serve(self, connection):
        with socket.create_connection(("127.0.0.1", self.target_port)) as target:
            target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            replies = threading.Thread(target=self._copy, args=[target, connection], daemon=True)
            replies.start()
            self._copy(connection, target)
            replies.join()

    def _copy(self, source, sink):
        with contextlib.suppress(OSError):
            while data := source.recv(1 << 18):
                self._flowing.wait()
                sink.sendall(data)
        self._flowing.wait()
        shut_down_socket(source)
        shut_down_socket(sink)

    def __exit__(self, *_):
        self.refuse_connections()
