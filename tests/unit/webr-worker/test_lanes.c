#include "tests/unit/unit.h"

#include "webr-worker/backlog/lanes.h"

enum { KEY_COUNT = 5, REF_COUNT = 2000, SLOT_COUNT = 3 };

TEST(each_key_keeps_its_order_and_has_one_taker)
{
    static struct delivery_ref refs[REF_COUNT];
    struct lane *slots[SLOT_COUNT] = {};
    uint32_t last_taken[KEY_COUNT] = {};
    struct lanes lanes;
    lanes_init(&lanes, true);
    uint64_t seed = 5;
    for (uint32_t added = 0; added < REF_COUNT || lanes.by_key.count > 0;) {
        struct lane **slot = &slots[get_random_below(&seed, SLOT_COUNT)];
        if (added < REF_COUNT && get_random_below(&seed, 3) == 0) {
            struct delivery_ref *ref = &refs[added++];
            *ref = (struct delivery_ref){.offset = added, .size = (uint32_t)get_random_below(&seed, KEY_COUNT)};
            lanes_add(&lanes, MAP_KEY(ref->size), ref);
        } else if (*slot) {
            lanes_release(&lanes, *slot);
            *slot = nullptr;
        } else if ((*slot = lanes_take(&lanes))) {
            const struct delivery_ref *ref = lanes_pop(*slot);
            assert_int_equal((*slot)->taker_count, 1);
            assert_true(ref->offset > last_taken[ref->size]);
            last_taken[ref->size] = ref->offset;
        }
    }
    lanes_free(&lanes);
}

TEST(without_order_one_lane_has_many_takers)
{
    struct delivery_ref refs[2];
    struct lanes lanes;
    lanes_init(&lanes, false);
    lanes_add(&lanes, SPAN(""), &refs[0]);
    lanes_add(&lanes, SPAN(""), &refs[1]);
    struct lane *lane = lanes_take(&lanes);
    assert_ptr_equal(lanes_pop(lane), &refs[0]);
    assert_ptr_equal(lanes_pop(lanes_take(&lanes)), &refs[1]);
    assert_null(lanes_take(&lanes));
    lanes_release(&lanes, lane);
    lanes_release(&lanes, lane);
    assert_int_equal(lanes.by_key.count, 0);
    lanes_free(&lanes);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(each_key_keeps_its_order_and_has_one_taker),
        cmocka_unit_test(without_order_one_lane_has_many_takers),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
