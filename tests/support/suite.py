"""The product under test: a configuration file, the daemons that run on it, and its users' requests."""

import contextlib
import json

import yaml

from . import settings, web
from .daemon import Daemon
from .ports import allocate_port
from .process import get_program_path, run_command
from .settings import KEY, PASSWORD, PUBLISHER

LISTENERS = {"gerouter": "ingest", "webr-dispatch": "admin", "webr-worker": "worker"}


class Suite:
    """`gerouter`, `dispatch` and `worker` are Daemons. Set `env` and `ca` before `start`."""

    def __init__(self, directory, broker_uri):
        self.reachable_uri = None  # of a broker that is known to be up
        directory.mkdir(parents=True, exist_ok=True)
        self.directory, self.config, self.state_dir = directory, directory / "webr.yaml", directory / "state"
        self.env = {"HOME": directory, "XDG_STATE_HOME": None, "STATE_DIRECTORY": None, "SSH_AUTH_SOCK": None}
        self.ca = None  # the CA of the listeners' certificates
        self.daemons = []
        self.settings = {
            "state_dir": str(self.state_dir),
            "ingest": {"listen": f"127.0.0.1:{allocate_port()}"},
            "admin": {"listen": f"127.0.0.1:{allocate_port()}", "user": "admin", "password": PASSWORD},
            "worker": {"listen": f"127.0.0.1:{allocate_port()}"},
            "brokers": [settings.make_broker(broker_uri)],
            "publishers": [{"name": PUBLISHER, "key": KEY}],
        }
        self.gerouter = self.add_daemon("gerouter", "--all")
        self.dispatch = self.add_daemon("webr-dispatch")
        self.worker = self.add_daemon("webr-worker")

    def configure(self, *subscribers, broker_uri=None, **changes):
        """Merges `changes` into the settings and writes the file. `events` defaults to those of the subscribers."""
        if subscribers:
            changes["subscribers"] = list(subscribers)
        if broker_uri:
            changes["brokers"] = [settings.make_broker(broker_uri)]
        self.settings = settings.merge_settings(self.settings, changes)
        document = {"events": settings.make_event_types(self.settings.get("subscribers", [])), **self.settings}
        self.config.write_text(yaml.safe_dump(document, sort_keys=False, allow_unicode=True, width=1 << 20))

    def start(self, *subscribers, only=tuple(LISTENERS), wait=True, **changes):
        """Configures, then starts the programs named in `only` and waits for their /healthz."""
        self.configure(*subscribers, **changes)
        selected = [daemon for daemon in self.daemons[:3] if daemon.command[0].name in only and not daemon.is_running]
        for daemon in selected:
            daemon.start(wait=False)
        for daemon in selected if wait else []:
            daemon.wait_until_healthy()
        if wait and self.gerouter in selected and self.settings["brokers"][0].get("uri") == self.reachable_uri:
            # gerouter is healthy earlier, but returns 503 for registered publishers until it has the registry.
            self.gerouter.wait_until((self.state_dir / "gerouter/registry").exists, "gerouter to read the registry")
        return self

    def reload(self, *subscribers, **changes):
        """Configures, sends HUP, and waits for each daemon to log the outcome."""
        self.configure(*subscribers, **changes)
        for daemon in self._get_running_daemons():
            log_offset = len(daemon.log)
            daemon.reload()
            daemon.wait_until(lambda: "reload" in daemon.log[log_offset:].lower(), "the reload")

    def stop(self):
        for daemon in self._get_running_daemons():
            daemon.stop()

    def kill(self):
        for daemon in self._get_running_daemons():
            daemon.kill()

    def _get_running_daemons(self):
        return [daemon for daemon in self.daemons if daemon.is_running]

    def add_daemon(self, name, *arguments, config=None, has_listener=True):
        """Returns another Daemon, not started. With `config`, or without `has_listener`, `start` does not wait."""
        def is_healthy():
            return web.returns_200(self.get_url(LISTENERS[name], "/healthz"), self.ca)

        instance_count = sum(daemon.command[0].name == name for daemon in self.daemons)
        log_path = self.directory / (f"{name}-{instance_count + 1}.log" if instance_count else f"{name}.log")
        self.daemons.append(Daemon([get_program_path(name), "-c", config or self.config, *arguments], log_path,
                                   is_healthy if has_listener and not config else None, self.env))
        return self.daemons[-1]

    def get_url(self, listener, path=""):
        """`listener` is "ingest", "admin" or "worker"."""
        section = self.settings[listener]
        return f"{'https' if 'tls' in section else 'http'}://{section['listen']}{path}"

    def post_ingest(self, path, body, headers=None, key=KEY):
        """Sends a POST to the ingest listener. Returns the response, whatever its status."""
        return web.send_request("POST", self.get_url("ingest", path), body, _add_authorization(key, headers), self.ca)

    def publish_events(self, event, *bodies, headers=None, publisher=PUBLISHER, key=KEY):
        """Publishes `bodies` in order through the inbox, asserts 200 for each, and returns the last response."""
        with contextlib.closing(web.create_connection(self.get_url("ingest"), self.ca)) as connection:
            for body in bodies:
                response = web.send_on_connection(connection, "POST", f"/inbox/v4/{event}/{publisher}", body,
                                                  _add_authorization(key, headers))
                assert response.status == 200, response
        return response

    def request_admin(self, method, path, body=None, headers=None, login=("admin", PASSWORD)):
        """Sends a request to the admin listener. Returns the response, whatever its status."""
        credentials = web.make_basic_auth(*login) if login else {}
        return web.send_request(method, self.get_url("admin", path), body, {**credentials, **(headers or {})}, self.ca)

    def get_metrics(self, listener="admin"):
        """Returns each sample's value, keyed by its name and labels as printed."""
        response = web.send_request("GET", self.get_url(listener, "/metrics"), None,
                                    web.make_basic_auth("admin", PASSWORD), self.ca)
        assert response.status == 200, response
        samples = (line.rpartition(" ") for line in response.text.splitlines() if line and line[0] != "#")
        return {name: float(value) for name, _, value in samples}

    def count_routed_events(self):
        """Returns the number of events that the broker has confirmed in the queue of the only subscriber."""
        metrics = self.get_metrics()
        return (metrics["webr_dispatch_events_total"] - metrics["webr_dispatch_unconfirmed_deliveries"]
                - metrics.get("webr_dispatch_spooled_deliveries", 0))

    def run_webrctl(self, *arguments, input=None, check=True):
        """The result has `returncode`, `stdout` and `stderr`."""
        return run_command(get_program_path("webrctl"), "-c", self.config, *arguments, input=input, env=self.env,
                           cwd=self.directory, check=check)

    def run_webrctl_json(self, *arguments):
        return json.loads(self.run_webrctl(*arguments, "--json").stdout)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        errors = [error for daemon in self.daemons if daemon.child and (error := daemon.stop_and_get_error())]
        assert not errors, "\n".join(errors)


def _add_authorization(key, headers):
    return {"Authorization": key and f"Bearer {key}", **(headers or {})}
