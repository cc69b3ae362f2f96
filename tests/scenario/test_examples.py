"""The examples in config/, run as their opening comments say."""

import json
import re
import shlex

import yaml

from support import ROOT, send_request
from support.clients import run_client
from support.process import run_command


def start_example(suite, name, endpoint):
    """Starts the example on the suite's ports and broker, with `endpoint` as its receiver. Returns its curl
    commands."""
    text = (ROOT / "config" / name).read_text()
    text = text.replace("http://127.0.0.1:3003",
                        endpoint.origin).replace("http://127.0.0.1:3000", suite.get_url("ingest"))
    suite.env.update(assignment.split("=") for assignment in re.search(r"^# +(.*) make run", text, re.M)[1].split())
    suite.start(**{key: value for key, value in yaml.safe_load(text).items() if key != "brokers"})
    return re.findall(r"^# +(curl .*)", text, re.M)


def run_curl(command):
    return run_command(*shlex.split(command)).stdout


def test_the_presubmit_example(suite, endpoint):
    [close] = start_example(suite, "presubmit.yaml", endpoint)
    rejection = run_curl(close)
    assert rejection.startswith("HTTP/1.1 400") and rejection.endswith("Enter the actual effort before you close this.")
    assert run_curl(close.replace('"Closed"', '"Closed", "actualEffort": 3')).startswith("HTTP/1.1 200")


def test_the_jobs_example(suite, endpoint):
    [submit] = start_example(suite, "jobs.yaml", endpoint)
    run_curl(submit)
    run_curl(submit)
    jobs = endpoint.wait_for_requests(2)
    assert sorted(job.path for job in jobs) == ["/builder-1", "/builder-2"]
    assert send_request("POST", jobs[0].headers["CallbackURL"], {"built": True}).status == 200
    result = endpoint.wait_for_requests(3)[2]
    assert (result.path, result.json) == ("/results/1", {"built": True})


def test_the_orchestration_example(suite, endpoint):
    [publish] = start_example(suite, "orchestration.yaml", endpoint)
    endpoint.set_responses(404)
    run_curl(publish.replace("SHOP-7", "GONE-1 and SHOP-7"))
    calls = endpoint.wait_for_requests(3)
    assert [request.path.removeprefix("/rest/api/2/issue/") for request in calls] == [
        "GONE-1", "SHOP-7", "SHOP-7/comment"]
    assert calls[2].json == {"body": "The build of backend failed."}


def test_the_custom_topic_example(suite, endpoint):
    publish, receive = start_example(suite, "custom-topic.yaml", endpoint)
    assert run_curl(publish) == "{}"

    bare, wrapped = sorted(endpoint.wait_for_requests(2), key=lambda request: request.path)
    assert bare.body == b'{"abcd": 12345}'
    [event] = wrapped.json
    assert re.fullmatch(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}", event.pop("id"))
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{7}Z", event.pop("eventTime"))
    assert event == {"eventType": "notification", "subject": "/webhook/events", "dataVersion": "1.0",
                     "metadataVersion": "1", "topic": "/topics/orders", "data": {"abcd": 12345}}
    assert {name: value for name, value in wrapped.headers.items() if name.startswith("aeg-")} == {
        "aeg-event-type": "Notification", "aeg-subscription-name": "enveloped", "aeg-delivery-count": "0",
        "aeg-data-version": "1.0", "aeg-metadata-version": "1"}
    pulled = json.loads(run_curl(receive))
    assert pulled["value"][0]["event"]["data"] == {"abcd": 12345}


def test_the_github_example(suite, endpoint):
    start_example(suite, "github.yaml", endpoint)
    push = '{"ref": "refs/heads/main", "pusher": {"name": "zoë"}, "repository": {"full_name": "a/b"}}'
    signature = run_client("githubSign", secret=suite.env["GITHUB_SECRET"], body=push)
    headers = {"X-Hub-Signature-256": signature, "X-GitHub-Event": "push"}
    assert suite.post_ingest("/inbox/GitHub/github", push + " ", headers, key=None).status == 401
    assert suite.post_ingest("/inbox/GitHub/github", push, headers, key=None).status == 200

    chat, jenkins = sorted(endpoint.wait_for_requests(2), key=lambda request: request.path)
    assert chat.json == {"text": "zoë pushed to a/b"}
    assert (jenkins.text, jenkins.headers["X-GitHub-Event"]) == (push, "push")
    assert run_client("githubVerify", secret=suite.env["JENKINS_SECRET"], body=push,
                      signature=jenkins.headers["X-Hub-Signature-256"])
