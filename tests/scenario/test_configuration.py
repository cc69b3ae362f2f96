"""`webrctl check`: which files it accepts, and the error message for each invalid one."""

import re

import pytest

from support import ROOT, get_program_path
from support.process import run_command

BROKER = "brokers: {name: main, uri: amqp://127.0.0.1}\n"
EVENTS = ("events: [{name: Build}, {name: Job, type: queue}, {name: Ask, type: sync},"
          " {name: grid, input_schema: EventGridSchema}, {name: cloud, input_schema: CloudEventSchemaV1_0}]\n")
HOOK = "url: 'http://127.0.0.1/'"
SECRET = "hush-hush"


@pytest.fixture
def check(tmp_path):
    def run_check(text, **env):
        (tmp_path / "webr.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return run_command(get_program_path("webrctl"), "-c", "webr.yaml", "check", cwd=tmp_path, check=False,
                           env={"SECRET": SECRET, **env})
    return run_check


def format_subscriptions(*entries, keys=""):
    return f"subscribers: {{name: ci, {keys} subscriptions: [{', '.join('{' + entry + '}' for entry in entries)}]}}"


# The third line of a file, and the expected error message.
INVALID_CONFIGS = [
    ("subscriber: []", 'unknown key "subscriber" in the file; did you mean "subscribers"'),
    ("admin: {colour: red}", 'unknown key "colour" in admin; use one of listen, tls'),
    ("admin: {password:hush-hush}", 'write "KEY: VALUE", with the space'),
    ("events: []", 'duplicate key "events", also on line 2'),
    ("admin: {password: ${SECRET}}", "put quotes around a value with ${...}"),
    ("admin: {password: '${UNSET_NAME}'}", "UNSET_NAME is not set"),
    ("admin: {password: a, viewers: {user: admin, password: b}}", "duplicate user"),
    ("ingest: {listen: '${SECRET}'}", "expected HOST:PORT"),
    ("ingest: {max_body: 16MiB}", "16MiB is out of range; use 1B to 15MiB"),
    ("ingest: {sync_timeout: '${SECRET}'}", '"${SECRET}" is not a duration'),
    ("ingest: {tls: {cert: a.pem}}", "both cert and key"),
    ("ingest: {trusted_proxies: 10.0.0.0/33}", "not an IP address or range"),
    ("worker: {init_script: '${SECRET}.js'}", "cannot read ${SECRET}.js"),
    ("history: {enabled: maybe}", "write true or false"),
    ("log: xml", "use text or json"),
    ("proxy: 'ftp://me:hush-hush@proxy'", "start it with http://HOST"),
    ("gerrits: {name: r, uri: 'ssh://bot:hush-hush@review'}", "no password"),
    ("gerrits: {name: r, uri: 'ssh://bot@review', broker: mian}", 'unknown broker "mian"; did you mean "main"'),
    ("gerrits: {name: r, uri: 'ssh://bot@review', routing_key: 'a.{repo}'}", "use {type}, {project} or {branch}"),
    ("gerrits: {name: r, uri: 'ssh://bot@review', events_log: {user: a, password: b}}", "weburl"),
    ("publishers: {name: ci}", "needs a key"),
    ("publishers: {name: ci, key: k, events: []}", "events: is empty"),
    ("publishers: {name: ci, key: k, events: Biuld}", 'did you mean "Build"'),
    ("publishers: [{name: a, key: hush-hush}, {name: b, key: [x, '${SECRET}']}]", '"a" has the same key'),
    ("publishers: [{name: a, key: a, id: 7}, {name: b, key: b, id: 7}]", "duplicate id 7"),
    ("scripts: {name: s, script: '$include$other'}", "other"),
    ("scripts: {name: s, script_file: missing.js}", "missing.js: No such file"),
    ("subscribers: {name: a/b}", "holds /, @ or a control character"),
    ("subscribers: [{name: a}, {name: a}]", 'the subscriber "a" already exists'),
    ("subscribers: {name: a, concurrency: 2}", "add order_by"),
    ("subscribers: {name: a, secret: ''}", "secret: is empty"),
    ("```", "remove the Markdown fence"),
    ("admin: {user:\u00a0a, password:\u00a0[b}", "Line 3 has a no-break space"),
    ("publishers: [name:\u00a0ci]", "Line 3 has a no-break space"),
    ("subscribers: {name: a, secret: whsec_hush-hush}", "not base64"),
    ('subscribers: {name: a, headers: {X-A: "hush-hush\\r\\nX-B: c"}}', "line break"),
    ("subscribers: {name: a, headers: {X-A: b, x-a: c}}", "duplicate header"),
    (format_subscriptions(HOOK), 'a subscription needs "event"'),
    (format_subscriptions(f"event: Biuld, {HOOK}"), 'unknown event "Biuld"; did you mean "Build"'),
    (format_subscriptions(f"event: Gerrit.change-*, {HOOK}"), "must be whole words"),
    (format_subscriptions(f"event: Build, publisher: nobody, {HOOK}"), 'unknown publisher "nobody"'),
    (format_subscriptions(f"event: Build, {HOOK}", f"event: Build, {HOOK}"), "duplicate name"),
    (format_subscriptions(f"event: Build, filter: \"$$->'Body' = = 1\", {HOOK}"), "column 14"),
    (format_subscriptions(f'event: Build, script: "a = 1;\\nb = ;", {HOOK}'), "line 2"),
    (format_subscriptions("event: Build, url: 'file:///${SECRET}'"), "not a URL that can be delivered to"),
    (format_subscriptions("event: Build, url: 'http://${SECRET}:99999/'"), "not a valid URL"),
    (format_subscriptions("event: Build, url: orch://nothing"), 'unknown script "orch://nothing"'),
    (format_subscriptions("event: Build, url: queue://webr.dead"), "webr.* and amq.* are reserved"),
    (format_subscriptions("event: Build, url: 'webr://', script: '1'"), "answers SYNC events only"),
    (format_subscriptions("event: Ask, url: 'webr://'"), "add script"),
    (format_subscriptions("event: Job, url: queue://jobs"), "TOPIC events only"),
    (format_subscriptions("event: cloud, url: 'pull://'"), "give the subscriber a key"),
    (format_subscriptions("event: '#', url: 'pull://'", keys="key: k,"), "with no pattern"),
    (format_subscriptions("name: p, event: cloud, url: 'pull://'", "name: P, event: CLOUD, url: 'pull://'",
                          keys="key: k,"),
     "ci/p is already pulled"),
    (format_subscriptions(f"event: [Build, Job], {HOOK}"), "cannot be in a list"),
    (format_subscriptions(f"event: Job, batch: 5, {HOOK}"), "cannot be batched"),
    (format_subscriptions(f"event: cloud, delivery_schema: EventGridSchema, {HOOK}"),
     "cannot be converted to another schema"),
    (format_subscriptions(f"event: grid, delivery_schema: CustomInputSchema, {HOOK}"), "not custom"),
    (format_subscriptions(f"name: a, event: Ask, {HOOK}", f"name: b, event: Ask, header_filter: x, {HOOK}"),
     "one without a filter must be the only one"),
    (format_subscriptions(f"name: a, event: Ask, filter: \"$$ ? 'x'\", {HOOK}",
                          f"name: b, event: ask, filter: \"($$?'x')\", {HOOK}"), "ci/a, which has an equal filter"),
]


