"""Loopback ports that no other test run on this machine will pick, and that lie below the ephemeral range."""

import socket

FIRST_PORT, LAST_PORT, BLOCK_SIZE = 10100, 20000, 50  # browsers refuse the port 10080
_lock_sockets = []
_unused_ports = []


def is_listening(port, host="127.0.0.1"):
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def _reserve_block():
    """Locks a block by binding an abstract socket, which the kernel releases when this process exits."""
    lock_socket = socket.socket(socket.AF_UNIX)
    for start in range(FIRST_PORT, LAST_PORT, BLOCK_SIZE):
        try:
            lock_socket.bind(f"\0webr-test-ports-{start}")
        except OSError:
            continue
        _lock_sockets.append(lock_socket)
        return range(start, start + BLOCK_SIZE)
    raise RuntimeError(f"every block of test ports from {FIRST_PORT} to {LAST_PORT} is in use")


def allocate_port(count=1):
    """Allocates `count` consecutive unused ports, and returns the first."""
    while True:
        if len(_unused_ports) < count:
            _unused_ports[:] = _reserve_block()
        ports, _unused_ports[:] = _unused_ports[:count], _unused_ports[count:]
        if not any(map(is_listening, ports)):
            return ports[0]
