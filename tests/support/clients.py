"""Third parties' own npm clients, through tests/clients/client.js. `make test` installs them."""

import json

from .process import ROOT, run_command


def run_client(name, **arguments):
    return json.loads(run_command("node", ROOT / "tests/clients/client.js", name, json.dumps(arguments)).stdout)