@pytest.mark.parametrize("line, message", INVALID_CONFIGS, ids=range(len(INVALID_CONFIGS)))
def test_an_error_names_its_line_and_cause_and_no_secret(check, line, message):
    result = check(BROKER + EVENTS + line + "\n")
    assert result.returncode == 1
    assert result.stderr.startswith("webrctl: webr.yaml:3: ")
    assert message in result.stderr
    assert SECRET not in result.stdout + result.stderr


def test_a_file_without_a_broker_is_refused(check):
    assert 'webr.yaml:1: the file needs "brokers"' in check("").stderr


def test_an_error_in_a_script_file_names_both_locations(check, tmp_path):
    (tmp_path / "rule.js").write_text("a = 1;\n\nb = ;\n")
    message = check(BROKER + "scripts:\n  - name: rule\n    script_file: rule.js\n").stderr
    assert re.search(r"webr.yaml:4: script_file: rule.js: .*line 3", message)


@pytest.mark.parametrize("save", [
    lambda text: text.encode(),
    lambda text: text.replace("\n", " \r\n\r\n").encode("utf-8-sig"),
    lambda text: text.encode("utf-16"),
], ids=["plain", "windows", "utf-16"])
def test_the_reference_example_is_valid_however_it_is_saved(check, tmp_path, save):
    example = re.search(r"```yaml\n(.*?)```", (ROOT / "docs/configuration.md").read_text(), re.S)[1]
    (tmp_path / "jenkins.key").write_text("a-key\r\n")
    result = check(save(example), WEBR_ADMIN_PASSWORD="a-password", STATE_DIRECTORY="/srv/webr")
    assert (result.returncode, result.stderr) == (0, "")
    assert result.stdout.splitlines() == [
        "webr.yaml is valid: 1 broker, 1 Gerrit, 1 event, 1 publisher, 1 subscriber, 1 subscription",
        "  state   /srv/webr",
        "  ingest  http://127.0.0.1:3000",
        "  admin   http://127.0.0.1:3001",
    ]


def test_what_loads_but_looks_unintended_gets_a_warning(check):
    result = check(BROKER + format_subscriptions(f"event: [Gerrit.change-merge, Gerrit.REF-updated, Gerrit.*], {HOOK}",
                                                 keys="tls: {ca: missing.pem, verify: no},"))
    assert result.returncode == 0
    assert re.search(r"tls.ca cannot be read.*\n.*verify: false.*\n.*mean Gerrit.change-merged.*\n.*no password",
                     result.stderr)
