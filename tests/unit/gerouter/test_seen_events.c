#include "tests/unit/unit.h"

#include "gerouter/gerrit/seen_events.h"

enum { NOT_TAKEN = 99 };

static uint64_t add_line(struct seen_events *seen, int64_t second)
{
    struct gerrit_event event = {.key = {second, 7}};
    return seen_events_add_line(seen, &event) ? event.number : NOT_TAKEN;
}

static uint64_t add_row(struct seen_events *seen, int64_t second)
{
    struct gerrit_event event = {.key = {second, 7}};
    return seen_events_add_row(seen, &event) ? event.number : NOT_TAKEN;
}

TEST(equal_events_are_numbered_once_whichever_source_brings_them_also_after_a_restart)
{
    struct seen_events seen = {}, restored = {};
    assert_int_equal(add_line(&seen, 10), 1);
    seen_events_start_page(&seen);
    assert_int_equal(add_row(&seen, 10), NOT_TAKEN);
    assert_int_equal(add_row(&seen, 10), 2);
    seen_events_start_page(&seen);
    assert_int_equal(add_row(&seen, 10), NOT_TAKEN);
    assert_int_equal(add_row(&seen, 10), NOT_TAKEN);
    seen_events_restore(&restored, buffer_span(&seen.changes));
    assert_int_equal(add_line(&restored, 10), NOT_TAKEN);
    assert_int_equal(add_line(&restored, 10), 3);
    assert_int_equal(add_line(&restored, 0), GERRIT_EVENT_UNNUMBERED);
    seen_events_free(&seen);
    seen_events_free(&restored);
}

TEST(the_older_half_is_evicted_unless_a_catch_up_needs_it)
{
    struct seen_events seen = {};
    for (int64_t second = 1; second <= SEEN_EVENTS_CAPACITY + 1; second++)
        add_line(&seen, second);
    seen_events_trim(&seen, 100);
    assert_int_equal(add_line(&seen, 99), GERRIT_EVENT_UNNUMBERED);
    assert_int_equal(add_row(&seen, 99), NOT_TAKEN);
    assert_int_equal(add_line(&seen, 100), 2);
    for (int64_t second = 1; second <= SEEN_EVENTS_CAPACITY; second++)
        add_line(&seen, SEEN_EVENTS_CAPACITY + 1 + second);
    seen_events_trim(&seen, INT64_MAX);
    assert_in_range(seen.counts.count, SEEN_EVENTS_CAPACITY - 100, SEEN_EVENTS_CAPACITY);
    seen_events_free(&seen);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(equal_events_are_numbered_once_whichever_source_brings_them_also_after_a_restart),
        cmocka_unit_test(the_older_half_is_evicted_unless_a_catch_up_needs_it),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
