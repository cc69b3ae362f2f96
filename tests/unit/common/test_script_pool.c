/* Limits, isolation between owners, and the lifecycle of the child processes. */
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"
#include "tests/unit/common/script_support.h"

#define ECHO_BODY "$outmessage = $inmessage"
#define ENDLESS "for (;;) try { 'abc'.indexOf('x') } catch (e) {}"
#define CALLER "$outmessage = webGet('a', 'b').Status"
#define OK_REPLY (&(struct script_reply){.status = 200})

static void limit_time(void **state, int64_t time_ms)
{
    script_pool_set_limits(*state, (struct script_limits){time_ms, TEST_LIMITS.memory});
}

/* Returns how many children this process has. Signal 0 only counts them. */
static int signal_children(int signal)
{
    AUTO_FREE char *path = memory_format("/proc/self/task/%d/children", getpid());
    AUTO_BUFFER list = {};
    assert_true(file_read(path, 1 << 16, &list, nullptr));
    int count = 0;
    uint64_t id = 0;
    for (struct span rest = buffer_span(&list); span_to_unsigned(span_split(&rest, ' '), &id); count++)
        kill((pid_t)id, signal);
    return count;
}

static void start_run(void **state, struct test_run *test, const char *owner, const char *source)
{
    test_run_start(test, *state, owner, source, make_json_event("1"));
}

static void wait_for_call(const struct test_run *test)
{
    while (test->calls.size == 0)
        uv_run(uv_default_loop(), UV_RUN_ONCE);
}

static void assert_quick_run_completes(void **state)
{
    struct test_run test = {};
    start_run(state, &test, "quick", ECHO_BODY);
    assert_output(&test, "1");
}

static void cancel_run(struct test_run *test)
{
    assert_null(test->result);
    script_run_cancel(test->run);
    test_run_free(test);
}

static void an_overrun_fails_only_its_own_run(void **state)
{
    limit_time(state, 50);
    struct test_run runs[3] = {};
    start_run(state, &runs[0], "owner", ECHO_BODY);
    start_run(state, &runs[1], "owner", ENDLESS);
    start_run(state, &runs[2], "owner", ECHO_BODY);
    assert_output(&runs[0], "1");
    assert_false(test_run_wait(&runs[1])->is_retryable);
    assert_fails(&runs[1], "test: it passed the time limit of 50 ms");
    assert_output(&runs[2], "1");
}

static void waiting_for_a_call_does_not_count_against_the_time_limit(void **state)
{
    limit_time(state, 50);
    struct test_run waiting = {};
    struct test_run endless = {};
    start_run(state, &waiting, "waiting", CALLER);
    wait_for_call(&waiting);
    start_run(state, &endless, "endless", ENDLESS);
    assert_fails(&endless, "test: it passed the time limit");
    script_run_reply(waiting.run, OK_REPLY);
    assert_output(&waiting, "200");
}

static void endless_and_waiting_scripts_delay_nobody_else(void **state)
{
    limit_time(state, 3600000);
    struct test_run endless[20] = {};
    struct test_run waiting[20] = {};
    for (size_t i = 0; i < COUNT_OF(endless); i++) {
        start_run(state, &endless[i], "endless", ENDLESS);
        start_run(state, &waiting[i], "waiting", CALLER);
    }
    assert_quick_run_completes(state);
    wait_for_call(&waiting[7]);
    struct test_run caller = {.reply = OK_REPLY};
    start_run(state, &caller, "caller", CALLER);
    assert_output(&caller, "200");
    assert_int_equal(waiting[8].calls.size, 0);
    assert_in_range(signal_children(0), 9, 14);

    cancel_run(&waiting[0]);
    for (size_t i = 1; i < COUNT_OF(waiting); i++) {
        wait_for_call(&waiting[i]);
        script_run_reply(waiting[i].run, OK_REPLY);
        assert_output(&waiting[i], "200");
    }
    for (size_t i = 0; i < COUNT_OF(endless); i++)
        cancel_run(&endless[i]);
    start_run(state, &caller, "endless", ECHO_BODY);
    assert_output(&caller, "1");
}

static void many_owners_that_wait_leave_capacity_for_slow_and_calling_runs(void **state)
{
    struct test_run waiting[70] = {};
    for (size_t i = 0; i < COUNT_OF(waiting); i++) {
        AUTO_FREE char *owner = memory_format("%zu", i);
        start_run(state, &waiting[i], owner, CALLER);
        wait_for_call(&waiting[i]);
    }
    struct test_run test = {.reply = OK_REPLY};
    start_run(state, &test, "caller", CALLER);
    assert_output(&test, "200");
    for (int iteration = 0; iteration < 2; iteration++) {
        start_run(state, &test, "slow", "for (var n = 0; n < 300000; n++); $outmessage = n");
        assert_output(&test, "300000");
    }
    for (size_t i = 0; i < COUNT_OF(waiting); i++)
        cancel_run(&waiting[i]);
}

