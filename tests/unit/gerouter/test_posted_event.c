/* How the listener interprets a request's body and headers. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/core/ingest/stored_headers.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "gerouter/http/posted_event.h"

#define JSON "application/json"
#define FORM "application/x-www-form-urlencoded"

static struct buffer headers;

/* `pairs` alternates names and values, and ends with NULL. */
static struct http_request make_request(const char *body, const char *const *pairs)
{
    buffer_free(&headers);
    for (; pairs[0] && pairs[1]; pairs += 2)
        headers_add(&headers, span_of(pairs[0]), span_of(pairs[1]));
    return (struct http_request){.headers = buffer_span(&headers), .body = span_of(body)};
}

#define REQUEST(body, ...) make_request(body, (const char *const[]){__VA_ARGS__, nullptr, nullptr})

static void the_content_type_decides_what_must_be_json(void **)
{
    static const struct {
        const char *body, *sent, *registered, *kept; /* `kept` is NULL if the request is rejected */
    } cases[] = {
        {"{'a': 1}", FORM, JSON, nullptr},
        {"{'a': 'b=c'}", FORM, JSON, nullptr},
        {"[a=1]", FORM, JSON, nullptr},
        {"hello", FORM, JSON, nullptr},
        {"{'a': 1}", nullptr, JSON, nullptr},
        {"<a/>", "application/vnd.x+json", "text/xml", nullptr},
        {"\"a=b\"", FORM, JSON, JSON},
        {"payload=%7B%7D", FORM, JSON, FORM},
        {"user[name]=a b", FORM, JSON, FORM},
        {"{'a': 1}", "text/plain", JSON, "text/plain"},
        {"<a/>", nullptr, "text/xml", "text/xml"},
        {"<a/>", FORM, "text/xml", FORM},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct http_request request = REQUEST(cases[i].body, "content-type", cases[i].sent);
        struct posted_event posted;
        assert_int_equal(posted_event_read(&posted, &request, cases[i].registered, AUTH_KEY, nullptr),
                         cases[i].kept ? 0 : 400);
        assert_true(!cases[i].kept || span_equals(posted.content_type, span_of(cases[i].kept)));
    }
}

static struct posted_event read_posted_event(enum publisher_auth auth, struct http_request request)
{
    struct posted_event posted;
    assert_int_equal(posted_event_read(&posted, &request, JSON, auth, nullptr), 0);
    return posted;
}

static void only_idempotency_keys_identify_a_retry(void **)
{
    struct http_request both = REQUEST("{}", "idempotency-key", "a", "Webhook-Id", "b");
    assert_true(span_equals(read_posted_event(AUTH_KEY, both).key, SPAN("a")));
    assert_true(span_equals(read_posted_event(AUTH_STANDARD_WEBHOOKS, both).key, SPAN("b")));
    assert_int_equal(read_posted_event(AUTH_KEY, REQUEST("{\"id\":\"1\"}", "X-GitHub-Delivery", "a")).key.size, 0);

    struct posted_event structured = read_posted_event(
        AUTH_KEY, REQUEST("{\"id\":\"1\",\"source\":\"/s\"}", "Content-Type", "application/cloudevents+json"));
    assert_true(span_equals(structured.key, SPAN("1")) && span_equals(structured.key_scope, SPAN("/s")));
    struct posted_event binary = read_posted_event(AUTH_KEY, REQUEST("{}", "ce-id", "1", "ce-source", "/s"));
    assert_true(span_equals(binary.key, SPAN("1")) && span_equals(binary.key_scope, SPAN("/s")));
}

static void only_an_object_without_a_provider_is_stamped(void **)
{
#define STAMP "\"provider\":{\"name\":\"c\\\"i\",\"scheme\":\"https\",\"event_id\":\"ab\"}"
    static const char *const cases[][2] = {
        {"{ \n}\r\n", "{ \n" STAMP "}\r\n"},
        {"\xef\xbb\xbf {\"a\":{\"provider\":1}} ", "\xef\xbb\xbf {\"a\":{\"provider\":1}," STAMP "} "},
        {"{\"\\u0070rovider\":null}", "{\"\\u0070rovider\":null}"},
        {"[{}]", "[{}]"},
        {"\"{}\"", "\"{}\""},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct posted_event posted = read_posted_event(AUTH_KEY, REQUEST(cases[i][0], "Content-Type", JSON));
        AUTO_BUFFER stamp = {}, stamped = {};
        size_t at = posted_event_add_stamp(&stamp, &posted, SPAN("c\"i"), true, SPAN("ab"));
        buffer_format(&stamped, "%.*s%s%s", (int)at, cases[i][0], buffer_text(&stamp), cases[i][0] + at);
        assert_string_equal(buffer_text(&stamped), cases[i][1]);
    }
}

static bool is_kept(const char *name, const char *value)
{
    AUTO_BUFFER kept = {};
    struct string_list keys = {(const char *const[]){"a", "the-long-key"}, 2};
    stored_headers_add(&kept, REQUEST("", "Connection", "close, x-hop", name, value).headers, keys);
    bool is_present = kept.size > 0;
    return is_present;
}

static void credentials_and_hop_by_hop_headers_are_not_kept(void **)
{
    static const char *const dropped[] = {
        "AUTHORIZATION",  "Proxy-Authorization", "Cookie",    "aeg-sas-key", "aeg-sas-token",     "X-Hub-Signature-256",
        "X-Gitlab-Token", "webhook-signature",   "X-Api-Key", "X-Hop",       "Transfer-Encoding", "callbackurl"};
    static const char *const kept[] = {"Idempotency-Key", "X-GitHub-Event", "FILTER_STRING", "traceparent", "X-Author"};
    for (size_t i = 0; i < COUNT_OF(dropped); i++)
        assert_false(is_kept(dropped[i], "a"));
    for (size_t i = 0; i < COUNT_OF(kept); i++)
        assert_true(is_kept(kept[i], "a"));
    assert_false(is_kept("X-Mine", "it is the-long-key"));
    assert_false(is_kept("Referer", "https://x/?a=1&key=%74he"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_content_type_decides_what_must_be_json),
        cmocka_unit_test(only_idempotency_keys_identify_a_retry),
        cmocka_unit_test(only_an_object_without_a_provider_is_stamped),
        cmocka_unit_test(credentials_and_hop_by_hop_headers_are_not_kept),
    };
    int failures = cmocka_run_group_tests(tests, nullptr, nullptr);
    buffer_free(&headers);
    return failures;
}
