/* The webhooks' expected values are the examples that GitHub and Standard Webhooks publish. */
#include "tests/unit/common/http_support.h"

#include "common/core/signature/sas.h"
#include "common/core/signature/webhook.h"
#include "common/lib/base/crypto.h"
#include "common/lib/http/url.h"

#define SECRET "whsec_MfKQ9r8GKYqrTwjUPD8ILPZIo2LaLaSw"
#define SIGNATURE "v1,g0hM9SsE+OTPJTGt/tmIKtSyZlE3uFJELVlNIOLJ1OE="
#define BODY "{\"test\": 2432232314}"
#define SENT "webhook-id: msg_p5jXN8AQM9LWM0D4loKWxJek\nwebhook-timestamp: 1614265330\n"
#define SENT_MS INT64_C(1614265330000)
#define EXPIRY_MS INT64_C(1893596645000) /* 2030-01-02T15:04:05Z */

static struct error error;

static bool verify_request(enum publisher_auth auth, const char *key, const char *lines, const char *body,
                           int64_t now_ms)
{
    struct publisher publisher = {.auth = auth, .keys = {(const char *[]){"an older key", key}, 2}};
    return webhook_verify(&publisher, parse_headers(lines), span_of(body), now_ms, &error);
}

static void test_each_secret_signs(void **)
{
    AUTO_BUFFER out = {};
    struct webhook webhook = {SPAN("msg_p5jXN8AQM9LWM0D4loKWxJek"), SPAN("1614265330"), SPAN(BODY)};
    webhook_add_signatures(&out, &webhook,
                           (struct string_list){(const char *[]){SECRET, &SECRET[strlen("whsec_")]}, 2});
    assert_string_equal(buffer_text(&out), SIGNATURE " " SIGNATURE);
}

static void test_standard_webhooks(void **)
{
    const char *lines = SENT "webhook-signature: v1a,other v1,AAAA " SIGNATURE;
    assert_true(verify_request(AUTH_STANDARD_WEBHOOKS, SECRET, lines, BODY, SENT_MS + 300000));
    assert_false(verify_request(AUTH_STANDARD_WEBHOOKS, SECRET, lines, BODY " ", SENT_MS));
    assert_false(verify_request(AUTH_STANDARD_WEBHOOKS, SECRET, SENT, BODY, SENT_MS));
    assert_false(verify_request(AUTH_STANDARD_WEBHOOKS, SECRET, lines, BODY, SENT_MS + 301000));
    assert_false(verify_request(AUTH_STANDARD_WEBHOOKS, SECRET, lines, BODY, SENT_MS - 301000));
    assert_contains(error.text, "five minutes");
}

static void test_github_and_gitlab(void **)
{
    const char *line = "x-hub-signature-256: sha256=757107ea0eb2509fc211221cce984b8a37570b6d7586c22c46f4379c8b043e17";
    assert_true(verify_request(AUTH_GITHUB, "It's a Secret to Everybody", line, "Hello, World!", 0));
    assert_false(verify_request(AUTH_GITHUB, "It's a Secret to Everybody", line, "Hello, World?", 0));
    assert_false(verify_request(AUTH_GITHUB, "It's a Secret to Everybody", "", "Hello, World!", 0));
    assert_true(verify_request(AUTH_GITLAB, "token", "X-Gitlab-Token: token", "", 0));
    assert_false(verify_request(AUTH_GITLAB, "token", "X-Gitlab-Token: toke", "", 0));
    assert_false(verify_request(AUTH_NONE, "token", "X-Gitlab-Token: token", "", 0));
}

/* Signed with the key whose base64 is c2VjcmV0. Valid until the next call. */
static struct span make_token(const char *resource, const char *expiry, const char *appendix)
{
    static struct buffer token, signature;
    buffer_clear(&token);
    buffer_clear(&signature);
    buffer_add_text(&token, "r=");
    url_encode(&token, span_of(resource));
    buffer_format(&token, "&e=%s", expiry);
    struct span claims = buffer_span(&token);
    struct sha256 digest = crypto_hmac_sha256(SPAN("secret"), &claims, 1);
    crypto_add_base64(&signature, sha256_span(&digest));
    buffer_add_text(&token, "&s=");
    url_encode(&token, buffer_span(&signature));
    buffer_add_text(&token, appendix);
    return buffer_span(&token);
}

static void test_a_token_needs_its_key(void **)
{
    struct span token = make_token("https://h/topics/a", "2030-01-02T15:04:05", "");
    assert_true(sas_is_signed_by(token, (struct string_list){(const char *[]){"not base64!", "c2VjcmV0"}, 2}));
    assert_false(sas_is_signed_by(token, (struct string_list){(const char *[]){"c2VjcmV1"}, 1}));
    for (size_t size = 0; size < token.size; size++)
        assert_false(sas_is_signed_by(span_head(token, size), (struct string_list){(const char *[]){"c2VjcmV0"}, 1}));
}

static void test_a_token_expires(void **)
{
    const char *forms[] = {"1%2F2%2F2030%203%3A04%3A05%20PM", "1/2/2030+3:04:05+PM",
                           "1/2/2030+3:04:05%E2%80%AFPM",     "2030-01-02T15:04:05Z",
                           "2030-01-02+15:04:05.000456",      "2030-01-02T17:04:05%2B02:00"};
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        struct span token = make_token("https://h/topics/a", forms[i], "");
        assert_true(sas_permits_request(token, SPAN("/topics/a:publish"), EXPIRY_MS, &error));
        assert_false(sas_permits_request(token, SPAN("/topics/a:publish"), EXPIRY_MS + 1, &error));
    }
    assert_true(
        sas_permits_request(make_token("https://h", "1/3/2030+0:00:00+AM", ""), SPAN("/topics"), EXPIRY_MS, &error));
    assert_false(
        sas_permits_request(make_token("https://h", "never", "&e=2040-01-01T00:00:00"), SPAN("/topics"), 0, &error));
}

static bool token_covers_path(const char *resource, const char *path)
{
    return sas_permits_request(make_token(resource, "2030-01-02T15:04:05", "&r=/"), span_of(path), 0, &error);
}

static void test_a_token_covers_whole_segments(void **)
{
    assert_true(token_covers_path("https://h/topics/a/api/events?apiVersion=2018-01-01", "/topics/A/api/events"));
    assert_true(token_covers_path("https://h/topics/a", "/topics/a/eventsubscriptions/s:receive"));
    assert_false(token_covers_path("https://h/topics/a", "/topics/ab/api/events"));
    assert_false(token_covers_path("https://h/topics/a", "/topics/a:b/api/events"));
    assert_false(token_covers_path("https://h/topics/a", "/topics/a%2Fb:publish"));
    assert_false(token_covers_path("https://h/topics/a/api/events", "/topics/a"));
    assert_false(token_covers_path("", "/topics/a"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_each_secret_signs), cmocka_unit_test(test_standard_webhooks),
        cmocka_unit_test(test_github_and_gitlab), cmocka_unit_test(test_a_token_needs_its_key),
        cmocka_unit_test(test_a_token_expires),   cmocka_unit_test(test_a_token_covers_whole_segments),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
