#include "tests/unit/unit.h"

#include "webr-worker/policy/balancer.h"

static const struct destination destination = {.concurrency = 2};
static const struct subscriber owner = {.destination = &destination};
static const struct subscription a = {.label = "a", .subscriber = &owner, .is_active = true};
static const struct subscription b = {.label = "b", .subscriber = &owner, .is_active = true};
static const struct outcome delivered = {.kind = OUTCOME_DELIVERED}, down = {.kind = OUTCOME_UNAVAILABLE};

static struct balancer_choice begin_attempt(struct balancer *balancer, int64_t now_ms)
{
    struct balancer_choice choice =
        balancer_choose_member(balancer, (const struct subscription *[]){&a, &b}, 2, &(struct rate_limiter){}, now_ms);
    if (choice.member)
        balancer_begin_attempt(balancer, choice.member);
    return choice;
}

TEST(the_least_busy_member_goes_first_and_ties_rotate)
{
    struct balancer balancer = {};
    for (int i = 0; i < 4; i++) {
        assert_ptr_equal(begin_attempt(&balancer, 0).member, i % 2 ? &b : &a);
        balancer_end_attempt(&balancer, i % 2 ? &b : &a, &delivered, 0);
    }
    assert_ptr_equal(begin_attempt(&balancer, 0).member, &a);
    for (int i = 0; i < 3; i++) {
        assert_ptr_equal(begin_attempt(&balancer, 0).member, &b);
        balancer_end_attempt(&balancer, &b, &delivered, 0);
    }
    balancer_free(&balancer);
}

TEST(a_failed_member_waits_for_its_retry_delay_and_then_gets_one_job)
{
    struct balancer balancer = {};
    balancer_end_attempt(&balancer, begin_attempt(&balancer, 0).member, &down, 0);
    assert_ptr_equal(begin_attempt(&balancer, 0).member, &b);
    assert_ptr_equal(begin_attempt(&balancer, 0).member, &b);
    struct balancer_choice empty_choice = begin_attempt(&balancer, 0);
    assert_null(empty_choice.member);
    assert_in_range(empty_choice.delay_ms, 1000, 1250);
    assert_ptr_equal(begin_attempt(&balancer, empty_choice.delay_ms).member, &a);
    assert_null(begin_attempt(&balancer, empty_choice.delay_ms).member);
    balancer_free(&balancer);
}

TEST(a_rate_limit_spaces_requests_and_allows_no_burst)
{
    const struct subscriber limited = {.identity.name = "s", .rate_limit = 300};
    struct rate_limiter limiter = {};
    int sent = 0;
    for (int64_t now_ms = 5000; now_ms < 15000; now_ms++)
        for (; rate_limit_get_delay_ms(&limiter, &limited, now_ms) == 0; sent++)
            rate_limit_count_request(&limiter, &limited, now_ms);
    assert_in_range(sent, 2999, 3001);
    rate_limit_count_request(&limiter, &limited, 99000);
    assert_int_equal(rate_limit_get_delay_ms(&limiter, &limited, 99000), 4);
    rate_limit_free(&limiter);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_least_busy_member_goes_first_and_ties_rotate),
        cmocka_unit_test(a_failed_member_waits_for_its_retry_delay_and_then_gets_one_job),
        cmocka_unit_test(a_rate_limit_spaces_requests_and_allows_no_burst),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
