/* The request built for each subscription of request.yaml. Run from the repository root. */
#include "tests/unit/common/http_support.h"

#include "common/core/config/load.h"
#include "common/core/request/request_stages.h"

static const struct model *model;
static struct request request;
static struct error error;
static struct delivery delivery;

static bool build_many(const char *label, const struct request_item *items, size_t count)
{
    const struct subscription *subscription = model_find_subscription(model, span_of(label));
    delivery.route = span_of(label);
    delivery.event.name = subscription->events.count ? span_of(subscription->events.items[0]) : SPAN("plain");
    if (!request_build(&request, model, subscription, items, count, 2, 1614265330999, &error))
        return false;
    request_sign(&request);
    return true;
}

static bool build_request(const char *label, const struct script_result *result)
{
    return build_many(label, &(struct request_item){&delivery, result}, 1);
}

static const char *get_header(const char *name)
{
    return copy_to_string(headers_get(request.outgoing.headers, span_of(name)));
}

static const char *get_body(void)
{
    return copy_to_string(request.outgoing.body);
}

static int load_fixture(void **)
{
    model = model_read("tests/unit/common/request.yaml", &error);
    if (!model)
        fail_msg("%s", error.text);
    delivery = (struct delivery){.event = {.id = SPAN("e1"),
                                           .digest = SPAN("d1"),
                                           .publisher = SPAN("ci"),
                                           .content_type = SPAN("application/json"),
                                           .body = SPAN("{\"n\": 1.0}")}};
    return 0;
}

static int free_fixture(void **)
{
    request_free(&request);
    model_release(model);
    return 0;
}

static void test_a_plain_request(void **)
{
    delivery.event.headers = parse_headers("X-Team: sent\nX-Wanted: 1\nX-Unwanted: 1\ntraceparent: 2\nHost: other");
    assert_true(build_request("a/plain", nullptr));
    assert_ptr_equal(request.outgoing.body.data, delivery.event.body.data);
    struct occurrence_id id = delivery_get_webhook_id(SPAN("e1"), SPAN("a/plain"), 0);
    assert_memory_equal(get_header("webhook-id"), id.text, sizeof id.text);
    assert_memory_equal(get_header("Idempotency-Key"), id.text, sizeof id.text);
    const char *expected[][2] = {{"webhook-timestamp", "1614265330"},
                                 {"X-Webr-Event", "plain"},
                                 {"X-Webr-Event-Id", "d1"},
                                 {"X-Webr-Publisher", "ci"},
                                 {"X-Webr-Attempt", "2"},
                                 {"Content-Type", "application/json"},
                                 {"X-Team", "configured"},
                                 {"X-Wanted", "1"},
                                 {"traceparent", "2"},
                                 {"X-Unwanted", "(absent)"},
                                 {"Host", "(absent)"},
                                 {"aeg-event-type", "(absent)"}};
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_string_equal(get_header(expected[i][0]), expected[i][1]);
}

static void test_what_is_sent_is_what_is_signed(void **)
{
    assert_true(build_request("github/plain", &(struct script_result){.message = SPAN("Hello, World!")}));
    assert_contains(get_header("X-Hub-Signature-256"), "sha256=757107ea0eb2509f");
    assert_string_equal(get_header("Content-Type"), "text/plain; charset=utf-8");
}

static void test_a_script_sets_headers_but_not_ours(void **)
{
    struct script_result result = {
        .headers =
            parse_headers("x-team: script\nWebhook-Signature: x\nX-Webr-Attempt: 9\nContent-Length: 0\nHost: b")};
    assert_true(build_request("a/plain", &result));
    assert_string_equal(get_header("X-Team"), "script");
    assert_string_equal(get_header("X-Other"), "configured");
    assert_contains(get_header("webhook-signature"), "v1,");
    assert_string_equal(get_header("X-Webr-Attempt"), "2");
    assert_string_equal(get_header("Content-Length"), "(absent)");
    assert_string_equal(get_header("Host"), "(absent)");
    result.headers = parse_headers("X-Team: a\rX-More: b");
    assert_false(build_request("a/plain", &result));
    assert_contains(error.text, "line break");
}

static const char *build_url(const char *url, const char *param)
{
    struct script_result result = {.url = span_of(url), .param = span_of(param)};
    return build_request("a/plain", &result) ? request.outgoing.url : "refused";
}

static void test_a_script_cannot_redirect_outside_the_allowed_urls(void **)
{
    assert_string_equal(build_url(nullptr, "../a b?c"), "https://a.example/hook/..%2Fa%20b%3Fc?token=1");
    assert_string_equal(build_url(nullptr, ".."), "refused");
    assert_string_equal(build_url("/other/", "7"), "https://a.example/other/7");
    assert_string_equal(build_url("https://b.example/open/x?key=2", nullptr), "https://b.example/open/x?key=2");
    assert_string_equal(buffer_text(&request.display_url), "https://b.example/open/x");
    assert_string_equal(build_url("https://b.example/closed", nullptr), "refused");
    assert_string_equal(build_url("https://user:word@c.example/?key=2", nullptr), "refused");
    assert_contains(error.text, "$url https://c.example/ is");
    assert_false(build_request("a/plain", &(struct script_result){.method = SPAN("CONNECT")}));
    assert_true(build_request("a/plain", &(struct script_result){.method = SPAN("get")}));
    assert_string_equal(request.outgoing.method, "GET");
    assert_string_equal(get_body(), "");
}

