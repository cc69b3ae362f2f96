"""A secret is planted in each registration key, URL part and header that takes one. No viewer may read any."""

import re

from support import KEY, PASSWORD, PUBLISHER, make_subscriber, wait_until
from support.endpoint import Reply
from support.operations import get_json, wait_for_items
from support.registration import REGISTRATIONS_PATH, Api
from support.secret_scan import find_secrets, read_files, read_stream

EVENT = "Build.Finished"
VIEWER = ("viewer", "planted-viewer-password")
CREDENTIAL_HEADERS = ["X-Api_Token", "X-ApiToken", "XAPITOKEN", "x.auth.user", "X-Access_Key", "X-ClientSecret",
                      "X-SecretKey", "X-Functions-Key", "Ocp-Apim-Subscription-Key", "X_PASSWORD", "X-Token2"]
PUBLIC_HEADERS = ["X-Author", "X-Event-Key", "X-Push-Machine", "X-Tokenizer"]
ONE_ATTEMPT = {"retry": {"max_attempts": 1, "hold_after": 0}}


def echo_request(request):
    status = 503 if "stuck" in request.path or "call" in request.path else 400
    credentials = [value for name, value in request.headers.items() if name.lower() in ("authorization", "x-tenant")]
    return Reply(status, f"Cannot POST {request.path} as {credentials}".encode())


def register_secrets(api, url):
    api.post(f"{REGISTRATIONS_PATH}/publishers", name="shop", key=["planted-key-1", "planted-key-2"],
             callback_urls=[url])
    api.post(f"{REGISTRATIONS_PATH}/subscribers", name="stuck", secret="planted-signing", key="planted-pull",
             headers={"Authorization": "Bearer planted-bearer"})
    api.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="stuck", name="hook", event=EVENT, allow_urls=[url],
             url=url.replace("//", "//user:planted-userinfo@") + "/stuck?channel=planted-query",
             headers={"X-Tenant": "planted-header"})
    api.post("/endpoints/v4", EndpointName="chat", EndpointURL=url, Username="bot", Password="planted-password",
             HttpHeaders='{"X-Tenant": "planted-endpoint-header"}')
    api.post(f"{REGISTRATIONS_PATH}/subscribers", name="caller")
    api.post(f"{REGISTRATIONS_PATH}/scripts", name="call", script="webPost('chat', 'call', {});")
    api.post(f"{REGISTRATIONS_PATH}/subscriptions", subscriber="caller", event=EVENT, url="orch://call", **ONE_ATTEMPT)
    api.put("/topics/orders")
    api.put("/topics/orders/eventSubscriptions/hook",
            properties={"destination": {"properties": {"endpointUrl": f"{url}#planted-fragment"}}})


def read_as_viewer(suite, parameters):
    """Returns the response of each GET route, for each of the parameters."""
    routes = [
        path for path, methods in suite.request_admin("GET", "/openapi.json").json["paths"].items() if "get" in methods]
    paths = {re.sub(r"\{\w+\}", parameter, route.replace("{topic}", "orders"))
             for route in routes for parameter in parameters}
    return {path: suite.request_admin("GET", path, login=VIEWER).text for path in paths}


def test_no_planted_secret_reaches_a_viewer(suite, broker, endpoint):
    url = f"{endpoint.origin}/services/planted-path"
    endpoint.set_default_response(echo_request)
    for daemon in suite.daemons:
        daemon.command.append("--debug")
    api = Api(suite.start(make_subscriber("file", url=f"PUT:{url}", headers={
        "X-Tenant": "planted-file"}, **ONE_ATTEMPT), admin={"viewers": [{"user": VIEWER[0], "password": VIEWER[1]}]}))
    register_secrets(api, url)
    suite.publish_events(EVENT, {}, headers={**dict.fromkeys(CREDENTIAL_HEADERS, "planted-credential"),
                                             **dict.fromkeys(PUBLIC_HEADERS, "public")})
    letters = wait_for_items(suite, "dead", 2)
    wait_until(lambda: "Cannot POST" in suite.request_admin("GET", "/api/v1/status").text, "the stuck delivery")
    event_id = letters[0]["event_id"]
    assert set(PUBLIC_HEADERS) <= set(get_json(suite, f"history/{event_id}")["headers"])

    displayed = read_as_viewer(suite, ["1", "shop", "stuck", "chat", "hook", "file%2Ffile", event_id, letters[0]["id"]])
    assert f"{endpoint.origin}/***" in displayed[f"{REGISTRATIONS_PATH}/subscriptions"] \
        and "Cannot POST" in displayed["/api/v1/dead"]
    displayed["playground"] = suite.request_admin(
        "POST", "/api/v1/try", {"event_id": event_id, "subscription": "stuck/hook"}, login=VIEWER).text
    assert f"{endpoint.origin}/***" in displayed["playground"]
    displayed["why"] = suite.run_webrctl("why", event_id).stdout
    displayed["metrics"] = str([suite.get_metrics(listener) for listener in ("ingest", "admin", "worker")])
    displayed["journal"] = read_stream(broker, "webr.journal")
    assert url in suite.request_admin("GET", f"{REGISTRATIONS_PATH}/subscriptions").text
    suite.stop()
    displayed.update({daemon.log_path.name: daemon.log for daemon in suite.daemons})
    displayed.update(
        {path: data for path, data in read_files(suite.state_dir).items() if not path.endswith("/registry")})
    assert b"Cannot POST" in displayed["journal"] and PUBLISHER.encode() in displayed["dispatch/history.db rows"]
    assert find_secrets(displayed, ["planted-", KEY, PASSWORD]) == []


def test_the_history_has_no_credential_header(suite):
    suite.start(only=["gerouter", "webr-dispatch"])
    suite.publish_events(EVENT, {}, headers=dict.fromkeys(CREDENTIAL_HEADERS, "planted-credential"))
    headers = get_json(suite, f"history/{wait_for_items(suite, 'history', 1)[0]['id']}")["headers"]
    assert [name for name, value in headers.items() if "planted-" in value] == []


def test_the_scan_finds_a_secret_that_compression_hides(suite):
    secret = "compressible" * 20
    suite.start(only=["gerouter", "webr-dispatch"])
    suite.publish_events(EVENT, {"text": secret})
    wait_for_items(suite, "history", 1)
    suite.stop()
    assert find_secrets(read_files(suite.state_dir), [secret]) == [("dispatch/history.db rows", secret)]


def test_a_script_that_quotes_a_reply_does_not_show_the_endpoints_secrets(suite, endpoint):
    endpoint.set_default_response(
        lambda request: Reply(400, f"Cannot POST {request.path} as {request.headers['x-tenant']}".encode()))
    source = ("var text = JSON.stringify(webPost('chat', 'send', {})); console.log(text);"
              "if ($inmessage.throws) throw new Error(text); $drop = text;")
    suite.start(make_subscriber("ci", url=endpoint.url, script=source),
                endpoints=[{"name": "chat", "url": f"{endpoint.origin}/planted-path/",
                            "headers": {"X-Tenant": "planted-header"}}])
    suite.publish_events(EVENT, {"throws": True}, {"throws": False})
    displayed = {}
    for state in "dead", "dropped":
        [item] = wait_for_items(suite, "history", 1, state=state)
        attempt = get_json(suite, f"history/{item['id']}")["deliveries"][0]["attempts"][-1]
        displayed.update({f"{state} detail": attempt["detail"], f"{state} log": attempt["log"][0]})
    displayed["worker log"] = suite.worker.log
    assert find_secrets(displayed, ["planted-"]) == []
    assert all("Cannot POST /***/send as ***" in text for text in displayed.values())
