"""A client of the registration API."""

from . import web
from .waiting import wait_until

REGISTRATIONS_PATH = "/api/v1/registrations"


class Api:
    """Each call asserts a success status, and returns the JSON without WEBR's envelope."""

    def __init__(self, suite):
        self.suite = suite

    def call(self, method, path, body=None):
        response = self.suite.request_admin(method, path, body)
        assert response.status in (200, 201), response
        reply = response.json
        return reply["Response"] if "HTTPStatusCode" in reply else reply

    def get(self, path):
        return self.call("GET", path)

    def post(self, path, **body):
        return self.call("POST", path, body)

    def put(self, path, **body):
        return self.call("PUT", path, body)

    def list_names(self, kind):
        return [item["name"] for item in self.get(f"{REGISTRATIONS_PATH}/{kind}")]

    def get_error(self, method, path, body=None):
        """Asserts that the request fails, and returns its status and error message."""
        response = self.suite.request_admin(method, path, body)
        assert response.status >= 400, response
        return response.status, response.json.get("ErrorText") or response.json["error"]["message"]


def start_dispatcher(suite, *subscribers, **settings):
    """Starts webr-dispatch alone."""
    return Api(suite.start(*subscribers, only=["webr-dispatch"], **settings))


def start_dispatcher_without_broker(suite):
    suite.dispatch.start(wait=False)
    wait_until(lambda: web.returns_200(suite.get_url("admin", "/livez")), "the admin listener")
    return Api(suite)
