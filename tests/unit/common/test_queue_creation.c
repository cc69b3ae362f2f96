#include "tests/unit/unit.h"

#include "common/lib/amqp/queue_creation.h"
#include "common/lib/base/memory.h"

enum { DAEMON_COUNT = 3, NO_HOLDER = -1, TURN_COUNT = 120 };

/* A model of the RabbitMQ behaviour that queue creation depends on. */
struct fake_broker {
    bool is_stream, exists, is_corrupt, is_used;
    bool is_written; /* a quorum queue's name, or the coordinator of streams */
    bool has_trial, has_mark, is_mark_bound;
    int lock_holder;
};

static enum creation_result reply_to_trial_step(struct fake_broker *broker, const struct queue_creation *creation)
{
    bool is_declaration = *creation->step == CREATION_DECLARE_TRIAL;
    broker->is_written |= !broker->is_stream && is_declaration && !broker->has_trial;
    broker->has_trial = is_declaration;
    return CREATION_OK;
}

static void apply_step(struct fake_broker *broker, enum creation_step step)
{
    if (step == CREATION_DECLARE && !broker->exists) {
        broker->exists = true;
        broker->is_written &= broker->is_stream;
    } else if (step == CREATION_DELETE) {
        assert_false(broker->is_used);
        broker->exists = broker->is_corrupt = false;
    } else if (step == CREATION_AWAIT_WRITE) {
        broker->is_written |= broker->has_trial;
    }
    broker->has_mark = step == CREATION_DECLARE_MARKER || (broker->has_mark && step != CREATION_DELETE_MARKER);
    broker->is_mark_bound = broker->has_mark && (step == CREATION_BIND_MARKER || broker->is_mark_bound);
}

static enum creation_result reply_to_step(struct fake_broker *broker, int daemon, const struct queue_creation *creation)
{
    enum creation_step step = *creation->step;
    if (step == CREATION_CHECK_QUEUE)
        return broker->exists ? CREATION_OK : CREATION_NO_QUEUE;
    if (step == CREATION_CHECK_MARKER) {
        broker->has_mark = broker->is_mark_bound;
        return broker->has_mark ? CREATION_REFUSED : CREATION_OK;
    }
    if (step == CREATION_LOCK || step == CREATION_UNLOCK) {
        if (broker->lock_holder != NO_HOLDER && broker->lock_holder != daemon)
            return CREATION_FAILED;
        broker->lock_holder = step == CREATION_LOCK ? daemon : NO_HOLDER;
        return CREATION_OK;
    }
    assert_int_equal(broker->lock_holder, daemon);
    if (step == CREATION_DECLARE_TRIAL || step == CREATION_DELETE_TRIAL)
        return reply_to_trial_step(broker, creation);
    apply_step(broker, step);
    return CREATION_OK;
}

static void run_step(struct fake_broker *broker, int daemon, struct queue_creation *creation)
{
    if (*creation->step == CREATION_DONE) {
        assert_true(broker->exists && broker->is_written && !broker->is_corrupt);
        assert_int_not_equal(broker->lock_holder, daemon);
        broker->is_used = true;
    } else if (*creation->step == CREATION_RETRY) {
        queue_creation_start(creation);
    } else {
        queue_creation_advance(creation, reply_to_step(broker, daemon, creation));
    }
}

static void kill_broker(struct fake_broker *broker, struct queue_creation *creations)
{
    broker->is_corrupt |= broker->exists && !broker->is_written;
    broker->lock_holder = NO_HOLDER;
    for (int daemon = 0; daemon < DAEMON_COUNT; daemon++)
        queue_creation_start(&creations[daemon]);
}

static void run_simulation(bool is_stream, uint64_t seed)
{
    struct fake_broker broker = {.is_stream = is_stream, .lock_holder = NO_HOLDER};
    struct queue_creation creations[DAEMON_COUNT] = {
        {.is_stream = is_stream}, {.is_stream = is_stream}, {.is_stream = is_stream}};
    kill_broker(&broker, creations);
    for (int turn = 0; turn < TURN_COUNT; turn++) {
        int daemon = (int)get_random_below(&seed, DAEMON_COUNT);
        uint64_t action = get_random_below(&seed, 40);
        if (action == 0) {
            kill_broker(&broker, creations);
        } else if (action == 1) {
            broker.lock_holder = broker.lock_holder == daemon ? NO_HOLDER : broker.lock_holder;
            queue_creation_start(&creations[daemon]);
        } else {
            run_step(&broker, daemon, &creations[daemon]);
        }
    }
    for (int turn = 0; turn < TURN_COUNT * DAEMON_COUNT; turn++)
        run_step(&broker, turn % DAEMON_COUNT, &creations[turn % DAEMON_COUNT]);
    for (int daemon = 0; daemon < DAEMON_COUNT; daemon++)
        assert_int_equal(*creations[daemon].step, CREATION_DONE);
    assert_false(broker.has_mark || (broker.has_trial && !is_stream));
}

TEST(after_any_kill_a_queue_is_safe_before_use_and_never_deleted_after)
{
    for (uint64_t seed = 1; seed <= 5000; seed++) {
        run_simulation(false, seed);
        run_simulation(true, seed);
    }
}

static struct queue_creation advance_with_replies(const enum creation_result *answers, size_t count)
{
    struct queue_creation creation = {};
    queue_creation_start(&creation);
    for (size_t i = 0; i < count; i++)
        queue_creation_advance(&creation, answers[i]);
    return creation;
}

#define AFTER(...)                                                                                                     \
    advance_with_replies((enum creation_result[]){__VA_ARGS__}, COUNT_OF(((enum creation_result[]){__VA_ARGS__})))
#define MARKED_AND_LOCKED CREATION_OK, CREATION_REFUSED, CREATION_OK, CREATION_REFUSED

static bool ends_with_a_deletion(struct queue_creation creation)
{
    for (; *creation.step != CREATION_DONE; queue_creation_advance(&creation, CREATION_OK))
        if (*creation.step == CREATION_DELETE)
            return true;
    return false;
}

TEST(a_marked_queue_is_deleted_only_under_the_lock_and_if_both_counts_find_it_unused)
{
    assert_true(ends_with_a_deletion(AFTER(MARKED_AND_LOCKED)));
    assert_false(ends_with_a_deletion(AFTER(MARKED_AND_LOCKED, CREATION_IN_USE)));
    assert_false(ends_with_a_deletion(AFTER(MARKED_AND_LOCKED, CREATION_OK, CREATION_OK, CREATION_IN_USE)));
    assert_false(ends_with_a_deletion(AFTER(CREATION_OK, CREATION_REFUSED, CREATION_LOCK_TIMEOUT)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(after_any_kill_a_queue_is_safe_before_use_and_never_deleted_after),
        cmocka_unit_test(a_marked_queue_is_deleted_only_under_the_lock_and_if_both_counts_find_it_unused),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
