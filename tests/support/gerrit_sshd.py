"""OpenSSH's server and agent, for tests of keys. The server's `gerrit` command prints one event and waits."""

import getpass
import os
from pathlib import Path

from .gerrit import VERSION, encode_event, make_event
from .ports import allocate_port, is_listening
from .process import Process, run_command

HOST_KEY_TYPES = ("ed25519", "ecdsa")
COMMAND = f"""#!/bin/sh
[ "$SSH_ORIGINAL_COMMAND" = 'gerrit version' ] && exec echo gerrit version {VERSION}
cat "$(dirname "$0")/event.json" -
"""


def make_key(path, key_type="ed25519", passphrase="", *options):
    """Writes a key pair with ssh-keygen, and returns the public key's type and text."""
    path.parent.mkdir(parents=True, exist_ok=True)
    size = ["-b", 2048] if key_type == "rsa" else []
    run_command("ssh-keygen", "-q", "-t", key_type, *size, "-a", 2, "-N", passphrase, "-f", path, *options)
    return " ".join(Path(f"{path}.pub").read_text().split()[:2])


class Sshd(Process):
    """`host_keys` has each public key by its type. `settings` are further lines of sshd_config."""

    def __init__(self, directory, *settings):
        self.directory, self.port = directory, allocate_port()
        self.host_keys = {key_type: make_key(directory / key_type, key_type) for key_type in HOST_KEY_TYPES}
        self.uri = f"ssh://{getpass.getuser()}@127.0.0.1:{self.port}"
        (directory / "event.json").write_bytes(encode_event(make_event(1)) + b"\n")
        (directory / "gerrit").write_text(COMMAND)
        (directory / "sshd_config").write_text("\n".join([
            f"ListenAddress 127.0.0.1:{self.port}", f"AuthorizedKeysFile {directory}/authorized_keys",
            f"ForceCommand sh {directory}/gerrit", f"SetEnv HOME={directory}", "PermitUserRC no", "PidFile none",
            "StrictModes no", "PasswordAuthentication no", "KbdInteractiveAuthentication no",
            *(f"HostKey {directory / key_type}" for key_type in HOST_KEY_TYPES), *settings, ""]))
        super().__init__(["/usr/sbin/sshd", "-D", "-e", "-f", directory / "sshd_config"], directory / "sshd.log")

    def authorize(self, *public_keys):
        (self.directory / "authorized_keys").write_text("".join(f"{key}\n" for key in public_keys))

    def start(self):
        if os.geteuid() == 0:
            os.makedirs("/run/sshd", 0o755, exist_ok=True)  # sshd requires this empty directory when run as root
        super().start()
        self.wait_until(lambda: is_listening(self.port), "sshd")
        return self


class Agent(Process):
    def __init__(self, directory):
        self.socket = directory / "agent"
        super().__init__(["ssh-agent", "-D", "-a", self.socket], directory / "agent.log")

    def add(self, key_file):
        self.wait_until(self.socket.exists, "ssh-agent")
        run_command("ssh-add", key_file, env={"SSH_AUTH_SOCK": self.socket})
