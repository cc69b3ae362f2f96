#include "tests/unit/unit.h"

#include "common/core/event/pack.h"
#include "common/core/event/pattern.h"

TEST(patterns_match_as_a_topic_exchange_does_but_in_any_case)
{
    static const struct {
        const char *pattern, *name;
        bool matches;
    } cases[] = {
        {"#", "a.b.c", true},
        {"Gerrit.*", "gerrit.x", true},
        {"Gerrit.*", "Gerrit", false},
        {"a.*", "a.b.c", false},
        {"a.#", "a", true},
        {"#.c", "a.b.c", true},
        {"#.c", "a.c.b", false},
        {"a.#.b.c", "a.b.x.b.c", true},
        {"#.*.#", "a", true},
        {"a", "a.b", false},
        {"a*", "ab", false},
        {"#.#.a", "b.b", false},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        if (pattern_matches(span_of(cases[i].pattern), span_of(cases[i].name)) != cases[i].matches)
            fail_msg("%s against %s", cases[i].pattern, cases[i].name);
}

/* Queued packs must open in every later release, so these bytes never change. */
#define VERSION_1_PACK                                                                                                 \
    "WEBRPACK\1\7"                                                                                                     \
    "\3s/r\4\0\0\1f"                                                                                                   \
    "\2id\3sum\x81\1\5\0\x64\1E\1p\1t\4\1k\1v\2{}\0"

TEST(a_pack_has_the_bytes_of_its_format_version)
{
    struct delivery delivery = {{SPAN("id"),
                                 SPAN("sum"),
                                 {129, 5},
                                 .accepted_ms = 100,
                                 SPAN("E"),
                                 SPAN("p"),
                                 SPAN("t"),
                                 SPAN("\1k\1v"),
                                 SPAN("{}"),
                                 SPAN_ABSENT},
                                SPAN("s/r"),
                                4,
                                0,
                                SPAN_ABSENT,
                                .deferred_filters = SPAN("f")};
    struct buffer pack = {};
    pack_start(&pack, 7);
    pack_add(&pack, &delivery);
    assert_true(span_equals(buffer_span(&pack), SPAN(VERSION_1_PACK)));
    buffer_free(&pack);

    struct pack_reader reader;
    assert_true(pack_open(&reader, SPAN(VERSION_1_PACK), nullptr));
    assert_true(pack_next(&reader, &delivery, nullptr));
    assert_span(delivery.event.body, "{}");
    assert_int_equal(delivery.event.position.source, 129);
    assert_false(pack_next(&reader, &delivery, nullptr));
}

TEST(a_pack_cut_anywhere_or_of_a_later_version_does_not_open)
{
    struct pack_reader reader;
    struct error error;
    for (size_t size = 0; size < SPAN(VERSION_1_PACK).size; size++)
        assert_true(!pack_open(&reader, span_head(SPAN(VERSION_1_PACK), size), nullptr) || reader.count == 0);
    assert_false(pack_open(&reader, SPAN("WEBRPACK\3\0"), &error));
    assert_non_null(strstr(error.text, "format version 3"));
}

#define VERSION_1_COMPRESSED "WEBRPLZ4\x0a\xa0WEBRPACK\1\7"

TEST(a_large_pack_is_compressed_and_a_damaged_one_is_left_unchanged)
{
    AUTO_BUFFER pack = {}, compressed = {}, expanded = {};
    assert_true(span_equals(pack_decompress(SPAN(VERSION_1_COMPRESSED), &expanded), SPAN("WEBRPACK\1\7")));
    pack_start(&pack, 7);
    assert_ptr_equal(pack_compress(buffer_span(&pack), &compressed).data, pack.data);
    for (uint64_t i = 0; i < 500; i++)
        pack_add(&pack,
                 &(struct delivery){.event.body = SPAN("{\"type\": \"change-merged\"}"), .replay_generation = i});
    struct span message = pack_compress(buffer_span(&pack), &compressed);
    assert_true(message.size < pack.size / 2);
    assert_true(span_equals(pack_decompress(message, &expanded), buffer_span(&pack)));
    for (size_t size = 0; size < message.size; size++)
        assert_ptr_equal(pack_decompress(span_head(message, size), &expanded).data, message.data);
    struct span oversized = SPAN("WEBRPLZ4\xff\xff\xff\x7f\0");
    assert_ptr_equal(pack_decompress(oversized, &expanded).data, oversized.data);
    assert_true(expanded.capacity < 1 << 20);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(patterns_match_as_a_topic_exchange_does_but_in_any_case),
        cmocka_unit_test(a_pack_has_the_bytes_of_its_format_version),
        cmocka_unit_test(a_pack_cut_anywhere_or_of_a_later_version_does_not_open),
        cmocka_unit_test(a_large_pack_is_compressed_and_a_damaged_one_is_left_unchanged),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
