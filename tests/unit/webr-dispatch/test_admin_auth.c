#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/http/login_throttle.h"
#include "webr-dispatch/admin/admin_auth.h"

static const struct account accounts[] = {{"admin", "right", false}, {"eve", "looks", true}};
static const struct admin_settings settings = {.accounts = accounts, .account_count = 2};

static int log_in(struct admin_auth *auth, const char *address, int64_t now_ms, const char *password)
{
    AUTO_BUFFER token = {};
    struct admin_client client = {&settings, address, now_ms};
    struct admin_auth_result result = admin_auth_log_in(auth, &client, SPAN("admin"), span_of(password), &token);
    return result.account ? 200 : result.status;
}

/* Returns headers that hold a new session's token. */
static struct buffer open_session(struct admin_auth *auth, const struct account *account)
{
    struct buffer token = {}, headers = {};
    admin_auth_log_in(auth, &(struct admin_client){&settings, "::1", 0}, span_of(account->user),
                      span_of(account->password), &token);
    headers_add(&headers, SPAN("Authorization"), buffer_span(&token));
    buffer_free(&token);
    return headers;
}

static bool is_authenticated(struct admin_auth *auth, const struct admin_settings *current, int64_t now_ms,
                             struct buffer *headers)
{
    return admin_auth_check_headers(auth, &(struct admin_client){current, "::1", now_ms}, buffer_span(headers))
               .account != nullptr;
}

static void a_session_expires_only_when_idle(void **state)
{
    struct buffer headers = open_session(*state, &accounts[0]);
    assert_true(is_authenticated(*state, &settings, ADMIN_AUTH_IDLE_TIMEOUT_MS - 1, &headers));
    assert_true(is_authenticated(*state, &settings, 2 * ADMIN_AUTH_IDLE_TIMEOUT_MS - 2, &headers));
    assert_false(is_authenticated(*state, &settings, 3 * ADMIN_AUTH_IDLE_TIMEOUT_MS - 2, &headers));
    buffer_free(&headers);
}

static void a_new_password_ends_its_sessions(void **state)
{
    struct buffer headers = open_session(*state, &accounts[0]);
    struct admin_settings changed = {.accounts = &(struct account){"admin", "other", false}, .account_count = 1};
    assert_false(is_authenticated(*state, &changed, 1, &headers));
    buffer_free(&headers);
}

static void viewer_sessions_cannot_evict_an_admin_session(void **state)
{
    struct buffer headers = open_session(*state, &accounts[0]);
    for (int i = 0; i <= ADMIN_AUTH_MAX_ACCOUNT_SESSIONS; i++) {
        struct buffer other = open_session(*state, &accounts[1]);
        buffer_free(&other);
    }
    assert_true(is_authenticated(*state, &settings, 1, &headers));
    buffer_free(&headers);
}

static void failed_logins_limit_only_their_own_address(void **state)
{
    for (int i = 0; i < LOGIN_THROTTLE_BURST; i++)
        assert_int_equal(log_in(*state, "2001:db8::1", 0, "wrong"), 401);
    assert_int_equal(log_in(*state, "2001:db8::2", 0, "right"), 429);
    assert_int_equal(log_in(*state, "2001:db8:0:1::1", 0, "right"), 200);
    assert_int_equal(log_in(*state, "192.0.2.1", 0, "right"), 200);
    assert_int_equal(log_in(*state, "2001:db8::1", LOGIN_THROTTLE_INTERVAL_MS, "wrong"), 401);
    assert_int_equal(log_in(*state, "2001:db8::1", LOGIN_THROTTLE_INTERVAL_MS, "wrong"), 429);
    assert_int_equal(log_in(*state, "2001:db8::1", 2 * LOGIN_THROTTLE_INTERVAL_MS, "right"), 200);
}

static void cross_site_requests_are_detected(void **)
{
    static const struct {
        const char *name, *value;
        bool is_cross_site;
    } cases[] = {
        {"Accept", "*/*", false},
        {"Sec-Fetch-Site", "same-origin", false},
        {"Sec-Fetch-Site", "none", false},
        {"Sec-Fetch-Site", "same-site", true},
        {"Sec-Fetch-Site", "cross-site", true},
        {"Origin", "http://WEBR.example:3001", false},
        {"Origin", "http://webr.example:8080", true},
        {"Origin", "null", true},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        AUTO_BUFFER headers = {};
        headers_add(&headers, SPAN("Host"), SPAN("webr.example:3001"));
        headers_add(&headers, span_of(cases[i].name), span_of(cases[i].value));
        assert_int_equal(admin_auth_is_cross_site(buffer_span(&headers)), cases[i].is_cross_site);
    }
}

static int create_auth(void **state)
{
    *state = admin_auth_create();
    return 0;
}

static int destroy_auth(void **state)
{
    admin_auth_destroy(*state);
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, create_auth, destroy_auth)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_session_expires_only_when_idle),
        TEST(a_new_password_ends_its_sessions),
        TEST(viewer_sessions_cannot_evict_an_admin_session),
        TEST(failed_logins_limit_only_their_own_address),
        TEST(cross_site_requests_are_detected),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
