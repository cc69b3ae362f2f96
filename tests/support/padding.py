"""Incompressible padding for tests of size limits, because packs and the history are compressed."""

import base64
import random


def make_padding(size, seed=0):
    return base64.b64encode(random.Random(seed).randbytes(size)).decode()[:size]
