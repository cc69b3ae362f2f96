/* The model built from a valid file and its registrations. test_configuration.py covers the files that are rejected. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <unistd.h>

#include <cmocka.h>

#include "common/core/config/load.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/redact.h"

#define BROKER "brokers: {name: main, uri: amqp://127.0.0.1}\n"
#define URL "url: 'http://127.0.0.1/'"

static struct config_file *read_config_file(const char *yaml)
{
    char path[] = "/tmp/webr-model-XXXXXX";
    int descriptor = mkstemp(path);
    assert_int_equal(write(descriptor, yaml, strlen(yaml)), strlen(yaml));
    close(descriptor);
    struct error error;
    struct config_file *file = config_file_read(path, &error);
    unlink(path);
    if (!file)
        fail_msg("%s", error.text);
    return file;
}

static const struct model *load_model_with(const char *yaml, const struct registrations *registrations)
{
    struct config_file *file = read_config_file(yaml);
    struct error error;
    const struct model *model = model_load(file, registrations, &error);
    config_file_destroy(file);
    if (!model)
        fail_msg("%s", error.text);
    return model;
}

static const struct model *load_model(const char *yaml)
{
    return load_model_with(yaml, nullptr);
}

static void test_defaults(void **)
{
    setenv("STATE_DIRECTORY", "/var/lib/a:/var/lib/b", 1);
    const struct model *model = load_model(BROKER "subscribers: {name: ci, subscriptions: {event: '#', " URL "}}");
    const struct settings *settings = &model->settings;
    assert_true(model->is_suite);
    assert_string_equal(settings->state_dir, "/var/lib/a");
    assert_string_equal(settings->ingest.public_url, "http://127.0.0.1:3000");
    assert_int_equal(settings->ingest.listener.max_body, 8 << 20);
    assert_int_equal(settings->admin.account_count, 0);
    assert_null(settings->worker.listener.host);
    assert_true(settings->history.is_enabled);
    assert_int_equal(settings->history.max_size, UINT64_C(2) << 30);
    assert_int_equal(model->brokers->heartbeat_s, 5);
    assert_string_equal(model->brokers->exchange_name, "gerrit.event");
    assert_false(model->brokers->tls.is_unverified || model->brokers->nodes->has_user);
    const struct subscription *subscription = model_find_subscription(model, SPAN("ci/#"));
    assert_true(subscription->is_active && subscription->subscriber->destination->is_ordered);
    assert_string_equal(subscription->method, "POST");
    assert_int_equal(subscription->timeout_ms, 30 * SECOND_MS);
    assert_int_equal(subscription->retry.hold_after, 3);
    assert_int_equal(subscription->array, ARRAY_BY_SCHEMA);
    model_release(model);
}

static void test_the_original_format_mixes_with_ours(void **state)
{
    (void)state;
    setenv("HOME", "/home/bot", 1);
    const struct model *model =
        load_model("--- !ruby/object:GER::Gerrit::Config\n"
                   "name: review\nuri: ssh://bot@[::1]\nweburl:\nssh_keys: ~/key\nbroker: far\n"
                   "--- !ruby/object:GER::Broker::AMQP::Config\n"
                   "name: near\nuri: amqp://localhost/\nmode:\nexchange:\n  type: Fanout\n"
                   "---\nstate_dir: state\n"
                   "brokers: [{name: far, mode: RAW, uri: ['amqps://u:p%40@a/v%2F', 'amqps://b:1']}]\n"
                   "---\n");
    const struct gerrit *gerrit = model->gerrits;
    const struct broker *near = model->brokers, *far = near + 1;
    assert_false(model->is_suite);
    assert_string_equal(model->settings.state_dir, "/tmp/state");
    assert_string_equal(gerrit->host, "::1");
    assert_int_equal(gerrit->port, 29418);
    assert_string_equal(gerrit->ssh_keys.items[0], "/home/bot/key");
    assert_string_equal(gerrit->routing_key, "gerrit.event.review");
    assert_null(gerrit->events_log.base.url);
    assert_ptr_equal(gerrit->broker, far);
    assert_string_equal(near->exchange_type, "fanout");
    assert_string_equal(near->nodes->vhost, "/");
    assert_true(far->is_raw && !near->is_raw && far->nodes->is_tls && far->nodes->has_user);
    assert_int_equal(far->nodes[0].port, 5671);
    assert_int_equal(far->nodes[1].port, 1);
    assert_string_equal(far->nodes->password, "p@");
    assert_string_equal(far->nodes->vhost, "v/");
    assert_string_equal(far->nodes->display_url, "amqps://u:***@a/v%2F");
    model_release(model);
}

static void test_secrets_are_used_and_never_displayed(void **)
{
    setenv("TOKEN", "hush", 1);
    const struct model *model = load_model(BROKER "subscribers:\n"
                                                  "- name: ci\n  secret: hush\n  headers: {X-A: hush, X-B: hush}\n"
                                                  "  subscriptions:\n"
                                                  "  - event: Gerrit.*\n    active: Off\n    batch: 7\n"
                                                  "    headers: {x-b: '${TOKEN}!'}\n    script: x = '${TOKEN}'\n"
                                                  "    url: patch:https://me:hush@h/${TOKEN}?a=1&Token=hush\n");
    const struct subscription *subscription = model->subscriptions;
    assert_string_equal(subscription->method, "PATCH");
    assert_string_equal(subscription->address.url, "https://me:hush@h/hush?a=1&Token=hush");
    assert_string_equal(subscription->address.display_url, "https://me:***@h/${TOKEN}?a=1&Token=***");
    assert_true(span_equals(headers_get(subscription->headers, SPAN("X-A")), SPAN("hush")));
    assert_true(span_equals(headers_get(subscription->headers, SPAN("X-B")), SPAN("hush!")));
    assert_string_equal(subscription->identity.display_json,
                        "{\"active\":false,\"event\":[\"Gerrit.*\"],\"script\":\"x = '${TOKEN}'\","
                        "\"url\":\"patch:https://me:***@h/${TOKEN}?a=1&Token=***\",\"headers\":{\"x-b\":\"***\"},"
                        "\"batch\":{\"max_events\":7}}");
    assert_string_equal(model->subscribers->identity.display_json,
                        "{\"name\":\"ci\",\"secret\":[\"***\"],\"headers\":{\"X-A\":\"***\",\"X-B\":\"***\"}}");
    model_release(model);
}

static void test_parts_of_a_uri_from_variables_are_redacted(void **)
{
    setenv("HOST", "Review.test:2222", 1);
    setenv("VHOST", "ci", 1);
    const struct model *model = load_model("brokers: {name: main, uri: 'amqp://me:x@rabbit/${VHOST}'}\n"
                                           "gerrits: {name: review, uri: 'ssh://bot@${HOST}'}\n");
    struct error message = {.text = "bot at Review.test:2222, [review.test]:2222, 22222"};
    redact_message(model->gerrits->redacted_words, &message);
    assert_string_equal(message.text, "bot at ***:***, [***]:***, 22222");
    error_set(&message, "vhost 'ci' is specially refused for user 'me'");
    redact_message(model->brokers->nodes->redacted_words, &message);
    assert_string_equal(message.text, "vhost '***' is specially refused for user 'me'");
    model_release(model);
}

static void test_equal_filters_form_a_queue_group(void **)
{
    const struct model *model =
        load_model(BROKER "events: {name: Job, type: QUEUE}\nsubscribers:\n"
                          "- {name: a, subscriptions: {event: job, filter: \"$$->'Body'->>'os' = 'bsd'\", " URL "}}\n"
                          "- {name: b, subscriptions: {event: Job, " URL "}}\n"
                          "- {name: c, concurrency: 4, order_by: none,\n"
                          "   subscriptions: {event: Job, filter: \"($$ -> 'Body' ->> 'os'='bsd')\", " URL "}}\n");
    const struct subscription *a = model->subscriptions, *b = a + 1, *c = a + 2;
    assert_int_equal(model->destination_count, 5);
    assert_ptr_equal(a->group, c->group);
    assert_int_equal(a->group->member_count, 2);
    assert_ptr_equal(a->group->members[1], c);
    assert_int_equal(a->group->concurrency, 5);
    assert_false(a->group->is_ordered || c->subscriber->destination->is_ordered);
    /* The group's name is that of a queue that may hold jobs, so it must never change. */
    assert_string_equal(b->group->name, "Job@66687aadf862bd77");
    assert_ptr_equal(model_find_destination(model, span_of(b->group->name)), b->group);
    model_release(model);
}

