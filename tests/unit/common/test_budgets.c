#include "tests/unit/unit.h"

#include "common/core/script/memory_budget.h"
#include "common/lib/http/connection_budget.h"

enum { CONNECTION_TOTAL = 32, RUN_LIMIT = 100, OWNER_COUNT = 12, RUN_COUNT = 60 };

TEST(released_connections_go_to_the_owner_that_holds_the_fewest)
{
    struct connection_budget budget;
    struct connection_slot first[CONNECTION_TOTAL] = {}, second[CONNECTION_TOTAL] = {};
    connection_budget_init(&budget, CONNECTION_TOTAL);
    for (size_t i = 0; i < CONNECTION_TOTAL; i++)
        assert_int_equal(connection_budget_acquire(&budget, &first[i], "first"), i < 12);
    for (size_t i = 0; i < CONNECTION_TOTAL; i++)
        assert_int_equal(connection_budget_acquire(&budget, &second[i], "second"), i < 6);
    assert_null(connection_budget_find_grantable(&budget));

    connection_budget_release(&budget, &second[6]);
    connection_budget_release(&budget, &first[0]);
    assert_ptr_equal(connection_budget_find_grantable(&budget), &second[7]);
    connection_budget_grant(&budget, &second[7]);
    assert_null(connection_budget_find_grantable(&budget));
    connection_budget_free(&budget);
}

TEST(growing_runs_stay_within_the_total_and_never_deadlock)
{
    struct memory_budget budget;
    struct memory_reservation runs[RUN_COUNT] = {};
    const char owners[OWNER_COUNT] = {};
    uint64_t seed = 1;
    memory_budget_init(&budget);
    for (int step = 0; step < 20000; step++) {
        size_t index = get_random_below(&seed, RUN_COUNT);
        struct memory_reservation *run = &runs[index];
        if (run->requested_size > 0)
            continue;
        if (get_random_below(&seed, 4) == 0)
            memory_reservation_release(run);
        else if (run->size == RUN_LIMIT)
            memory_reservation_shrink(run, 1 + get_random_below(&seed, RUN_LIMIT));
        else
            memory_budget_request(&budget, run, &owners[index % OWNER_COUNT], RUN_LIMIT);
        while (memory_budget_grant_next(&budget))
            assert_in_range(budget.granted_size, RUN_LIMIT, 9 * RUN_LIMIT);
        const struct memory_reservation *oldest = TAILQ_FIRST(&budget.reservations);
        assert_true(!oldest || oldest->requested_size == 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(released_connections_go_to_the_owner_that_holds_the_fewest),
        cmocka_unit_test(growing_runs_stay_within_the_total_and_never_deadlock),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
