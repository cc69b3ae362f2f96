#include "tests/unit/unit.h"

#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/ranges.h"
#include "webr-worker/ledger/ledger.h"

/* In the future, because the ledger treats an earlier time as a backward clock step. */
#define NOW_MS (50000 * DAY_MS)

static struct record make_unkeyed_record(const char *route, uint64_t previous, uint64_t sequence)
{
    return (struct record){.route = span_of(route), .position = {7, sequence}, .previous_sequence = previous};
}

static struct record make_keyed_record(const char *id, int64_t accepted_ms)
{
    return (struct record){
        .route = SPAN("a"), .occurrence_id = span_of(id), .is_keyed = true, .accepted_ms = accepted_ms};
}

static void add_record(struct ledger *ledger, struct record record)
{
    ledger_add(ledger, &record, NOW_MS);
}

static bool contains_record(struct ledger *ledger, struct record record)
{
    return ledger_contains(ledger, &record);
}

TEST(ranges_hold_exactly_what_was_added)
{
    enum { SIZE = 300 };
    bool is_added[SIZE + 10] = {};
    struct ranges ranges = {};
    uint64_t seed = 3;
    for (int iteration = 0; iteration < 400; iteration++) {
        uint64_t after = get_random_below(&seed, SIZE), through = after + get_random_below(&seed, 4);
        ranges_add(&ranges, (struct range){after, through});
        while (after < through)
            is_added[++after] = true;
        size_t runs = 0;
        for (uint64_t number = 1; number < COUNT_OF(is_added); number++) {
            assert_int_equal(ranges_contain(&ranges, number), is_added[number]);
            runs += is_added[number] && !is_added[number - 1];
        }
        assert_int_equal(ranges.count, runs);
    }
    ranges_free(&ranges);
}

static void entries_survive_kill_9_whether_checkpointed_or_not(void **state)
{
    enum { COUNT = 5000 };
    pid_t child = fork();
    if (child == 0) {
        struct ledger *ledger = ledger_open(*state, nullptr);
        add_record(ledger, make_keyed_record("early", NOW_MS));
        for (uint64_t sequence = 1; sequence <= COUNT; sequence++)
            if (sequence != 77)
                add_record(ledger, make_unkeyed_record("a", sequence - 1, sequence));
        add_record(ledger, make_keyed_record("late", NOW_MS));
        raise(SIGKILL);
    }
    waitpid(child, nullptr, 0);
    struct ledger *ledger = ledger_open(*state, nullptr);
    for (uint64_t sequence = 1; sequence <= COUNT + 1; sequence++)
        assert_int_equal(contains_record(ledger, make_unkeyed_record("a", 0, sequence)),
                         sequence != 77 && sequence <= COUNT);
    assert_false(contains_record(ledger, make_unkeyed_record("b", 0, 1)));
    assert_true(contains_record(ledger, make_keyed_record("early", NOW_MS)) &&
                contains_record(ledger, make_keyed_record("late", NOW_MS)));
    ledger_close(ledger);
}

static void a_key_counts_for_a_day_and_a_replay_is_new(void **state)
{
    struct ledger *ledger = ledger_open(*state, nullptr);
    add_record(ledger, make_keyed_record("key", NOW_MS));
    assert_true(contains_record(ledger, make_keyed_record("key", NOW_MS + DAY_MS)));
    assert_false(contains_record(ledger, make_keyed_record("key", NOW_MS + DAY_MS + 1)));
    struct record replay = make_keyed_record("key", NOW_MS);
    replay.generation = 1;
    assert_false(contains_record(ledger, replay));
    ledger_close(ledger);
}

static int64_t get_fixed_horizon(void *context, int64_t)
{
    return *(int64_t *)context;
}

static void keys_are_pruned_only_once_the_backlog_has_passed_them(void **state)
{
    struct ledger *ledger = ledger_open(*state, nullptr);
    add_record(ledger, make_keyed_record("key", NOW_MS));
    add_record(ledger, make_unkeyed_record("a", 0, 1));
    assert_false(ledger_prune(ledger, get_fixed_horizon, &(int64_t){NOW_MS + DAY_MS}));
    assert_true(contains_record(ledger, make_keyed_record("key", NOW_MS)));
    ledger_prune(ledger, get_fixed_horizon, &(int64_t){NOW_MS + DAY_MS + 1});
    assert_false(contains_record(ledger, make_keyed_record("key", NOW_MS)));
    assert_true(contains_record(ledger, make_unkeyed_record("a", 0, 1)));
    ledger_close(ledger);
}

static struct record make_numbered_key(char (*id)[16], int number)
{
    snprintf(*id, sizeof *id, "key %d", number);
    return make_keyed_record(*id, NOW_MS);
}

static void test_keys_added_before_during_and_after_pruning_are_found(void **state)
{
    struct ledger *ledger = ledger_open(*state, nullptr);
    char id[16];
    int count = 0, step_count = 0;
    while (count < 7000)
        add_record(ledger, make_numbered_key(&id, count++));
    for (bool has_more = true; has_more; step_count++) {
        has_more = ledger_prune(ledger, get_fixed_horizon, &(int64_t){NOW_MS});
        for (int i = 0; i < 100; i++)
            add_record(ledger, make_numbered_key(&id, count++));
    }
    assert_true(step_count > 2);
    for (int opening = 0; opening < 2; opening++) {
        for (int number = 0; number < 2 * count; number++)
            assert_int_equal(contains_record(ledger, make_numbered_key(&id, number)), number < count);
        ledger_close(ledger);
        ledger = opening == 0 ? ledger_open(*state, nullptr) : nullptr;
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(ranges_hold_exactly_what_was_added),
        unit_test_in_directory(entries_survive_kill_9_whether_checkpointed_or_not),
        unit_test_in_directory(a_key_counts_for_a_day_and_a_replay_is_new),
        unit_test_in_directory(keys_are_pruned_only_once_the_backlog_has_passed_them),
        unit_test_in_directory(test_keys_added_before_during_and_after_pruning_are_found),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
