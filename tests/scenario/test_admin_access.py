"""Authentication and authorization on the admin listener."""

import http.client
import json
import re

from support import PASSWORD, web
from support.registration import start_dispatcher

PUBLIC_ROUTES = {("get", "/healthz"), ("get", "/livez"), ("post", "/login"), ("get", "/")}
VIEWER = ("eve", "viewer-password-0123")


def list_operations(api):
    """Every method and path in /openapi.json, with the path's parameters filled in."""
    return [(method, re.sub(r"\{\w+\}", "1", path), operation)
            for path, item in api.get("/openapi.json")["paths"].items() for method, operation in item.items()]


def log_in(suite, password=PASSWORD):
    return suite.request_admin("POST", "/login", {"username": "admin", "PASSWORD": password},
                               {"Content-Type": "text/plain"}, login=None)


def test_anonymous_clients_get_only_health_and_login_and_viewers_change_nothing(suite):
    api = start_dispatcher(suite, admin={"viewers": [{"user": VIEWER[0], "password": VIEWER[1]}]})
    assert len(list_operations(api)) > 80
    for method, path, operation in list_operations(api):
        assert (operation.get("security") == []) == ((method, path) in PUBLIC_ROUTES)
        if (method, path) in PUBLIC_ROUTES:
            continue
        assert suite.request_admin(method.upper(), path, login=None).status == 401, path
        is_change = "Not for viewers" in operation.get("description", "")
        assert is_change or method == "get" or path in ("/logout", "/api/v1/try") or path.startswith("/inbox/"), path
        response = suite.request_admin(method.upper(), path, login=VIEWER)
        assert (response.status == 403) == is_change, (path, response)
        assert response.status != 405 and "no route has this path" not in response.text, (path, response)
    assert suite.request_admin("GET", "/no/such/path", login=None).status == 401
    assert suite.request_admin("GET", "/no/such/path").status == 404
    assert suite.get_metrics()["webr_registry_version"] == 0


def test_a_token_works_bare_or_as_bearer_until_logout(suite):
    start_dispatcher(suite)
    token = log_in(suite).json["Response"]["SessionToken"]

    def get_status(method, path, value):
        return suite.request_admin(method, path, headers={"Authorization": value}, login=None).status

    assert get_status("GET", "/webr/events/v4/", token) == get_status("GET", "/events/v4", f"Bearer {token}") == 200
    assert get_status("POST", "/logout", token) == 200
    assert get_status("GET", "/events/v4", token) == 401
    assert token not in suite.dispatch.log and PASSWORD not in suite.dispatch.log


def test_guessing_is_limited_without_locking_others_out(suite):
    start_dispatcher(suite)
    token = log_in(suite).json["Response"]["SessionToken"]
    statuses = [response.status for _ in range(10) for response in (
        log_in(suite, "guess"), suite.request_admin("GET", "/metrics", login=("admin", "guess")))]
    assert statuses[:10] == [401] * 10 and 429 in statuses[10:]

    assert suite.request_admin("GET", "/metrics", headers={"Authorization": token}, login=None).status == 200
    other_client = http.client.HTTPConnection(suite.settings["admin"]["listen"], source_address=("127.0.0.2", 0))
    assert web.send_on_connection(other_client, "GET", "/metrics",
                                  headers=web.make_basic_auth("admin", PASSWORD)).status == 200
    other_client.close()


def test_without_a_password_nobody_logs_in(suite):
    start_dispatcher(suite, admin={"password": None, "user": None})
    for response in log_in(suite, ""), suite.request_admin("GET", "/events/v4", login=("admin", "")):
        assert response.status == 401 and "admin.password" in response.text


def test_another_site_cannot_use_a_browsers_credentials(suite):
    api = start_dispatcher(suite)
    form = json.dumps({"EventName": "Forged"})
    for headers in {"Origin": "https://evil.example"}, {"Sec-Fetch-Site": "cross-site"}:
        assert suite.request_admin("POST", "/events/v4", form, {"Content-Type": "text/plain", **headers}).status == 403
    assert suite.request_admin("POST", "/events/v4", {"EventName": "Own"},
                               {"Origin": suite.get_url("admin")}).status == 200
    assert api.list_names("events") == ["Build.Finished", "Own"]
