"""A loopback TCP server with a thread for each connection, which can stop and restart on the same port."""

import contextlib
import socket
import struct
import threading

from .ports import allocate_port


def shut_down_socket(connection):
    """Also wakes any thread that is blocked on `connection`."""
    with contextlib.suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_RDWR)


def reset_on_close(connection):
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))


class Server:
    """A subclass implements `serve(connection)`. `connection_count` is the total number accepted."""

    def __init__(self):
        self.port = allocate_port()
        self.connection_count = 0
        self._open_connections = set()
        self._listener = None

    def start(self):
        self._listener = socket.create_server(("127.0.0.1", self.port), backlog=1024)
        self._acceptor = threading.Thread(target=self._accept, args=[self._listener], daemon=True)
        self._acceptor.start()
        return self

    def stop(self):
        """Closes the open connections, and refuses new ones until `start`."""
        if self._listener:
            shut_down_socket(self._listener)
            self._acceptor.join()
            self._listener.close()
            self._listener = None
        self.close_connections()

    def close_connections(self):
        """Closes the open connections, and keeps listening."""
        for connection in list(self._open_connections):
            shut_down_socket(connection)

    @property
    def open_connection_count(self):
        return len(self._open_connections)

    def _accept(self, listener):
        with contextlib.suppress(OSError):
            while True:
                connection, _ = listener.accept()
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                connection = self.wrap_connection(connection)
                self.connection_count += 1
                self._open_connections.add(connection)
                threading.Thread(target=self._run, args=[connection], daemon=True).start()

    def wrap_connection(self, connection):
        return connection

    def _run(self, connection):
        with connection, contextlib.suppress(OSError):
            self.serve(connection)
        self._open_connections.discard(connection)

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()
