#include "tests/unit/unit.h"

#include "common/core/journal/manifest.h"
#include "common/lib/base/ranges.h"

enum { NUMBER_COUNT = 60 };

static void fill_randomly(struct ranges *ranges, bool *is_member, unsigned *seed)
{
    for (int step = 0; step < 12; step++) {
        uint64_t after = (uint64_t)rand_r(seed) % (NUMBER_COUNT - 10);
        struct range range = {after, after + (uint64_t)rand_r(seed) % 10};
        bool is_added = rand_r(seed) % 3 > 0;
        (is_added ? ranges_add : ranges_remove)(ranges, range);
        for (uint64_t number = range.after + 1; number <= range.through; number++)
            is_member[number] = is_added;
    }
}

TEST(set_operations_agree_with_an_array_of_flags)
{
    for (unsigned iteration = 0; iteration < 2000; iteration++) {
        unsigned seed = iteration;
        struct ranges first = {}, second = {};
        bool in_first[NUMBER_COUNT] = {false}, in_second[NUMBER_COUNT] = {false};
        fill_randomly(&first, in_first, &seed);
        fill_randomly(&second, in_second, &seed);
        bool intersects = iteration % 2;
        (intersects ? ranges_intersect : ranges_remove_all)(&first, &second);
        uint64_t expected_count = 0;
        for (uint64_t number = 1; number < NUMBER_COUNT; number++) {
            bool is_expected = in_first[number] && in_second[number] == intersects;
            assert_int_equal(ranges_contain(&first, number), is_expected);
            expected_count += is_expected;
        }
        assert_int_equal(ranges_count_numbers(&first), expected_count);
        ranges_free(&first);
        ranges_free(&second);
    }
}

TEST(a_numbered_pack_numbers_its_deliveries_and_an_empty_one_is_a_marker)
{
    AUTO_BUFFER pack = {};
    struct pack_reader reader;
    struct delivery delivery = {};
    pack_start_numbered(&pack, 7, (struct delivery_number){9, 41});
    assert_true(span_equals(buffer_span(&pack), SPAN("WEBRPACK\2\7\x09\x29")));
    pack_add(&pack, &delivery);
    pack_add(&pack, &delivery);
    assert_true(pack_open(&reader, buffer_span(&pack), nullptr));
    for (uint64_t expected = 41; expected <= 42; expected++) {
        assert_true(pack_next(&reader, &delivery, nullptr));
        assert_int_equal(delivery.number.epoch, 9);
        assert_int_equal(delivery.number.value, expected);
    }
}

TEST(a_manifest_gives_each_delivery_back)
{
    struct occurrence_id unkeyed_id = occurrence_id_from_position((struct event_position){5, 100});
    const struct delivery deliveries[] = {
        {{occurrence_id_span(&unkeyed_id), .position = {5, 100}, .accepted_ms = 900}, SPAN("ci/a"), .number = {3, 1}},
        {{SPAN("keyed"), .position = {6, 2}, .is_keyed = true, .accepted_ms = 7, .callback_url = SPAN("url")},
         SPAN("ci/a"),
         .replay_generation = 77,
         .deferred_filters = SPAN("filter"),
         .number = {3, 2}},
        {{occurrence_id_span(&unkeyed_id), .position = {5, 100}, .accepted_ms = 900}, SPAN("ci/b"), .number = {3, 9}},
    };
    AUTO_BUFFER manifest = {};
    struct manifest_cursor cursor = {};
    for (size_t i = 0; i < COUNT_OF(deliveries); i++)
        manifest_add(&manifest, &cursor, &deliveries[i]);
    struct wire_reader reader = {buffer_span(&manifest), false};
    cursor = (struct manifest_cursor){};
    for (const struct delivery *expected = deliveries; expected < deliveries + COUNT_OF(deliveries); expected++) {
        assert_true(manifest_read(&reader, 3, &cursor));
        const struct delivery *actual = &cursor.delivery;
        assert_true(span_equals(actual->event.id, expected->event.id));
        assert_true(span_equals(actual->route, expected->route));
        assert_true(span_equals(actual->deferred_filters, expected->deferred_filters));
        assert_true(span_equals(actual->event.callback_url, expected->event.callback_url));
        assert_memory_equal(&actual->number, &expected->number, sizeof actual->number);
        assert_memory_equal(&actual->event.position, &expected->event.position, sizeof actual->event.position);
        assert_int_equal(actual->replay_generation, expected->replay_generation);
        assert_int_equal(actual->event.accepted_ms, expected->event.accepted_ms);
    }
    assert_false(manifest_read(&reader, 3, &cursor));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(set_operations_agree_with_an_array_of_flags),
        cmocka_unit_test(a_numbered_pack_numbers_its_deliveries_and_an_empty_one_is_a_marker),
        cmocka_unit_test(a_manifest_gives_each_delivery_back),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
