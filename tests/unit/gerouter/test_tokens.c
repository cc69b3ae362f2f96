/* The two kinds of token that the ingest listener issues. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "gerouter/http/callback_token.h"
#include "gerouter/http/login_token.h"

static void a_login_token_is_valid_for_one_publisher_and_one_day(void **)
{
    struct publisher publisher = {.identity.name = "ci", .keys = {(const char *const[]){"new", "old"}, 2}};
    AUTO_BUFFER token = {};
    login_token_add(&token, "ci", "old", 1000);
    assert_int_equal(login_token_check(buffer_span(&token), &publisher, 999 + DAY_MS), LOGIN_TOKEN_VALID);
    assert_int_equal(login_token_check(buffer_span(&token), &publisher, 1000 + DAY_MS), LOGIN_TOKEN_EXPIRED);
    for (size_t i = 0; i < token.size; i++) {
        assert_int_equal(login_token_check(span_head(buffer_span(&token), i), &publisher, 0), LOGIN_TOKEN_INVALID);
        token.data[i] ^= 1;
        assert_int_equal(login_token_check(buffer_span(&token), &publisher, 0), LOGIN_TOKEN_INVALID);
        token.data[i] ^= 1;
    }
    publisher.identity.name = "other";
    assert_int_equal(login_token_check(buffer_span(&token), &publisher, 0), LOGIN_TOKEN_INVALID);
}

static void a_callback_token_opens_only_with_its_secret(void **)
{
    AUTO_BUFFER url = {}, storage = {};
    callback_token_add_url(&url, "https://x", SPAN("secret"),
                           &(struct callback_token){SPAN("ci"), SPAN("Job"), SPAN("http://y")});
    assert_true(span_starts_with(buffer_span(&url), SPAN("https://x/callback/")));
    struct span token = span_after(buffer_span(&url), strlen("https://x/callback/"));
    struct callback_token opened;
    assert_false(callback_token_open(SPAN("another"), token, &storage, &opened));
    assert_true(callback_token_open(SPAN("secret"), token, &storage, &opened));
    assert_true(span_equals(opened.publisher, SPAN("ci")) && span_equals(opened.event_name, SPAN("Job")) &&
                span_equals(opened.url, SPAN("http://y")));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_login_token_is_valid_for_one_publisher_and_one_day),
        cmocka_unit_test(a_callback_token_opens_only_with_its_secret),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