static void test_a_callback_url_is_checked_again(void **)
{
    delivery.event.callback_url = SPAN("https://ci.example/results/7");
    assert_true(build_request(CALLBACKS_PREFIX "ci", nullptr));
    assert_string_equal(request.outgoing.url, "https://ci.example/results/7");
    delivery.event.callback_url = SPAN("https://ci.example/admin");
    assert_false(build_request(CALLBACKS_PREFIX "ci", nullptr));
}

static void test_each_schema_has_its_shape(void **)
{
    const char *cases[][3] = {{"a/grid", "[{\"id\":", "application/json"},
                              {"a/queue", "{\"id\":", "application/json"},
                              {"a/custom", "{\"n\": 1.0}", "application/json"},
                              {"a/pull", "{\"specversion\":", "application/cloudevents+json; charset=utf-8"},
                              {"a/cloud", "{\"specversion\":", "application/cloudevents+json; charset=utf-8"}};
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        assert_true(build_request(cases[i][0], nullptr));
        assert_true(span_starts_with(request.outgoing.body, span_of(cases[i][1])));
        assert_string_equal(get_header("Content-Type"), cases[i][2]);
    }
    assert_string_equal(get_header("aeg-delivery-count"), "1");
    assert_string_equal(get_header("aeg-subscription-name"), "cloud");
}

static void test_a_message_is_the_body_unless_an_envelope_is_named(void **)
{
    struct script_result result = {.message = SPAN("{\"text\":1}"), .message_is_json = true};
    assert_true(build_request("a/grid", &result));
    assert_string_equal(get_body(), "{\"text\":1}");
    assert_true(build_request("a/cloud", &result));
    assert_contains(get_body(), ",\"data\":{\"text\":1}}");
}

static void test_a_batch(void **)
{
    struct delivery text = {.event = {.id = SPAN("e2"), .content_type = SPAN("text/plain"), .body = SPAN("12")}};
    struct request_item items[] = {{&delivery, nullptr}, {&text, nullptr}};
    assert_true(build_many("a/batch", items, 1));
    assert_string_equal(get_body(), "[{\"n\": 1.0}]");
    char *id_of_one = memory_copy_text(get_header("webhook-id"));
    assert_true(build_many("a/batch", items, 2));
    assert_string_equal(get_body(), "[{\"n\": 1.0},\"12\"]");
    assert_string_not_equal(get_header("webhook-id"), id_of_one);
    free(id_of_one);
    assert_false(request_can_batch(nullptr, &(struct script_result){.param = SPAN("7")}));
}

static void test_the_signature_header_is_reserved_and_survives_a_new_timestamp(void **)
{
    struct script_result result = {.message = SPAN("Hello, World!"),
                                   .headers = parse_headers("x-hub-signature-256: x")};
    assert_true(build_request("github/plain", &result));
    assert_contains(get_header("X-Hub-Signature-256"), "sha256=757107ea0eb2509f");
    size_t headers_size = request.outgoing.headers.size;
    request_update_timestamp(&request, 1614265999000);
    assert_string_equal(get_header("webhook-timestamp"), "1614265999");
    assert_contains(get_header("X-Hub-Signature-256"), "sha256=757107ea0eb2509f");
    assert_int_equal(request.outgoing.headers.size, headers_size);
}

static void store_outcome(void *outcome, const struct http_reply *reply)
{
    *(enum http_outcome *)outcome = reply->outcome;
}

static bool refuse_send(void *)
{
    return false;
}

static void test_the_stages_add_credentials_and_a_signature_and_obey_may_send(void **)
{
    const struct subscription *subscription = model_find_subscription(model, SPAN("a/plain"));
    assert_true(
        request_build(&request, model, subscription, &(struct request_item){&delivery, nullptr}, 1, 1, 0, &error));
    enum http_outcome outcome = HTTP_UNANSWERED;
    struct request_stages stages = {&(struct pipeline){}, &request, store_outcome, &outcome, .may_send = refuse_send};
    request_stages_run(&stages);
    assert_ptr_equal(request.outgoing.tls, &subscription->subscriber->tls);
    assert_contains(get_header("webhook-signature"), "v1,");
    assert_int_equal(outcome, HTTP_INVALID);
    assert_false(request_stages_are_running(&stages));
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, load_fixture, free_fixture)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(test_a_plain_request),
        TEST(test_what_is_sent_is_what_is_signed),
        TEST(test_a_script_sets_headers_but_not_ours),
        TEST(test_a_script_cannot_redirect_outside_the_allowed_urls),
        TEST(test_a_callback_url_is_checked_again),
        TEST(test_each_schema_has_its_shape),
        TEST(test_a_message_is_the_body_unless_an_envelope_is_named),
        TEST(test_a_batch),
        TEST(test_the_signature_header_is_reserved_and_survives_a_new_timestamp),
        TEST(test_the_stages_add_credentials_and_a_signature_and_obey_may_send),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
