#include "common/lib/base/expiry_clock.h"
#include "tests/unit/unit.h"

#define START_MS (20000 * DAY_MS)
#define STEP_MS (400 * DAY_MS)

TEST(brief_forward_steps_do_not_advance_it)
{
    struct expiry_clock clock;
    expiry_clock_init(&clock, 0, START_MS, 0);
    for (int64_t steady_ms = 0; steady_ms < DAY_MS; steady_ms += MINUTE_MS) {
        int64_t step_ms = steady_ms % HOUR_MS == 0 ? 0 : STEP_MS;
        assert_int_equal(expiry_clock_get_now(&clock, START_MS + steady_ms + step_ms, steady_ms), START_MS + steady_ms);
    }
}

TEST(a_forward_step_at_startup_does_not_advance_it)
{
    struct expiry_clock clock;
    expiry_clock_init(&clock, START_MS, START_MS + STEP_MS, 5);
    assert_int_equal(expiry_clock_get_now(&clock, START_MS + STEP_MS + 10, 15), START_MS + 10);
}

TEST(downtime_counts_after_the_confirmation_period)
{
    struct expiry_clock clock;
    int64_t wall_ms = START_MS + STEP_MS, period_ms = EXPIRY_CLOCK_CONFIRMATION_MS;
    expiry_clock_init(&clock, START_MS, wall_ms, 0);
    assert_int_equal(expiry_clock_get_now(&clock, wall_ms + period_ms - 1, period_ms - 1), START_MS + period_ms - 1);
    assert_int_equal(expiry_clock_get_now(&clock, wall_ms + period_ms, period_ms), wall_ms + period_ms);
}

TEST(a_step_back_does_not_backdate_timestamps)
{
    struct expiry_clock clock;
    expiry_clock_init(&clock, 0, START_MS, 0);
    assert_int_equal(expiry_clock_get_now(&clock, START_MS - STEP_MS, 10), START_MS - STEP_MS);
    assert_int_equal(expiry_clock_get_timestamp(&clock, START_MS - STEP_MS, 10), START_MS + 10);
    assert_int_equal(expiry_clock_get_now(&clock, START_MS + 20, 20), START_MS + 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(brief_forward_steps_do_not_advance_it),
        cmocka_unit_test(a_forward_step_at_startup_does_not_advance_it),
        cmocka_unit_test(downtime_counts_after_the_confirmation_period),
        cmocka_unit_test(a_step_back_does_not_backdate_timestamps),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
