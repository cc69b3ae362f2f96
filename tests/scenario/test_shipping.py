"""The installed, packaged and composed programs deliver events outside the checkout."""

import contextlib
import re
import shlex

import pytest
import yaml

from support import PASSWORD, ROOT, allocate_port, get_program_path, make_subscriber, send_request
from support.daemon import Daemon
from support.make import make_command
from support.process import run_command
from support.suite import LISTENERS
from support.web import make_basic_auth, returns_200

PROGRAMS = [*LISTENERS, "webrctl"]


def assert_delivers_event(suite, endpoint):
    suite.start(make_subscriber("chat", url=endpoint.url, filter="$$->'Body'->>'result' = 'FAILURE'",
                                script="$outmessage = {text: $inmessage.job + ' failed'};"))
    suite.publish_events("Build.Finished", {"job": "a", "result": "SUCCESS"})
    suite.run_webrctl("publish", "Build.Finished", input='{"job": "b", "result": "FAILURE"}')
    assert endpoint.wait_for_bodies(1) == [{"text": "b failed"}]


def list_files(directory):
    return sorted(str(path.relative_to(directory)) for path in directory.rglob("*") if path.is_file())


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    directory = tmp_path_factory.mktemp("prefix")
    run_command(*make_command("install", f"PREFIX={directory}"), timeout=170)
    return directory


def test_the_installed_programs_deliver_an_event(prefix, monkeypatch, new_suite, broker, endpoint):
    monkeypatch.setenv("WEBR_BIN", str(prefix / "bin"))
    assert_delivers_event(new_suite(broker.uri), endpoint)


def test_the_installed_configuration_needs_only_a_password(prefix):
    check = [prefix / "bin/webrctl", "-c", prefix / "etc/webr/webr.yaml", "check"]
    assert "admin-password" in run_command(*check, check=False).stderr
    (prefix / "etc/webr/admin-password").write_text(PASSWORD + "\n")
    run_command(*check)


@pytest.mark.parametrize("name", LISTENERS)
def test_a_unit_is_valid_and_hardened(prefix, name):
    unit = prefix / f"lib/systemd/system/{name}.service"
    assert f"ExecStart={prefix}/bin/{name} -c {prefix}/etc/webr/webr.yaml" in unit.read_text()
    assert name not in run_command("systemd-analyze", "verify", unit, env={"MANPATH": prefix / "share/man"}).stderr
    run_command("systemd-analyze", "security", "--offline=true", "--threshold=20", unit)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_manual_page_has_every_option(prefix, name):
    page = run_command("man", "--warnings", name, env={"MANPATH": prefix / "share/man", "MANWIDTH": 500, "LC_ALL": "C"})
    assert page.stderr == ""
    options = set(re.findall(r"--[a-z-]+", run_command(get_program_path(name), "--help").stdout))
    assert "--config" in options
    assert options <= set(re.findall(r"--[a-z-]+", page.stdout))


def test_a_staged_install_keeps_the_users_configuration(tmp_path):
    variables = [f"DESTDIR={tmp_path}", "PREFIX=/usr"]
    config = tmp_path / "etc/webr/webr.yaml"
    config.parent.mkdir(parents=True)
    config.write_text("mine")
    run_command(*make_command("install", *variables), timeout=170)
    assert list_files(tmp_path / "usr/bin") == sorted(PROGRAMS)
    assert str(tmp_path) not in (tmp_path / "usr/lib/systemd/system/gerouter.service").read_text()
    run_command(*make_command("uninstall", *variables))
    assert list_files(tmp_path) == ["etc/webr/webr.yaml"]
    assert config.read_text() == "mine"


@pytest.fixture
def clone(tmp_path):
    run_command("git", "clone", ROOT.as_uri(), tmp_path / "clone")
    return tmp_path / "clone"


@pytest.mark.long
def test_an_install_from_a_clone_outlives_it(clone, tmp_path, monkeypatch, new_suite, broker, endpoint):
    run_command("make", "-j2", "install", f"PREFIX={tmp_path}/prefix", cwd=clone, timeout=1800)
    run_command("rm", "-rf", clone)
    monkeypatch.setenv("WEBR_BIN", f"{tmp_path}/prefix/bin")
    assert_delivers_event(new_suite(broker.uri), endpoint)


@pytest.mark.long
def test_the_debian_package_delivers_an_event(clone, tmp_path, monkeypatch, new_suite, broker, endpoint):
    run_command("make", "deb", cwd=clone, timeout=1800)
    [package] = clone.glob("build/webr_*.deb")
    assert "librabbitmq4" in run_command("dpkg-deb", "--field", package, "Depends").stdout
    run_command("dpkg-deb", "--extract", package, tmp_path / "root")
    run_command("rm", "-rf", clone)
    assert {"etc/webr/webr.yaml", "lib/systemd/system/webr-worker.service", "usr/lib/sysusers.d/webr.conf",
            "usr/share/man/man1/webrctl.1.gz"} <= set(list_files(tmp_path / "root"))
    monkeypatch.setenv("WEBR_BIN", f"{tmp_path}/root/usr/bin")
    assert_delivers_event(new_suite(broker.uri), endpoint)


@pytest.fixture
def compose():
    passwords = {"WEBR_ADMIN_PASSWORD": PASSWORD, "RABBITMQ_PASSWORD": "secret0123"}
    return yaml.safe_load(run_command("docker-compose", "config", cwd=ROOT, env=passwords).stdout)["services"]


def test_the_composed_commands_deliver_an_event(compose, tmp_path, broker, endpoint):
    """With no container engine: only addresses and paths are changed."""
    ports = {port: allocate_port() for port in ["3000", "3001", "3002"]}

    def localize_text(text):
        text = re.sub(r"[\d.]+:(300\d)", lambda match: f"127.0.0.1:{ports[match[1]]}", text)
        return text.replace("/etc/webr", str(tmp_path))

    (tmp_path / "webr.yaml").write_text(localize_text((ROOT / "config/container.yaml").read_text()))
    with contextlib.ExitStack() as stack:
        for name in LISTENERS:
            service = compose[name]
            command, probe = (shlex.split(localize_text(shlex.join(arguments)))
                              for arguments in [service["command"], service["healthcheck"]["test"][1:]])
            env = {**service["environment"], "WEBR_BROKER_URI": broker.uri, "STATE_DIRECTORY": tmp_path / "state"}
            stack.enter_context(Daemon([get_program_path(command[0]), *command[1:]], tmp_path / f"{name}.log",
                                       lambda: returns_200(probe[-1]), env))
            run_command(*probe)

        def register_resource(resource, **fields):
            response = send_request("POST", localize_text(f"http://0.0.0.0:3001/{resource}/v4"), fields,
                                    make_basic_auth("admin", PASSWORD))
            assert response.status == 200, response
            return response.json["Response"]

        register_resource("events", EventName="Build.Finished", EventType="TOPIC")
        key = register_resource("publishers", PublisherName="jenkins")["Key"]
        register_resource("subscriptions",
                          SubscriberId=register_resource("subscribers", SubscriberName="ci")["SubscriberId"],
                          EventName="Build.Finished", WebhookEndpoint=endpoint.url)
        send_request("POST", localize_text("http://0.0.0.0:3000/inbox/v4/Build.Finished/jenkins"), {"n": 1},
                     {"Authorization": f"Bearer {key}"})
        assert endpoint.wait_for_bodies(1) == [{"n": 1}]
