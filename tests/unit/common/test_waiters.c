#include "tests/unit/unit.h"

#include "common/lib/base/buffer.h"
#include "common/lib/loop/waiters.h"

enum { LONG_TIMEOUT_MS = 10000 };

static uv_loop_t loop;
static struct waiters *waiters;
static struct buffer calls;

static int create_waiters(void **)
{
    int status = uv_loop_init(&loop);
    waiters = waiters_create(&loop);
    return status;
}

static void record_call(void *name, bool is_woken)
{
    buffer_format(&calls, "%s %s;", (const char *)name, is_woken ? "woken" : "timed out");
}

static void destroy_and_assert_calls(const char *expected)
{
    waiters_destroy(waiters);
    uv_run(&loop, UV_RUN_DEFAULT);
    assert_int_equal(uv_loop_close(&loop), 0);
    assert_span(buffer_span(&calls), expected);
    buffer_free(&calls);
}

TEST(wake_resumes_only_its_key_asynchronously_and_oldest_first)
{
    waiters_add(waiters, 2, LONG_TIMEOUT_MS, record_call, "a");
    waiters_add(waiters, 1, LONG_TIMEOUT_MS, record_call, "b");
    waiters_add(waiters, 2, LONG_TIMEOUT_MS, record_call, "c");
    waiters_wake(waiters, 2);
    assert_int_equal(calls.size, 0);
    uv_run(&loop, UV_RUN_NOWAIT);
    destroy_and_assert_calls("a woken;c woken;");
}

TEST(a_waiter_added_after_the_wake_times_out)
{
    waiters_wake(waiters, 1);
    waiters_add(waiters, 1, 1, record_call, "a");
    uv_run(&loop, UV_RUN_DEFAULT);
    destroy_and_assert_calls("a timed out;");
}

TEST(destroy_cancels_a_woken_waiter)
{
    waiters_add(waiters, 1, LONG_TIMEOUT_MS, record_call, "a");
    waiters_wake(waiters, 1);
    destroy_and_assert_calls("");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(wake_resumes_only_its_key_asynchronously_and_oldest_first, create_waiters),
        cmocka_unit_test_setup(a_waiter_added_after_the_wake_times_out, create_waiters),
        cmocka_unit_test_setup(destroy_cancels_a_woken_waiter, create_waiters),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