static void a_thousand_owners_share_a_few_children(void **state)
{
    enum { OWNERS = 1000 };
    struct script *script = script_compile("test", SPAN(ECHO_BODY), nullptr, nullptr);
    struct test_run *runs = memory_new(OWNERS * sizeof *runs);
    char *names[OWNERS];
    for (int i = 0; i < OWNERS; i++) {
        names[i] = memory_format("%d", i);
        runs[i].script = script;
        test_run_start(&runs[i], *state, names[i], nullptr, make_json_event(names[i]));
    }
    for (int i = 0; i < OWNERS; i++) {
        runs[i].script = nullptr;
        assert_output(&runs[i], names[i]);
        free(names[i]);
    }
    assert_in_range(signal_children(0), 1, 4);
    script_destroy(script);
    free(runs);
}

static void a_run_cancelled_in_a_batch_disturbs_no_other(void **state)
{
    limit_time(state, 3600000);
    assert_quick_run_completes(state);
    struct test_run runs[3] = {};
    start_run(state, &runs[0], "a", ENDLESS);
    start_run(state, &runs[1], "b", ECHO_BODY);
    start_run(state, &runs[2], "a", ECHO_BODY);
    uv_run(uv_default_loop(), UV_RUN_NOWAIT);
    cancel_run(&runs[0]);
    assert_output(&runs[1], "1");
    assert_output(&runs[2], "1");
}

static void a_killed_child_loses_no_run(void **state)
{
    struct test_run waiting = {};
    start_run(state, &waiting, "waiting", CALLER);
    wait_for_call(&waiting);
    assert_quick_run_completes(state);
    signal_children(SIGKILL);
    assert_quick_run_completes(state);
    assert_null(waiting.result);
    script_run_reply(waiting.run, OK_REPLY);
    assert_true(test_run_wait(&waiting)->is_retryable);
    assert_fails(&waiting, "test: its process ended (Killed)");
}

static void children_outlast_a_daemons_signals(void **state)
{
    struct test_run waiting = {};
    start_run(state, &waiting, "waiting", CALLER);
    wait_for_call(&waiting);
    const int signals[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR2};
    for (size_t i = 0; i < COUNT_OF(signals); i++)
        signal_children(signals[i]);
    script_run_reply(waiting.run, OK_REPLY);
    assert_output(&waiting, "200");
}

static void a_child_that_cannot_start_is_not_the_scripts_fault(void **state)
{
    struct test_run test = {};
    start_run(state, &test, "owner", ECHO_BODY);
    struct rlimit original;
    getrlimit(RLIMIT_NOFILE, &original);
    setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, original.rlim_max});
    test_run_wait(&test);
    setrlimit(RLIMIT_NOFILE, &original);
    assert_true(test.result->is_retryable);
    assert_fails(&test, "test: no process could be started for it");
    assert_quick_run_completes(state);
}

static void a_large_message_goes_both_ways(void **state)
{
    AUTO_FREE char *body = memory_format("[\"%2000000s\"]", "x");
    struct test_run test = {};
    test_run_start(&test, *state, "owner", ECHO_BODY, make_json_event(body));
    assert_output(&test, body);
}

static void the_console_is_logged_within_bounds(void **state)
{
    int original = dup(STDERR_FILENO);
    int captured = memfd_create("log", 0);
    dup2(captured, STDERR_FILENO);
    struct test_run test = {};
    start_run(state, &test, "chat", "for (i = 1; i < 999; i++) console.log('line', {n: i}); $outmessage = 1");
    test_run_wait(&test);
    dup2(original, STDERR_FILENO);
    assert_output(&test, "1");

    char log[16384] = {};
    assert_true(pread(captured, log, sizeof log - 1, 0) > 0);
    assert_non_null(strstr(log, "script of chat: line {\"n\":50}"));
    assert_null(strstr(log, "{\"n\":51}"));
    close(captured);
    close(original);
}

#define POOL_TEST(name) cmocka_unit_test_setup_teardown(name, create_pool, destroy_pool)

int main(int argc, char **argv)
{
    script_child_main(argc, argv);
    const struct CMUnitTest tests[] = {
        POOL_TEST(an_overrun_fails_only_its_own_run),
        POOL_TEST(waiting_for_a_call_does_not_count_against_the_time_limit),
        POOL_TEST(endless_and_waiting_scripts_delay_nobody_else),
        POOL_TEST(many_owners_that_wait_leave_capacity_for_slow_and_calling_runs),
        POOL_TEST(a_thousand_owners_share_a_few_children),
        POOL_TEST(a_run_cancelled_in_a_batch_disturbs_no_other),
        POOL_TEST(a_killed_child_loses_no_run),
        POOL_TEST(children_outlast_a_daemons_signals),
        POOL_TEST(a_child_that_cannot_start_is_not_the_scripts_fault),
        POOL_TEST(a_large_message_goes_both_ways),
        POOL_TEST(the_console_is_logged_within_bounds),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
