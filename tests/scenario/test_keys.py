"""Keys by id, and versions that stop two admins from overwriting each other."""

import hashlib
import hmac

from support import web
from support.registration import REGISTRATIONS_PATH, Api, start_dispatcher
from support.waiting import wait_until

JENKINS = f"{REGISTRATIONS_PATH}/publishers/jenkins"
FIRST_KEY, SECOND_KEY = "first-key-0123456789-aaaa", "second-key-0123456789-bbbb"
VIEWER = ("viewer", "viewer-password")
VIEWERS = {"viewers": [{"user": VIEWER[0], "password": VIEWER[1]}]}


def start_ingest(suite):
    return Api(suite.start(only=["gerouter", "webr-dispatch"], events=[{"name": "Build.Finished"}], admin=VIEWERS))


def get_publish_status(suite, key):
    return suite.post_ingest("/inbox/v4/Build.Finished/jenkins", {}, key=key).status


def get_used_flags(api, path):
    return [key["last_used"] is not None for key in api.get(f"{path}/keys")["items"]]


def test_rotation_revokes_the_named_key(suite):
    api = start_ingest(suite)
    api.post(f"{REGISTRATIONS_PATH}/publishers", name="jenkins", key=FIRST_KEY)
    suite.run_webrctl("key", "add", "publisher", "jenkins", input=SECOND_KEY + "\n")
    first, second = suite.run_webrctl_json("key", "list", "publisher", "jenkins")["items"]
    assert (first["hint"], second["hint"]) == ("…aaaa", "…bbbb")
    assert api.get_error("PATCH", JENKINS, {"key": ["***", "third"]})[0] == 400

    generated = suite.run_webrctl_json("key", "generate", "publisher", "jenkins")
    assert first["id"] in suite.run_webrctl("key", "revoke", "publisher", "jenkins", first["id"]).stdout
    assert [key["id"] for key in api.get(f"{JENKINS}/keys")["items"]] == [second["id"], generated["id"]]
    wait_until(lambda: get_publish_status(suite, FIRST_KEY) == 401, "the revocation")
    assert [get_publish_status(suite, key) for key in (SECOND_KEY, generated["key"])] == [200, 200]

    assert api.get_error("DELETE", f"{JENKINS}/keys/{first['id']}")[0] == 404
    assert api.get_error("POST", f"{JENKINS}/keys", {"key": SECOND_KEY})[0] == 409
    assert api.get_error("POST", f"{JENKINS}/keys", {"key": ""})[0] == 400
    assert api.get_error("POST", f"{REGISTRATIONS_PATH}/publishers/{suite.settings['publishers'][0]['name']}/keys",
                         {})[0] == 409
    api.call("DELETE", f"{JENKINS}/keys/{second['id']}")
    status, message = api.get_error("DELETE", f"{JENKINS}/keys/{generated['id']}")
    assert status == 409 and "last key" in message
    assert suite.request_admin("GET", f"{JENKINS}/keys", login=VIEWER).json["items"][0]["hint"] is None


def test_an_ambiguous_mask_does_not_choose_a_key(suite):
    api = start_ingest(suite)
    api.post(f"{REGISTRATIONS_PATH}/publishers", name="jenkins", key=[FIRST_KEY, SECOND_KEY])
    assert suite.request_admin("PATCH", JENKINS, {"key": ["***", "third-key-0123456789"]}).status == 400
    wait_until(lambda: get_publish_status(suite, SECOND_KEY) == 200, "the second key to be accepted")


def test_last_use_is_recorded_for_each_key_and_survives_a_restart(suite):
    api = start_ingest(suite)
    api.post(f"{REGISTRATIONS_PATH}/publishers", name="jenkins", key=[FIRST_KEY, SECOND_KEY])
    api.post(f"{REGISTRATIONS_PATH}/publishers", name="hub", auth="github", key=["hub-key-1", "hub-key-2"])
    signature = "sha256=" + hmac.new(b"hub-key-1", b"{}", hashlib.sha256).hexdigest()
    assert get_publish_status(suite, SECOND_KEY) == 200
    assert suite.post_ingest("/inbox/v4/Build.Finished/hub", b"{}", {"X-Hub-Signature-256": signature},
                             key=None).status == 200
    wait_until(lambda: get_used_flags(api, f"{REGISTRATIONS_PATH}/publishers/hub") == [True, False], "the recorded use")
    assert get_used_flags(api, JENKINS) == [False, True]

    expected = api.get(f"{JENKINS}/keys")
    suite.dispatch.stop()
    suite.dispatch.start()
    assert api.get(f"{JENKINS}/keys") == expected


def test_a_stale_version_changes_nothing(suite):
    api = start_dispatcher(suite)
    path = f"{REGISTRATIONS_PATH}/subscribers/chat"
    version = api.post(f"{REGISTRATIONS_PATH}/subscribers", name="chat")["version"]
    stale = {"If-Match": f'"{version}"'}
    saved = suite.request_admin("PATCH", path, {"description": "first admin"}, stale)
    assert saved.status == 200

    for method, target, body in [("PATCH", path, {"description": "second admin"}), ("PUT", path, {}),
                                 ("DELETE", path, None), ("POST", f"{path}/secrets", {}),
                                 ("PUT", "/subscribers/v4/chat", {"Description": "second admin"})]:
        assert suite.request_admin(method, target, body, stale).status == 412, (method, target)
    assert api.get(path) == saved.json
    current = {"If-Match": suite.request_admin("GET", path).headers["ETag"]}
    assert suite.request_admin("POST", f"{path}/secrets", {}, current).json["key"].startswith("whsec_")


def test_failed_metrics_logins_throttle_only_their_client(suite):
    suite.start(only=["gerouter"], admin=VIEWERS, ingest={"trusted_proxies": ["127.0.0.1"]})

    def get_status(client, password):
        headers = {"X-Forwarded-For": client, **web.make_basic_auth(VIEWER[0], password)}
        return web.send_request("GET", suite.get_url("ingest", "/metrics"), None, headers).status

    wait_until(lambda: get_status("192.0.2.1", "wrong") == 429, "the throttle")
    assert get_status("192.0.2.2", VIEWER[1]) == 200
