#include "tests/unit/unit.h"

#include <sys/param.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "webr-dispatch/status/status_table.h"

#define NOW_MS (20000 * DAY_MS)

static const struct subscriber subscriber;
static const struct subscription subscription = {.subscriber = &subscriber, .timeout_ms = 30000};
static const struct subscriber subscriber = {
    .is_active = true, .subscriptions = &subscription, .subscription_count = 1};
static const struct destination destination = {.subscriber = &subscriber, .concurrency = 1};

enum { EPOCH = 7 };

/* Delivery N is accepted N minutes after NOW_MS. */
static void queue_numbers(struct destination_status *status, uint64_t first, uint64_t count)
{
    for (uint64_t number = first; number < first + count; number++) {
        int64_t accepted_ms = NOW_MS + (int64_t)number * MINUTE_MS;
        destination_status_apply_record(status,
                                        &(struct record){RECORD_QUEUED, .number = {EPOCH, number}, .generation = 1,
                                                         .accepted_ms = accepted_ms, .until_ms = accepted_ms},
                                        0);
    }
}

static void apply_record(struct destination_status *status, enum record_kind kind, uint64_t number)
{
    destination_status_apply_record(status, &(struct record){kind, .number = {EPOCH, number}}, 0);
}

TEST(only_what_settles_a_delivery_shortens_the_backlog)
{
    struct destination_status *status = destination_status_create(0);
    queue_numbers(status, 1, 3);
    apply_record(status, RECORD_FAILED, 2);
    apply_record(status, RECORD_DEAD, 1);
    apply_record(status, RECORD_DUPLICATE, 1);
    apply_record(status, RECORD_DUPLICATE, 0);
    assert_int_equal(status->backlog, 2);
    assert_int_equal(destination_status_get_oldest_ms(status), NOW_MS + 2 * MINUTE_MS);
    destination_status_destroy(status);
}

TEST(an_empty_queue_and_silence_make_a_backlog_stalled_and_not_zero)
{
    struct destination_status *status = destination_status_create(0);
    queue_numbers(status, 1, 500);
    apply_record(status, RECORD_DELIVERED, 500);
    destination_status_set_counts(status, 1, MINUTE_MS);
    assert_int_equal(status->backlog, 499);
    assert_false(destination_status_is_stalled(status, &destination, subscription.timeout_ms));
    assert_true(destination_status_is_stalled(status, &destination, MINUTE_MS));
    destination_status_destroy(status);
}

static struct destination_status *save_and_restore(struct destination_status *status)
{
    AUTO_BUFFER saved = {};
    destination_status_save(&saved, status, 0);
    destination_status_destroy(status);
    status = destination_status_create(0);
    destination_status_restore(&(struct wire_reader){buffer_span(&saved), false}, status, 0);
    return status;
}

TEST(the_backlog_is_exact_whatever_the_order_of_records_and_their_repeats)
{
    enum { NUMBER_COUNT = 200 };
    for (unsigned seed = 1; seed <= 20; seed++) {
        unsigned random_state = seed;
        bool is_settled[NUMBER_COUNT + 1] = {false};
        struct destination_status *status = destination_status_create(0);
        uint64_t last_queued = 1;
        queue_numbers(status, 1, 1);
        for (int step = 0; step < 400; step++) {
            uint64_t number = 1 + (uint64_t)rand_r(&random_state) % NUMBER_COUNT;
            if (rand_r(&random_state) % 3 > 0) {
                apply_record(status, RECORD_DELIVERED, number);
                is_settled[number] = true;
            } else if (number <= last_queued + 20) {
                queue_numbers(status, number, 1);
                last_queued = MAX(number, last_queued);
            } else {
                status = save_and_restore(status);
            }
            uint64_t expected = 0;
            for (uint64_t candidate = 1; candidate <= last_queued; candidate++)
                expected += !is_settled[candidate];
            assert_int_equal(status->backlog, expected);
        }
        destination_status_destroy(status);
    }
}

TEST(a_number_is_missing_only_if_it_has_passed_and_is_not_held)
{
    struct destination_status *status = destination_status_create(0);
    queue_numbers(status, 1, 10);
    apply_record(status, RECORD_DELIVERED, 1);
    struct epoch_account *account = destination_status_get_account(status, EPOCH, 0);
    account_find_missing(account, 8, &(struct ranges){&(struct range){1, 4}, .count = 1}, 0);
    assert_int_equal(destination_status_count_missing(status), 4);
    struct time_span accepted = account_get_time_span(account, &account->missing);
    assert_int_equal(accepted.first_ms, NOW_MS + 5 * MINUTE_MS);
    assert_int_equal(accepted.last_ms, NOW_MS + 9 * MINUTE_MS);
    apply_record(status, RECORD_DELIVERED, 6);
    assert_int_equal(destination_status_count_missing(status), 3);
    destination_status_destroy(status);
}

TEST(a_chart_has_every_step_and_carries_the_backlog_over_quiet_ones)
{
    AUTO_FREE struct time_series *series = memory_new(sizeof *series);
    struct time_series_chart chart;
    time_series_increment(series, TIME_SERIES_EVENTS, NOW_MS - 2 * HOUR_MS);
    time_series_increment(series, TIME_SERIES_EVENTS, NOW_MS - 3 * SECOND_MS);
    time_series_set_backlog(series, 5, NOW_MS - 3 * SECOND_MS);
    time_series_set_backlog(series, 2, NOW_MS - SECOND_MS);
    time_series_build_chart(series, 5, NOW_MS, &chart);
    const uint64_t backlogs[] = {0, 5, 5, 2, 2};
    assert_int_equal(chart.count, COUNT_OF(backlogs));
    for (int i = 0; i < chart.count; i++) {
        assert_int_equal(chart.points[i].backlog, backlogs[i]);
        assert_int_equal(chart.points[i].counts[TIME_SERIES_EVENTS], i == 1);
    }
    time_series_build_chart(series, DAY_MS / SECOND_MS, NOW_MS, &chart);
    uint64_t total = 0;
    for (int i = 0; i < chart.count; i++)
        total += chart.points[i].counts[TIME_SERIES_EVENTS];
    assert_int_equal(total, 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_what_settles_a_delivery_shortens_the_backlog),
        cmocka_unit_test(an_empty_queue_and_silence_make_a_backlog_stalled_and_not_zero),
        cmocka_unit_test(the_backlog_is_exact_whatever_the_order_of_records_and_their_repeats),
        cmocka_unit_test(a_number_is_missing_only_if_it_has_passed_and_is_not_held),
        cmocka_unit_test(a_chart_has_every_step_and_carries_the_backlog_over_quiet_ones),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
