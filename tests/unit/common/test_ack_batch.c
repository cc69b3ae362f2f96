#include "tests/unit/unit.h"

#include "common/lib/amqp/ack_batch.h"
#include "common/lib/amqp/frame.h"

enum { TAG_COUNT = 500 };

/* Simulates the broker, which closes a channel that acknowledges an unknown tag. */
static void apply_acks(struct span bytes, bool *is_acknowledged)
{
    amqp_pool_t pool;
    init_amqp_pool(&pool, 4096);
    for (struct frame frame; frame_read(&bytes, &frame) == FRAME_COMPLETE;) {
        amqp_method_t method;
        assert_true(frame_read_method(frame.payload, &pool, &method));
        const amqp_basic_ack_t *ack = method.decoded;
        assert_false(is_acknowledged[ack->delivery_tag]);
        for (uint64_t tag = ack->multiple ? 1 : ack->delivery_tag; tag <= ack->delivery_tag; tag++)
            is_acknowledged[tag] = true;
    }
    empty_amqp_pool(&pool);
}

TEST(exactly_the_tags_given_are_acknowledged_in_any_order)
{
    bool is_given[TAG_COUNT + 1] = {}, is_acknowledged[TAG_COUNT + 1] = {};
    struct ack_batch acks = ack_batch_new();
    AUTO_BUFFER frames = {};
    uint64_t seed = 2;
    for (uint64_t lowest = 1; lowest <= TAG_COUNT; lowest += is_given[lowest]) {
        uint64_t tag = lowest + get_random_below(&seed, 8);
        if (tag <= TAG_COUNT && !is_given[tag]) {
            is_given[tag] = true;
            ack_batch_add(&acks, tag);
        }
        if (get_random_below(&seed, 10) == 0) {
            buffer_clear(&frames);
            ack_batch_write(&acks, &frames, 1);
            apply_acks(buffer_span(&frames), is_acknowledged);
            assert_memory_equal(is_given, is_acknowledged, sizeof is_given);
        }
    }
    ack_batch_free(&acks);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(exactly_the_tags_given_are_acknowledged_in_any_order),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
