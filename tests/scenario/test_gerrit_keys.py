"""SSH keys and known_hosts in their common formats, against OpenSSH's server and the fake Gerrit."""
# Fixtures are imported, then named as parameters.
# flake8: noqa: F811

import socket
import tempfile
from pathlib import Path

import pytest

from support.gerrit import LIBSSH2_LEAK_SUPPRESSIONS, STREAMING_MESSAGE, format_public_key, generate_key, gerrit
from support.gerrit_sshd import Agent, Sshd, make_key
from support.process import run_command

PASSPHRASE = "a passphrase of some length"


@pytest.fixture
def home(suite):
    return suite.directory


@pytest.fixture
def sshd(tmp_path, servers):
    """Like Gerrit, it accepts RSA with SHA-1."""
    return servers.enter_context(Sshd(tmp_path / "sshd", "PubkeyAcceptedAlgorithms +ssh-rsa"))


@pytest.fixture
def agent_directory():
    """A directory whose path is short enough for a socket address."""
    with tempfile.TemporaryDirectory() as directory:
        yield Path(directory)


def attempt_connection(suite, uri, **keys):
    """Restarts gerouter, and returns the log line with the result of its first connection attempt."""
    outcome = f"{STREAMING_MESSAGE}|Reconnecting"
    suite.configure(gerrits=[{"name": "review", "uri": uri, **keys}])
    gerouter = suite.add_daemon("gerouter", "-n", "review", has_listener=False).start()
    line = gerouter.wait_for_log(outcome)
    gerouter.stop()
    assert PASSPHRASE not in gerouter.log
    return line


@pytest.mark.parametrize("kind, passphrase, form", [
    ("ed25519", "", "RFC4716"), ("ecdsa", "", "RFC4716"), ("rsa", "", "RFC4716"),
    ("ed25519", PASSPHRASE, "RFC4716"), ("rsa", PASSPHRASE, "PEM")])
def test_a_key_is_found_after_missing_broken_and_refused_ones(suite, home, sshd, gerrit, kind, passphrase, form):
    public_key = make_key(home / "right", kind, passphrase, "-m", form)
    suite.env.update(LIBSSH2_LEAK_SUPPRESSIONS if kind == "ecdsa" else {})
    sshd.authorize(public_key)
    gerrit.authorized = {public_key}
    (home / "broken").write_text("not a key\n")
    keys = {"ssh_keys": ["missing", "broken", str(gerrit.key_file), "right"], "passphrase": passphrase or None}
    assert STREAMING_MESSAGE in attempt_connection(suite, sshd.uri, **keys)
    assert STREAMING_MESSAGE in attempt_connection(suite, gerrit.make_settings()["uri"], **keys)


def test_without_ssh_keys_the_agent_and_the_usual_files_serve(suite, home, sshd, agent_directory):
    assert "there is no key in ssh-agent or" in attempt_connection(suite, sshd.uri)
    sshd.authorize(make_key(home / ".ssh/id_ed25519"))
    assert STREAMING_MESSAGE in attempt_connection(suite, sshd.uri)
    sshd.authorize(make_key(home / "in-agent"))
    with Agent(agent_directory) as agent:
        agent.add(home / "in-agent")
        suite.env["SSH_AUTH_SOCK"] = agent.socket
        assert STREAMING_MESSAGE in attempt_connection(suite, sshd.uri)


def test_an_agent_that_hangs_does_not_keep_gerouter_from_stopping(suite, gerrit, agent_directory):
    with socket.create_server(str(agent_directory / "agent"), family=socket.AF_UNIX) as agent:
        suite.env["SSH_AUTH_SOCK"] = agent_directory / "agent"
        suite.start(only=["gerouter"], gerrits=[gerrit.make_settings(ssh_keys=None)])
        with agent.accept()[0]:
            assert suite.gerouter.stop() == 0