static void test_publishers(void **)
{
    const struct model *model = load_model(BROKER "publishers:\n"
                                                  "- {name: old, key: a, id: 1001, callback_urls: 'http://ci/'}\n"
                                                  "- {name: all, key: b, events: '#'}\n"
                                                  "- {name: mirror, key: c, events: gerrit.*}\n");
    const struct publisher *old = model->publishers, *all = old + 1, *mirror = old + 2;
    assert_ptr_equal(model_find_publisher(model, SPAN("1001")), old);
    /* Users put this value in URLs, so it must never change. */
    assert_int_equal(all->identity.id, 1712963996);
    assert_true(publisher_may_send(old, SPAN("Build")) && publisher_may_send(all, SPAN("Build")));
    assert_false(publisher_may_send(old, SPAN("GERRIT.x")) || publisher_may_send(all, SPAN("Gerrit.x")));
    assert_true(publisher_may_send(mirror, SPAN("Gerrit.x")) && !publisher_may_send(mirror, SPAN("Build")));
    const struct subscription *results = model_find_subscription(model, SPAN(CALLBACKS_PREFIX "old"));
    assert_ptr_equal(results->subscriber->destination, model->destinations);
    assert_int_equal(model->destination_count, 1);
    assert_int_equal(model->subscriber_count + model->subscription_count, 0);
    model_release(model);
}

