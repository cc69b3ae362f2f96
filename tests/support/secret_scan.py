"""Searches for secrets in the suite's files and streams, also inside LZ4 blocks."""

import contextlib
import re
import secrets
import sqlite3
import string

import lz4.block
import pika

SIZE_PREFIX = re.compile(rb"[\x80-\xff]*[\0-\x7f]")
PACK_MAGIC = b"WEBRPLZ4"


def create_secret():
    """Returns a secret that LZ4 stores as a literal, so that it is also found in a deleted block."""
    return "".join(secrets.choice(string.ascii_uppercase) for _ in range(24))


def decompress(block):
    """`block` is a size and an LZ4 block."""
    prefix = SIZE_PREFIX.match(block)[0]
    size = sum((byte & 0x7f) << (7 * index) for index, byte in enumerate(prefix))
    return lz4.block.decompress(block[len(prefix):], size)


def expand_message(message):
    return decompress(message[len(PACK_MAGIC):]) if message.startswith(PACK_MAGIC) else message


def _read_rows(path):
    with contextlib.closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
        database.text_factory = bytes
        for table, in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            expand = decompress if table == b"chunks" else expand_message
            for row in database.execute(f'SELECT * FROM "{table.decode()}"'):
                yield from (expand(value) for value in row if isinstance(value, bytes))


def read_files(directory):
    """Returns each file's bytes by relative path, and a database's decompressed rows under `PATH rows`."""
    contents = {}
    for path in directory.rglob("*"):
        with contextlib.suppress(FileNotFoundError, IsADirectoryError):
            contents[str(path.relative_to(directory))] = path.read_bytes()
        if path.name in ("history.db", "dead.db"):
            contents[f"{path.relative_to(directory)} rows"] = b"\n".join(_read_rows(path))
    return contents


def read_stream(broker, name):
    """Returns the stream's messages, joined. A missing stream is empty, so callers also assert on known content."""
    messages = []
    with contextlib.suppress(pika.exceptions.AMQPError), broker.connect() as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=10000)
        for method, _, body in channel.consume(name, inactivity_timeout=0.5, arguments={"x-stream-offset": "first"}):
            if not method:
                break
            messages.append(expand_message(body))
    return b"\n".join(messages)


def find_secrets(contents, secret_values):
    """Returns the (source, secret) pairs found. `contents` maps each source to its text or bytes."""
    encoded = {source: data.encode() if isinstance(data, str) else data for source, data in contents.items()}
    return sorted((source, secret) for source, data in encoded.items() for secret in secret_values
                  if secret.encode() in data)
