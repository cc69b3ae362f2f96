/* An outbox.db that is damaged anywhere loses only the events on the damaged page, and counts them. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include <ftw.h>
#include <stdio.h>
#include <unistd.h>

#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"
#include "common/lib/sqlite/database.h"
#include "gerouter/outbox/outbox_db.h"

enum { PAGE_SIZE = 4096, BODY_SIZE = 1500, BATCH_COUNT = 6, EVENTS_PER_BATCH = 8, MAX_EVENTS_PER_PAGE = 4 };
enum { EVENT_COUNT = BATCH_COUNT * EVENTS_PER_BATCH };

static int remove_entry(const char *path, const struct stat *, int, struct FTW *walk)
{
    return walk->level > 0 ? remove(path) : 0;
}

static void clear_directory(void)
{
    assert_int_equal(nftw(".", remove_entry, 8, FTW_DEPTH | FTW_PHYS), 0);
}

static struct span make_body(char *body, uint64_t sequence)
{
    return (struct span){memset(body, (int)sequence, BODY_SIZE), BODY_SIZE};
}

/* Sequences start at 1, and each event's accepted_ms is its sequence. */
static struct outbox_batch *make_batch(int64_t number)
{
    struct outbox_batch *batch = outbox_batch_create(number);
    for (int64_t sequence = (number - 1) * EVENTS_PER_BATCH + 1; sequence <= number * EVENTS_PER_BATCH; sequence++) {
        char body[BODY_SIZE];
        outbox_batch_add(batch, &(struct submission){.event = {.position.sequence = (uint64_t)sequence,
                                                               .accepted_ms = sequence,
                                                               .body = make_body(body, (uint64_t)sequence)}});
    }
    return batch;
}

/* Batch 1 is deleted again, so free pages hold stale fragments. */
static struct outbox_db *create_full_store(void)
{
    struct outbox_db *store = outbox_db_open(".", &(struct damage){}, nullptr);
    for (int64_t number = 1; number <= BATCH_COUNT; number++) {
        struct outbox_db_change change = {.delete_through = number == BATCH_COUNT, .has_bookmark = true};
        TAILQ_INIT(&change.added);
        struct outbox_batch *batch = make_batch(number);
        TAILQ_INSERT_TAIL(&change.added, batch, link);
        buffer_format(&change.bookmark, "after %d", (int)number);
        assert_true(outbox_db_write(store, &change, nullptr));
        outbox_batches_clear(&change.added);
        buffer_free(&change.bookmark);
    }
    return store;
}

/* Reads, checks and deletes every batch, as the outbox would. Returns the number of lost events. */
static uint64_t verify_events(uint64_t first_sequence)
{
    struct damage damage = {};
    struct error error = {};
    struct outbox_db *store = outbox_db_open(".", &damage, &error);
    assert_string_equal(error.text, "");
    struct outbox_batches batches = TAILQ_HEAD_INITIALIZER(batches);
    if (!outbox_db_read(store, SIZE_MAX, &batches, nullptr)) {
        assert_true(outbox_db_get_contents(store).needs_rebuild &&
                    outbox_db_rebuild(store, &batches, &damage, nullptr));
        assert_true(outbox_db_read(store, SIZE_MAX, &batches, nullptr));
    }
    bool is_found[EVENT_COUNT + 1] = {false};
    uint64_t previous = first_sequence - 1, lost_count = 0;
    for (struct outbox_batch *batch = TAILQ_FIRST(&batches); batch; batch = TAILQ_NEXT(batch, link)) {
        struct span records = buffer_span(&batch->records);
        for (struct submission submission; outbox_batch_next(&records, &submission);) {
            char body[BODY_SIZE];
            assert_in_range(submission.event.position.sequence, previous + 1, EVENT_COUNT);
            previous = submission.event.position.sequence;
            assert_true(span_equals(submission.event.body, make_body(body, previous)));
            is_found[previous] = true;
        }
    }
    for (uint64_t sequence = first_sequence; sequence <= EVENT_COUNT; sequence++) {
        lost_count += !is_found[sequence];
        if (!is_found[sequence])
            assert_in_range(sequence, damage.lost_from_ms, damage.lost_until_ms);
    }
    assert_int_equal(damage.lost_count, lost_count);
    assert_true(span_equals(outbox_db_get_bookmark(store), SPAN("after 6")));
    outbox_batches_clear(&batches);
    const struct outbox_db_change deletion = {.delete_through = BATCH_COUNT};
    assert_true(outbox_db_write(store, &deletion, nullptr) ||
                (outbox_db_rebuild(store, &batches, &damage, nullptr) && outbox_db_write(store, &deletion, nullptr)));
    assert_int_equal(outbox_db_get_contents(store).event_count, 0);
    outbox_db_close(store);
    clear_directory();
    return lost_count;
}

static void write_with_zeros(const char *path, struct span contents, size_t offset, size_t size)
{
    AUTO_BUFFER copy = {};
    buffer_add(&copy, contents);
    memset(buffer_reserve(&copy, size) - copy.size + offset, 0, size);
    assert_true(file_replace(path, buffer_span(&copy), nullptr));
}

