"""What scenario tests import. The fixtures are in tests/conftest.py, and docs/testing.md shows both in use."""

from .endpoint import HANG, RESET, Reply
from .padding import make_padding
from .ports import allocate_port
from .process import ROOT, Process, get_program_path
from .settings import KEY, PASSWORD, PUBLISHER, make_subscriber
from .waiting import wait_until
from .web import send_request

__all__ = ["HANG", "KEY", "PASSWORD", "PUBLISHER", "RESET", "ROOT", "Process", "Reply", "allocate_port", "make_padding",
           "get_program_path", "send_request", "make_subscriber", "wait_until"]