static void record_left_out(void *context, const struct registration *registration, const char *cause)
{
    buffer_format(context, "%d %.*s\n", (int)registration->id, (int)strcspn(cause, ";"), cause);
}

static void test_registrations_join_the_file_or_are_left_out(void **)
{
    const struct registration items[] = {
        {REGISTRATION_SUBSCRIPTION, 1, .json = SPAN("{\"subscriber\":\"api\",\"event\":\"b\",\"url\":\"orch://s\"}")},
        {REGISTRATION_SUBSCRIPTION, 2,
         .json = SPAN("{\"subscriber\":\"ci\",\"name\":\"x\",\"event\":\"B\",\"filter\":\"\","
                      "\"url\":\"http://h/${HOME}\"}")},
        {REGISTRATION_SUBSCRIPTION, 3,
         .json = SPAN("{\"subscriber\":\"ci\",\"name\":\"y\",\"event\":\"Gone\","
                      "\"url\":\"http://h/\"}")},
        {REGISTRATION_EVENT, 4, .json = SPAN("{\"name\":\"B\"}")},
        {REGISTRATION_EVENT, 5, .json = SPAN("{\"name\":\"a\"}")},
        {REGISTRATION_SCRIPT, 6, .json = SPAN("{\"name\":\"s\",\"script\":\"1\"}")},
        {REGISTRATION_SCRIPT, 7, .json = SPAN("{\"name\":\"t\",\"script_file\":\"s.js\"}")},
        {REGISTRATION_SUBSCRIBER, 8, .json = SPAN("{\"name\":\"api\"}")},
        {REGISTRATION_PAUSE, 9, .json = SPAN("{\"name\":\"ci\"}")},
    };
    struct buffer left_out = {};
    struct registrations registrations = {items, COUNT_OF(items), 42, record_left_out, &left_out};
    const char *yaml = BROKER "events: {name: A}\nsubscribers: {name: ci, subscriptions: {event: a, " URL "}}";
    const struct model *model = load_model_with(yaml, &registrations);
    assert_string_equal(
        buffer_text(&left_out),
        "7 script: script_file: only the configuration file may set this\n"
        "5 event \"a\": name: duplicate name: the event \"a\" already exists in the configuration file\n"
        "3 subscription \"ci/y\": event: unknown event \"Gone\"\n");
    assert_int_equal(model->registry_version, 42);
    assert_int_equal(model->subscription_count, 3);
    const struct subscriber *ci = model_find_subscriber(model, SPAN("ci"));
    assert_true(ci->is_paused && ci->identity.is_from_file && ci->subscription_count == 2);
    assert_string_equal(ci->subscriptions[1].address.url, "http://h/${HOME}");
    assert_ptr_equal(model_find_subscription(model, SPAN("api/1")), &model->subscriptions[2]);
    assert_non_null(model->subscriptions[2].orchestration);
    model_release(model);
    buffer_free(&left_out);

    struct config_file *file = read_config_file(yaml);
    registrations.on_rejected = nullptr;
    assert_null(model_load(file, &registrations, nullptr));
    config_file_destroy(file);
}

static void test_a_new_model_compiles_only_what_changed(void **)
{
    struct config_file *file =
        read_config_file(BROKER "subscribers: {name: ci, subscriptions: {event: '#', script: x = 1, "
                                "filter: \"$$ ? 'Body'\", " URL "}}");
    struct registration items[] = {
        {REGISTRATION_SCRIPT, 1, .json = SPAN("{\"name\":\"user\",\"script\":\"$include$part\"}")},
        {REGISTRATION_SUBSCRIPTION, 1, .json = SPAN("{\"subscriber\":\"ci\",\"event\":\"#\",\"url\":\"orch://user\"}")},
        {REGISTRATION_SCRIPT, 2, .json = SPAN("{\"name\":\"part\",\"script\":\"y = 1;\"}")},
    };
    struct registrations registrations = {items, .count = COUNT_OF(items)};
    const struct model *before = model_load(file, &registrations, nullptr);
    items[2].json = SPAN("{\"name\":\"part\",\"script\":\"y = 2;\"}");
    const struct model *after = model_load(file, &registrations, nullptr);
    config_file_destroy(file);
    assert_ptr_equal(before->subscriptions[0].filter, after->subscriptions[0].filter);
    assert_ptr_equal(before->subscriptions[0].script, after->subscriptions[0].script);
    assert_ptr_not_equal(before->subscriptions[1].orchestration, after->subscriptions[1].orchestration);
    model_release(before);
    model_release(after);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_defaults),
        cmocka_unit_test(test_the_original_format_mixes_with_ours),
        cmocka_unit_test(test_secrets_are_used_and_never_displayed),
        cmocka_unit_test(test_parts_of_a_uri_from_variables_are_redacted),
        cmocka_unit_test(test_equal_filters_form_a_queue_group),
        cmocka_unit_test(test_publishers),
        cmocka_unit_test(test_registrations_join_the_file_or_are_left_out),
        cmocka_unit_test(test_a_new_model_compiles_only_what_changed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
