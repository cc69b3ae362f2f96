#include "tests/unit/unit.h"

#include <sys/param.h>

#include "common/lib/base/clock.h"
#include "webr-worker/policy/retry.h"

enum { NO_CONNECTION = -1, NO_ANSWER = -2, NEVER = 1000 };

static const struct retry_policy default_policy = {.hold_after = 3};

static struct outcome make_outcome(int status)
{
    enum http_outcome result = status == NO_CONNECTION ? HTTP_UNREACHABLE
                               : status == NO_ANSWER   ? HTTP_UNANSWERED
                                                       : HTTP_ANSWERED;
    return outcome_from_reply(&(struct http_reply){.outcome = result, .status = MAX(status, 0)});
}

static int count_attempts_until_dead_letter(const struct retry_policy *policy, int status, int streak)
{
    struct outcome outcome = make_outcome(status);
    struct retry_input input = {policy, &outcome, .consecutive_dead_letters = streak};
    do
        retry_count_attempt(&input.history, &outcome);
    while (input.history.attempts < NEVER && retry_get_decision(&input).action != RETRY_DEAD_LETTER);
    return input.history.attempts;
}

TEST(each_status_gets_the_attempts_of_the_table)
{
    /* Columns: the status, the expected attempts, and the expected attempts once the route has reached hold_after. */
    static const int table[][3] = {
        {NO_CONNECTION, NEVER, NEVER},
        {408, NEVER, NEVER},
        {429, NEVER, NEVER},
        {502, NEVER, NEVER},
        {503, NEVER, NEVER},
        {504, NEVER, NEVER},
        {500, 10, NEVER},
        {NO_ANSWER, 10, NEVER},
        {301, 1, NEVER},
        {401, 5, NEVER},
        {403, 5, NEVER},
        {404, 5, NEVER},
        {405, 5, NEVER},
        {407, 5, NEVER},
        {409, 5, NEVER},
        {410, 5, NEVER},
        {400, 1, 1},
        {422, 1, 1},
    };
    for (size_t i = 0; i < COUNT_OF(table); i++) {
        assert_int_equal(count_attempts_until_dead_letter(&default_policy, table[i][0], 2), table[i][1]);
        assert_int_equal(count_attempts_until_dead_letter(&default_policy, table[i][0], 3), table[i][2]);
    }
    assert_int_equal(count_attempts_until_dead_letter(&(struct retry_policy){.max_attempts = 4}, 503, 9), 4);
    assert_int_equal(count_attempts_until_dead_letter(&(struct retry_policy){.max_attempts = 40}, 500, 0), 40);
    assert_int_equal(count_attempts_until_dead_letter(&(struct retry_policy){.max_attempts = 30}, 403, 0), 30);
    assert_int_equal(count_attempts_until_dead_letter(&(struct retry_policy){.max_attempts = 2}, 404, 0), 2);
    assert_int_equal(count_attempts_until_dead_letter(&(struct retry_policy){.max_attempts = 30}, 400, 0), 1);
}

TEST(a_long_outage_leaves_all_ten_attempts_for_a_500)
{
    struct outcome outcome = make_outcome(500);
    assert_int_equal(retry_get_decision(&(struct retry_input){&default_policy, &outcome, .history = {500, 1}}).action,
                     RETRY_LATER);
}

TEST(the_back_off_runs_from_a_second_to_five_minutes)
{
    uint64_t seed = 4;
    for (int i = 0; i < 100; i++) {
        assert_in_range(retry_get_delay_ms(&default_policy, 1, get_random_below(&seed, INT32_MAX)), 1000, 1250);
        assert_in_range(retry_get_delay_ms(&default_policy, 4, get_random_below(&seed, INT32_MAX)), 8000, 10000);
        assert_in_range(retry_get_delay_ms(&default_policy, 10 + i, get_random_below(&seed, INT32_MAX)), 4 * MINUTE_MS,
                        5 * MINUTE_MS);
    }
    assert_int_equal(retry_get_delay_ms(&(struct retry_policy){(int64_t[]){5, 9}, .delay_count = 2}, 7, 0), 9);
}

TEST(retry_after_lengthens_the_wait_and_a_ttl_ends_it)
{
    struct outcome outcome = {OUTCOME_UNAVAILABLE, 429, .retry_after_ms = HOUR_MS};
    struct retry_input input = {&default_policy, &outcome, .history = {1, 0}, .age_ms = 400};
    assert_int_equal(retry_get_decision(&input).delay_ms, HOUR_MS);
    input.policy = &(struct retry_policy){.ttl_ms = 1000};
    assert_int_equal(retry_get_decision(&input).delay_ms, 600);
    input.age_ms = 1000;
    assert_int_equal(retry_get_decision(&input).action, RETRY_DEAD_LETTER);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_status_gets_the_attempts_of_the_table),
        cmocka_unit_test(a_long_outage_leaves_all_ten_attempts_for_a_500),
        cmocka_unit_test(the_back_off_runs_from_a_second_to_five_minutes),
        cmocka_unit_test(retry_after_lengthens_the_wait_and_a_ttl_ends_it),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
