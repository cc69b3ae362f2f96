#include "tests/unit/unit.h"

#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/core/daemon/crash_guard.h"

#define POISON SPAN("0123456789abcdef0123456789abcdef")
#define OTHER SPAN("ffffffffffffffffffffffffffffffff")

/* Runs a process that dies of `fatal_signal` on the event, unless the crash guard rejects the event. Returns whether
 * the guard did. */
static bool is_rejected(const char *directory, struct span event_id, int fatal_signal)
{
    pid_t child = fork();
    if (child == 0) {
        setrlimit(RLIMIT_CORE, &(struct rlimit){});
        signal(SIGILL, SIG_DFL);
        crash_guard_enable(directory);
        if (crash_guard_enter(event_id))
            raise(fatal_signal);
        _exit(0);
    }
    int status;
    waitpid(child, &status, 0);
    return WIFEXITED(status);
}

static void an_event_is_rejected_after_two_crashes_on_it(void **state)
{
    assert_false(is_rejected(*state, POISON, SIGILL));
    assert_false(is_rejected(*state, POISON, SIGILL));
    assert_true(is_rejected(*state, POISON, SIGILL));
    assert_false(is_rejected(*state, OTHER, SIGILL));
}

static void two_alternating_poison_events_are_both_rejected(void **state)
{
    for (int i = 0; i < 4; i++)
        assert_false(is_rejected(*state, i % 2 ? POISON : OTHER, SIGILL));
    assert_true(is_rejected(*state, POISON, SIGILL));
    assert_true(is_rejected(*state, OTHER, SIGILL));
}

static void a_clean_stop_clears_the_crash_count(void **state)
{
    assert_false(is_rejected(*state, POISON, SIGILL));
    assert_false(is_rejected(*state, POISON, SIGILL));
    crash_guard_enable(*state);
    crash_guard_clear();
    assert_false(is_rejected(*state, POISON, SIGILL));
}

static void a_kill_counts_against_no_event(void **state)
{
    for (int i = 0; i < 4; i++)
        assert_false(is_rejected(*state, POISON, SIGKILL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        unit_test_in_directory(an_event_is_rejected_after_two_crashes_on_it),
        unit_test_in_directory(two_alternating_poison_events_are_both_rejected),
        unit_test_in_directory(a_clean_stop_clears_the_crash_count),
        unit_test_in_directory(a_kill_counts_against_no_event),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
