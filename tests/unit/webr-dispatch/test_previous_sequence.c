#include "tests/unit/unit.h"

#include "webr-dispatch/routing/previous_sequence.h"

static uint64_t get_previous_sequence(struct previous_sequence_table *tracker, uint64_t source, uint64_t sequence,
                                      const char *route)
{
    previous_sequence_observe_event(tracker, (struct event_position){source, sequence}, 0);
    return route ? previous_sequence_assign(tracker, span_of(route)) : 0;
}

TEST(a_delivery_covers_the_events_that_its_route_did_not_get)
{
    struct previous_sequence_table tracker = {};
    assert_int_equal(get_previous_sequence(&tracker, 1, 10, "a"), 9);
    get_previous_sequence(&tracker, 1, 11, nullptr);
    assert_int_equal(get_previous_sequence(&tracker, 2, 500, "a"), 499);
    assert_int_equal(get_previous_sequence(&tracker, 1, 12, "b"), 9);
    assert_int_equal(get_previous_sequence(&tracker, 1, 13, "a"), 10);
    previous_sequence_free_table(&tracker);
}

TEST(it_never_covers_an_event_that_was_not_seen)
{
    struct previous_sequence_table tracker = {};
    get_previous_sequence(&tracker, 1, 10, "a");
    assert_int_equal(get_previous_sequence(&tracker, 1, 15, "a"), 14);
    assert_int_equal(get_previous_sequence(&tracker, 1, 11, "a"), 10);
    assert_int_equal(get_previous_sequence(&tracker, 1, 16, "a"), 15);
    previous_sequence_free_table(&tracker);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_delivery_covers_the_events_that_its_route_did_not_get),
        cmocka_unit_test(it_never_covers_an_event_that_was_not_seen),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