static void zeroed_page_loses_only_its_own_events(void **)
{
    AUTO_BUFFER file = {};
    outbox_db_close(create_full_store());
    assert_true(file_read("outbox.db", SIZE_MAX, &file, nullptr));
    uint64_t total_lost_count = 0;
    for (size_t offset = 0; offset < file.size; offset += PAGE_SIZE) {
        write_with_zeros("outbox.db", buffer_span(&file), offset, PAGE_SIZE);
        uint64_t lost_count = verify_events(EVENTS_PER_BATCH + 1);
        assert_in_range(lost_count, 0, MAX_EVENTS_PER_PAGE);
        total_lost_count += lost_count;
    }
    assert_true(total_lost_count >= EVENT_COUNT - EVENTS_PER_BATCH);
}

static void damaged_log_does_not_hide_later_transactions(void **)
{
    AUTO_BUFFER file = {}, log = {};
    struct outbox_db *store = create_full_store();
    assert_true(file_read("outbox.db", SIZE_MAX, &file, nullptr) &&
                file_read("outbox.db-wal", SIZE_MAX, &log, nullptr));
    outbox_db_close(store);
    for (size_t offset = 0; offset < log.size * 2 / 3; offset += 5 * (size_t)PAGE_SIZE) {
        assert_true(file_replace("outbox.db", buffer_span(&file), nullptr));
        write_with_zeros("outbox.db-wal", buffer_span(&log), offset, 64);
        assert_in_range(verify_events(EVENTS_PER_BATCH + 1), 0, MAX_EVENTS_PER_PAGE);
    }
}

static void deleted_file_fails_writes_until_it_is_rebuilt_whole(void **)
{
    struct outbox_db *store = create_full_store();
    clear_directory();
    assert_false(outbox_db_write(store, &(struct outbox_db_change){}, nullptr));
    struct damage damage = {};
    assert_true(outbox_db_rebuild(store, &(struct outbox_batches){}, &damage, nullptr));
    assert_non_null(strstr(damage.description.text, "was deleted or replaced"));
    assert_null(outbox_db_open(".", &damage, nullptr));
    outbox_db_close(store);
    assert_int_equal(verify_events(EVENTS_PER_BATCH + 1), 0);
}

static void create_version1_file(void)
{
    static const char *const migrations[] = {
        "CREATE TABLE batches (number INTEGER PRIMARY KEY, count INTEGER NOT NULL, records BLOB NOT NULL);"
        "CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB NOT NULL);"
        "INSERT INTO notes VALUES ('bookmark', 'after 6'), ('broker', 'main')"};
    struct database *database =
        database_open("outbox.db", &(struct database_schema){"outbox", migrations, 1, false, 64}, nullptr);
    for (int64_t number = 1; number <= BATCH_COUNT; number++) {
        struct outbox_batch *batch = make_batch(number);
        sqlite3_stmt *insert = database_get_statement(database, "INSERT INTO batches VALUES (?, ?, ?)");
        sqlite3_bind_int64(insert, 1, number);
        sqlite3_bind_int64(insert, 2, EVENTS_PER_BATCH);
        database_bind_bytes(insert, 3, buffer_span(&batch->records));
        assert_true(database_run(database, insert, nullptr));
        outbox_batch_destroy(batch);
    }
    database_close(database);
}

static void version1_file_is_converted_whole(void **)
{
    create_version1_file();
    struct outbox_db *store = outbox_db_open(".", &(struct damage){}, nullptr);
    assert_true(span_equals(outbox_db_get_broker(store), SPAN("main")));
    assert_int_equal(outbox_db_get_contents(store).sequence_limit, EVENT_COUNT);
    outbox_db_close(store);
    assert_int_equal(verify_events(1), 0);
}

static void damaged_version1_file_loses_only_the_damaged_batch(void **)
{
    AUTO_BUFFER file = {};
    create_version1_file();
    assert_true(file_read("outbox.db", SIZE_MAX, &file, nullptr));
    /* The fifth event of batch 3 is on an overflow page that is not the last of its chain. */
    char body[BODY_SIZE];
    const char *found = memmem(file.data, file.size, make_body(body, 2 * EVENTS_PER_BATCH + 5).data, BODY_SIZE / 2);
    write_with_zeros("outbox.db", buffer_span(&file), (size_t)(found - file.data) / PAGE_SIZE * PAGE_SIZE, PAGE_SIZE);
    assert_in_range(verify_events(1), 1, EVENTS_PER_BATCH);
}

int main(void)
{
    char directory[] = "/tmp/webr-salvage-XXXXXX";
    if (!mkdtemp(directory) || chdir(directory) != 0)
        return 1;
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(zeroed_page_loses_only_its_own_events),
        cmocka_unit_test(damaged_log_does_not_hide_later_transactions),
        cmocka_unit_test(deleted_file_fails_writes_until_it_is_rebuilt_whole),
        cmocka_unit_test(version1_file_is_converted_whole),
        cmocka_unit_test(damaged_version1_file_loses_only_the_damaged_batch),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr) || rmdir(directory) != 0;
}
