#include "tests/unit/unit.h"

#include "common/lib/base/crypto.h"
#include "common/lib/base/fifo.h"
#include "common/lib/base/map.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/seal.h"
#include "common/lib/sqlite/database.h"

TEST(a_fifo_keeps_order_as_it_wraps_and_grows)
{
    FIFO(int) fifo = {};
    uint64_t seed = 1;
    for (int pushed = 0, popped = 0; pushed < 5000;) {
        if (fifo.count == 0 || get_random_below(&seed, 5) < 3) {
            *fifo_push(&fifo) = pushed++;
        } else {
            assert_int_equal(*fifo_at(&fifo, 0), popped++);
            fifo_pop(&fifo);
        }
    }
    fifo_free(&fifo);
}

TEST(a_map_allows_removal_during_iteration)
{
    struct map map = {};
    static int values[1000];
    for (size_t i = 0; i < COUNT_OF(values); i++)
        assert_null(map_put(&map, MAP_KEY(i), &values[i]));
    struct map_cursor cursor = {};
    for (int *value; (value = map_next(&map, &cursor));)
        if ((value - values) % 2)
            map_remove(&map, cursor.key);
    for (size_t i = 0; i < COUNT_OF(values); i++)
        assert_ptr_equal(map_get(&map, MAP_KEY(i)), i % 2 ? nullptr : &values[i]);
    map_free(&map, nullptr);
}

TEST(map_foreach_visits_each_value_and_stops_at_break)
{
    struct map map = {};
    for (int key = 1; key <= 3; key++)
        for (int i = 0; i < key; i++)
            ++*(int *)map_get_or_create(&map, MAP_KEY(key), sizeof(int));
    int sum = 0, visit_count = 0;
    MAP_FOREACH (const int, value, &map) {
        assert_true(span_equals(MAP_KEY_OF(value), MAP_KEY(*value)));
        sum += *value;
    }
    assert_int_equal(sum, 6);
    MAP_FOREACH (const int, value, &map) {
        visit_count++;
        break;
    }
    assert_int_equal(visit_count, 1);
    map_free(&map, free);
}

TEST(memory_copy_evaluates_its_argument_once)
{
    size_t size = 3;
    // NOLINTNEXTLINE(bugprone-macro-repeated-side-effects): the test shows that the argument is evaluated once
    AUTO_FREE struct span *copy = MEMORY_COPY((struct span){"abc", size++});
    assert_span(*copy, "abc");
    assert_int_equal(size, 4);
}

TEST(digests_match_their_published_vectors)
{
    AUTO_BUFFER text = {};
    struct sha256 mac =
        crypto_hmac_sha256(SPAN("Jefe"), (struct span[]){SPAN("what do ya want "), SPAN("for nothing?")}, 2);
    crypto_add_hex(&text, sha256_span(&mac));
    assert_span(buffer_span(&text), "5bdcc146bf60754e6a042426089575c75a003f089d2739839dec58b964ec3843");
    buffer_clear(&text);
    assert_true(crypto_decode_base64(&text, SPAN("Zm9vYg==")));
    assert_span(buffer_span(&text), "foob");
    assert_false(crypto_decode_base64(&text, SPAN("Zm9*")));
}

TEST(a_seal_opens_only_unchanged_and_for_its_purpose)
{
    AUTO_BUFFER token = {}, contents = {};
    seal_add(&token, SPAN("secret"), "one", SPAN("contents"));
    assert_false(seal_open(&contents, SPAN("secret"), "two", buffer_span(&token)));
    assert_false(seal_open(&contents, SPAN("another"), "one", buffer_span(&token)));
    assert_true(seal_open(&contents, SPAN("secret"), "one", buffer_span(&token)));
    assert_span(buffer_span(&contents), "contents");
    for (size_t i = 0; i < token.size; i++) {
        char kept = token.data[i];
        token.data[i] = kept == '0' ? '1' : '0';
        assert_false(seal_open(&contents, SPAN("secret"), "one", buffer_span(&token)));
        token.data[i] = kept;
    }
}

static void a_database_migrates_forward_and_rejects_a_later_format(void **state)
{
    static const char *const migrations[] = {"CREATE TABLE t (a); INSERT INTO t VALUES (7)",
                                             "ALTER TABLE t ADD b DEFAULT 8"};
    AUTO_FREE char *path = memory_format("%s/test.db", (char *)*state);
    struct error error;
    database_close(database_open(path, &(struct database_schema){"test", migrations, 1, false, 64}, &error));
    struct database *database =
        database_open(path, &(struct database_schema){"test", migrations, 2, false, 64}, &error);
    sqlite3_stmt *query = database_get_statement(database, "SELECT a * b FROM t");
    assert_int_equal(sqlite3_step(query), SQLITE_ROW);
    assert_int_equal(sqlite3_column_int(query, 0), 56);
    database_close(database);
    assert_null(database_open(path, &(struct database_schema){"test", migrations, 1, false, 64}, &error));
    assert_non_null(strstr(error.text, "format version 2"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_fifo_keeps_order_as_it_wraps_and_grows),
        cmocka_unit_test(a_map_allows_removal_during_iteration),
        cmocka_unit_test(map_foreach_visits_each_value_and_stops_at_break),
        cmocka_unit_test(memory_copy_evaluates_its_argument_once),
        cmocka_unit_test(digests_match_their_published_vectors),
        cmocka_unit_test(a_seal_opens_only_unchanged_and_for_its_purpose),
        unit_test_in_directory(a_database_migrates_forward_and_rejects_a_later_format),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
