"""A fake of Gerrit's events-log plugin, with its row limit, time zone and delayed rows."""

import calendar
import http.server
import random
import time
from urllib.parse import parse_qs, urlsplit

from .gerrit import USER, encode_event
from .server import Server
from .web import make_basic_auth

PASSWORD = "events-log-password-0123"


def encode_row(event):
    row = dict(event)
    if "project" in row:
        row["project"] = {"name": row["project"]}
    if "changeKey" in row:
        row["changeKey"] = {"key": row["changeKey"]["id"]}
    return encode_event(row) + b"\n"


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        status, body = self.server.handle_request(urlsplit(self.path), self.headers)
        self.send_response(status)
        self.send_header("Content-Type", "text/html")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


class EventsLog(Server):
    """Its clock is `utc_offset_hours` ahead of UTC. If `status` is not 200, every query gets that status."""

    def __init__(self, utc_offset_hours=0, row_limit=5000):
        super().__init__()
        self.utc_offset_hours, self.row_limit, self.status = utc_offset_hours, row_limit, 200
        self.request_count = 0
        self._rows, self._random = [], random.Random(1)

    def make_settings(self, **keys):
        return {"url": f"http://127.0.0.1:{self.port}/r", "user": USER, "password": PASSWORD, **keys}

    def store_events(self, *events, delay_s=2, hidden=False):
        """The rows appear after `delay_s`. `hidden` rows count against the row limit, but are not returned."""
        visible_time = time.monotonic() + delay_s
        rows = [(event["eventCreatedOn"], self._random.random(), visible_time, b"" if hidden else encode_row(event))
                for event in events]
        self._rows = sorted(self._rows + rows)

    def handle_request(self, url, headers):
        self.request_count += 1
        if url.path != "/r/a/plugins/events-log/events/":
            return 404, b"Not Found"
        if headers["Authorization"] != make_basic_auth(USER, PASSWORD)["Authorization"]:
            return 401, b"Unauthorized"
        if self.status != 200:
            return self.status, b"Not now"
        query, now = parse_qs(url.query), time.monotonic()
        start_time, end_time = sorted(calendar.timegm(
            time.strptime(query[name][0], "%Y-%m-%d %H:%M:%S")) - self.utc_offset_hours * 3600 for name in ("t1", "t2"))
        rows = [text for created, _, visible_time, text in self._rows if start_time <= created <= end_time
                and visible_time <= now]
        return 200, b"".join(rows[:self.row_limit])

    def serve(self, connection):
        _Handler(connection, ("127.0.0.1", 0), self)
