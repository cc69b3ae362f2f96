"""Loopback ports that drop SYNs, as a firewall does, and host names with several addresses."""

import contextlib
import socket

from .ports import allocate_port


class SynDropper:
    """A listener whose accept queue is full, so that the kernel drops every further SYN.

    To make a `Server` silent and then healthy again, use `drop_syns(server)`."""

    def __init__(self, port=None, host="127.0.0.1"):
        self.host, self.port = host, port or allocate_port()
        is_ipv6 = ":" in host
        self.origin = f"http://[{host}]:{self.port}" if is_ipv6 else f"http://{host}:{self.port}"
        self.url = f"{self.origin}/hook"
        self._family = socket.AF_INET6 if is_ipv6 else socket.AF_INET
        self._sockets = contextlib.ExitStack()

    def __enter__(self):
        address = (self.host, self.port)
        self._sockets.enter_context(socket.create_server(address, family=self._family, backlog=0))
        # A backlog of 0 holds one connection: this one, unless another client connects first.
        filler = self._sockets.enter_context(socket.socket(self._family))
        filler.settimeout(1)
        with contextlib.suppress(TimeoutError):
            filler.connect(address)
        return self

    def __exit__(self, *_):
        self._sockets.close()


@contextlib.contextmanager
def drop_syns(server):
    """Closes the connections of `server`, and drops SYNs to its port until the block ends."""
    server.stop()
    try:
        with SynDropper(server.port):
            yield
    finally:
        server.start()


def make_hosts_prefix(hosts_path, host_name, addresses):
    """Returns a command prefix under which `host_name` resolves to `addresses`, in a private mount namespace."""
    hosts_path.write_text("127.0.0.1 localhost\n" + "".join(f"{address} {host_name}\n" for address in addresses))
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"',
            hosts_path]
