"""A private RabbitMQ node, run by scripts/private-broker."""

import uuid

from . import web
from .ports import allocate_port, is_listening
from .process import ROOT, Process, run_command
from .vhost import Vhost
from .waiting import wait_until

NO_BUSY_WAITING = "+sbwt none +sbwtdcpu none +sbwtdio none"


class Management:
    """The management API of the node with the AMQP port `port`."""

    def __init__(self, port, host="127.0.0.1"):
        self.port, self.host = port, host

    def call_api(self, method, path, body=None):
        url = f"http://{self.host}:{self.port + 1}/api{path}"
        response = web.send_request(method, url, body, web.make_basic_auth("guest", "guest"))
        assert response.status < 300, f"{method} {path}: {response}"
        return response.json if response.body else None

    def is_ready(self):
        return is_listening(self.port, self.host) and is_listening(self.port + 1, self.host)

    def create_vhost(self, name=None):
        name = name or f"test-{uuid.uuid4().hex[:12]}"
        self.call_api("PUT", f"/vhosts/{name}", {})
        self.call_api("PUT", f"/permissions/{name}/guest", {"configure": ".*", "write": ".*", "read": ".*"})
        return Vhost(self, name)


class Node(Process, Management):
    """`settings` are lines for rabbitmq.conf. With `certificates` it also serves amqps, on `tls_port`.
    The node is named after `directory`, and `env` is passed to the script."""

    def __init__(self, directory, settings="", certificates=None, env=None, host="127.0.0.1"):
        Management.__init__(self, allocate_port(5), host)
        self.directory, self.tls_port = directory, self.port + 4
        self.vhost = Vhost(self, "/")
        if certificates:
            settings += (f"\nlisteners.ssl.1 = 127.0.0.1:{self.tls_port}\nssl_options.cacertfile = {certificates.ca}"
                         f"\nssl_options.certfile = {certificates.cert}\nssl_options.keyfile = {certificates.key}")
        directory.mkdir(parents=True, exist_ok=True)
        (directory / "extra.conf").write_text(settings + "\n")
        Process.__init__(self, [ROOT / "scripts/private-broker", directory, self.port], directory / "broker.log",
                         {"BROKER_MANAGEMENT": "1", "BROKER_ERLANG": NO_BUSY_WAITING, **(env or {})})

    def start(self, wait=True):
        super().start()
        if wait:
            self.wait_until(self.is_ready, "RabbitMQ to start", 150)
        return self

    def kill(self):
        status = super().kill()
        wait_until(lambda: not is_listening(self.port, self.host), "RabbitMQ to exit")
        return status

    def restart(self):
        self.stop()
        self.start()

    def run_ctl(self, *arguments, tool="rabbitmqctl"):
        """Runs one of RabbitMQ's tools, which takes about a second."""
        env = {"HOME": self.directory, "ERL_EPMD_PORT": self.env.get("BROKER_EPMD_PORT", self.port + 3),
               "LANG": "C.UTF-8"}
        script = 'PATH="${RABBITMQ_BIN:-/usr/lib/rabbitmq/bin}:$PATH" exec "$0" "$@"'
        return run_command("sh", "-c", script, tool, "-q", "-n", f"{self.directory.name}@localhost", *arguments,
                           env=env).stdout

    def raise_alarm(self):
        """Raises a memory alarm, which blocks every publisher."""
        self.run_ctl("set_vm_memory_high_watermark", "absolute", "1MB")

    def clear_alarm(self):
        self.run_ctl("set_vm_memory_high_watermark", "0.4")

    def __exit__(self, *_):
        self.kill()
