#include "tests/unit/unit.h"

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "webr-dispatch/status/time_series.h"

#define NOW_MS INT64_C(1800000012345)

static uint64_t sum_events(const struct time_series *series, int64_t window_s)
{
    struct time_series_chart chart;
    time_series_build_chart(series, window_s, NOW_MS, &chart);
    uint64_t total = 0;
    for (int i = 0; i < chart.count; i++)
        total += chart.points[i].counts[TIME_SERIES_EVENTS];
    return total;
}

TEST(restored_series_has_the_same_totals_in_every_window)
{
    static const int64_t ages_ms[] = {0, 200 * SECOND_MS, 330 * SECOND_MS, 50 * MINUTE_MS, 23 * HOUR_MS};
    struct time_series *series = memory_new(sizeof *series), *restored = memory_new(sizeof *restored);
    for (size_t i = 0; i < COUNT_OF(ages_ms) * 77; i++)
        time_series_increment(series, TIME_SERIES_EVENTS, NOW_MS - ages_ms[i % COUNT_OF(ages_ms)]);
    AUTO_BUFFER saved = {};
    time_series_save(&saved, series, NOW_MS);
    struct wire_reader reader = {buffer_span(&saved), false};
    time_series_restore(&reader, restored);

    assert_true(!reader.has_failed && reader.rest.size == 0);
    assert_int_equal(sum_events(restored, 60), 77);
    assert_int_equal(sum_events(restored, 300), 2 * 77);
    assert_int_equal(sum_events(restored, 3600), 4 * 77);
    assert_int_equal(sum_events(restored, 86400), 5 * 77);
    free(series);
    free(restored);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(restored_series_has_the_same_totals_in_every_window)};
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
