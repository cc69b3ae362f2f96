#include "tests/unit/unit.h"

#include <limits.h>

#include "common/lib/base/backoff.h"

static constexpr struct backoff backoff = {.first_ms = 100, .max_ms = 500};

static void the_delay_doubles_up_to_the_maximum(void **)
{
    const int64_t expected_ms[] = {100, 200, 400, 500, 500};
    int64_t delay_ms = 0;
    for (size_t i = 0; i < COUNT_OF(expected_ms); i++) {
        delay_ms = backoff_get_next_ms(backoff, delay_ms);
        assert_int_equal(delay_ms, expected_ms[i]);
        assert_int_equal(backoff_get_delay_ms(backoff, (int)i + 1), expected_ms[i]);
    }
}

static void any_failure_count_gives_a_delay_within_the_limits(void **)
{
    assert_int_equal(backoff_get_delay_ms(backoff, 0), 100);
    assert_int_equal(backoff_get_delay_ms(backoff, INT_MAX), 500);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_delay_doubles_up_to_the_maximum),
        cmocka_unit_test(any_failure_count_gives_a_delay_within_the_limits),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