def test_each_failure_to_log_in_says_what_to_do(suite, home, sshd):
    sshd.authorize(make_key(home / "locked", "ed25519", PASSPHRASE))
    make_key(home / "stranger")
    assert "set passphrase, or add the key to ssh-agent" in attempt_connection(suite, sshd.uri, ssh_keys="locked")
    assert "the passphrase is wrong" in attempt_connection(
        suite, sshd.uri, ssh_keys="locked", passphrase="something else")
    assert "missing: No such file" in attempt_connection(suite, sshd.uri, ssh_keys="missing")
    assert "add the public key to that account" in attempt_connection(suite, sshd.uri, ssh_keys="stranger")


def test_a_uri_from_the_environment_is_not_shown(suite, gerrit):
    suite.env["GERRIT_URI"] = gerrit.make_settings()["uri"]
    keys = gerrit.make_settings(uri="${GERRIT_URI}")
    success = attempt_connection(suite, **keys)
    gerrit.stop()
    failure = attempt_connection(suite, **keys)
    assert STREAMING_MESSAGE in success and "cannot connect" in failure
    assert "127.0.0.1" not in success + failure


def test_an_rsa_key_either_works_with_sha2_or_the_message_names_sha1(suite, home, tmp_path):
    with Sshd(tmp_path / "strict") as sshd:
        sshd.authorize(make_key(home / "rsa", "rsa"))
        has_sha2 = run_command("pkg-config", "--atleast-version=1.11", "libssh2", check=False).returncode == 0
        assert (STREAMING_MESSAGE if has_sha2 else "SHA-1") in attempt_connection(suite, sshd.uri, ssh_keys="rsa")


@pytest.mark.parametrize("has_ssh_directory", [True, False])
def test_a_host_is_pinned_and_a_changed_key_refused(suite, home, gerrit, has_ssh_directory):
    if has_ssh_directory:
        (home / ".ssh").mkdir()
        (home / ".ssh/known_hosts").write_text("# no newline at the end")
    keys = gerrit.make_settings(known_hosts=None)
    assert STREAMING_MESSAGE in attempt_connection(suite, **keys)
    [pinned] = (home / ".ssh" if has_ssh_directory else suite.state_dir).rglob("known_hosts")
    known_hosts_entry = run_command("ssh-keygen", "-F", f"[127.0.0.1]:{gerrit.port}", "-f", pinned).stdout
    assert format_public_key(gerrit.host_keys[0]) in known_hosts_entry
    for algorithm in "ssh-ed25519", "ecdsa-sha2-nistp256":
        gerrit.stop()
        gerrit.host_keys = [generate_key(algorithm)]
        gerrit.start()
        rejection = attempt_connection(suite, **keys)
        assert "host key has changed" in rejection
    run_command("sh", "-c", rejection.partition("run: ")[2].partition(". Reconnecting")[0])
    assert STREAMING_MESSAGE in attempt_connection(suite, **keys)


@pytest.mark.parametrize("kind", ["ed25519", "ecdsa"])
def test_the_key_on_file_is_the_one_asked_for_and_a_revoked_or_changed_one_is_refused(suite, home, sshd, kind):
    sshd.authorize(make_key(home / "key"))
    known = home / "known"
    known.write_text(f"[127.0.0.1]:{sshd.port} {sshd.host_keys[kind]}\n")
    run_command("ssh-keygen", "-H", "-f", known)
    hashed = known.read_bytes()
    assert STREAMING_MESSAGE in attempt_connection(suite, sshd.uri, ssh_keys="key", known_hosts="known")
    assert known.read_bytes() == hashed
    known.write_bytes(hashed + f"a bad line\r\n@revoked * {sshd.host_keys[kind]}\r\n".encode())
    assert f"is revoked by {known}:3" in attempt_connection(suite, sshd.uri, ssh_keys="key", known_hosts="known")
    changed = f"[127.0.0.1]:{sshd.port} {make_key(home / 'other', kind)}\n"
    for encoding, rejection in ("utf-8-sig", "host key has changed"), ("utf-16", "save it as UTF-8"):
        known.write_text(changed, encoding)
        assert rejection in attempt_connection(suite, sshd.uri, ssh_keys="key", known_hosts="known")
