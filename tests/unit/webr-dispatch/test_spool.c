#include "tests/unit/unit.h"

#include <unistd.h>

#include "common/lib/base/file.h"
#include "webr-dispatch/routing/spool.h"

enum { BLOCK_SIZE = 4096 };

static void count_damage(void *count, const char *)
{
    ++*(int *)count;
}

static struct spool *open_spool(const char *directory, int *damage_count)
{
    struct spool_options options = {directory, UINT64_C(3) * BLOCK_SIZE, UINT64_C(2) * BLOCK_SIZE, count_damage,
                                    damage_count};
    struct spool *spool = spool_open(uv_default_loop(), &options, nullptr);
    assert_non_null(spool);
    return spool;
}

static void assert_appended(void *, const char *failure)
{
    assert_null(failure);
}

/* Appends a pack of two deliveries. */
static void append_pack(struct spool *spool, const char *destination, uint64_t epoch, uint64_t value)
{
    struct pack_range range = {{epoch, value}, 2};
    struct buffer pack = {};
    pack_start_numbered(&pack, 0, range.first);
    for (uint64_t i = 0; i < range.count; i++)
        pack_add(&pack, &(struct delivery){.event.body = SPAN("{}")});
    spool_append(spool, span_of(destination), range, buffer_span(&pack), assert_appended, nullptr);
    buffer_free(&pack);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
}

static void assert_first(struct spool *spool, enum spool_status expected_status, uint64_t epoch, uint64_t value)
{
    AUTO_BUFFER storage = {};
    struct pack_reader reader = {};
    assert_int_equal(spool_read_first(spool, SPAN("a"), &reader, &storage, nullptr), expected_status);
    assert_int_equal(reader.next.epoch, epoch);
    assert_int_equal(reader.next.value, value);
}

static void a_pack_stays_until_all_its_numbers_are_confirmed(void **state)
{
    int damage_count = 0;
    struct spool *spool = open_spool(*state, &damage_count);
    append_pack(spool, "a", 9, 15);
    append_pack(spool, "a", 9, 17);
    append_pack(spool, "a", 16, 1);
    spool_close(spool);
    spool = open_spool(*state, &damage_count);
    spool_remove_before(spool, SPAN("a"), (struct delivery_number){9, 16});
    assert_first(spool, SPOOL_OK, 9, 15);
    spool_remove_before(spool, SPAN("a"), (struct delivery_number){9, 19});
    assert_first(spool, SPOOL_OK, 16, 1);
    assert_int_equal(spool_get_total_usage(spool).delivery_count, 2);
    assert_int_equal(damage_count, 0);
    spool_close(spool);
}

static void each_destination_and_the_total_are_bounded(void **state)
{
    struct spool *spool = open_spool(*state, &(int){});
    append_pack(spool, "a", 1, 1);
    assert_true(spool_has_capacity(spool, SPAN("a")));
    append_pack(spool, "a", 1, 3);
    assert_false(spool_has_capacity(spool, SPAN("a")));
    assert_true(spool_has_capacity(spool, SPAN("b")));
    append_pack(spool, "b", 2, 1);
    assert_false(spool_has_capacity(spool, SPAN("b")));
    spool_remove_before(spool, SPAN("a"), (struct delivery_number){1, 3});
    assert_true(spool_has_capacity(spool, SPAN("a")));
    spool_close(spool);
}

static void a_deleted_pack_is_damage_and_an_unfinished_one_is_not(void **state)
{
    int damage_count = 0;
    char *unfinished = memory_format("%s/%032d-%016d-%016d-%016d.AbCdEf", (char *)*state, 0, 1, 1, 2);
    assert_true(file_replace(unfinished, SPAN("partial"), nullptr));
    struct spool *spool = open_spool(*state, &damage_count);
    assert_int_equal(access(unfinished, F_OK), -1);
    assert_int_equal(damage_count, 0);
    free(unfinished);
    append_pack(spool, "a", 1, 1);
    assert_int_equal(nftw(*state, remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
    append_pack(spool, "a", 1, 3);
    assert_first(spool, SPOOL_DAMAGED, 0, 0);
    assert_first(spool, SPOOL_OK, 1, 3);
    assert_int_equal(damage_count, 1);
    spool_close(spool);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        unit_test_in_directory(a_pack_stays_until_all_its_numbers_are_confirmed),
        unit_test_in_directory(each_destination_and_the_total_are_bounded),
        unit_test_in_directory(a_deleted_pack_is_damage_and_an_unfinished_one_is_not),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
