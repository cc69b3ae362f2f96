#include "tests/unit/unit.h"

#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"
#include "webr-dispatch/history/history_db.h"

enum { EVENT_COUNT = 2000, CHUNK_EVENTS = 20, PAGE_BYTES = 4096, START_MS = 1000000 };

/* Unique ids fill a volume's skip index, so the events span two volumes. One chunk in ten has overflow pages. */
static void append_events(struct history_db *db, bool must_succeed)
{
    struct chunk chunk = {};
    uint64_t seed = 1;
    char body[400];
    for (int i = 0; i < CHUNK_EVENTS; i++) {
        uint64_t number = (uint64_t)history_db_get_end(db, SERIES_EVENTS) + chunk.count;
        for (size_t j = 0; j < sizeof body; j++)
            body[j] = (char)('a' + get_random_below(&seed, 26));
        struct occurrence_id id = occurrence_id_from_position((struct event_position){7, number});
        struct event event = {.id = occurrence_id_span(&id), .position = {7, number}, .accepted_ms = START_MS};
        event.body = (struct span){body, number / CHUNK_EVENTS % 10 == 0 ? sizeof body : 1};
        chunk_add_event(&chunk, &event, nullptr, 0);
    }
    assert_true(history_db_append(db, SERIES_EVENTS, &chunk, START_MS, nullptr) ||
                (!must_succeed && history_db_repair(db)));
    buffer_free(&chunk.bytes);
}

static bool count_event(void *context, int64_t number, struct span item)
{
    struct stored_event stored;
    assert_true(chunk_read_event(item, &stored));
    assert_int_equal(stored.event.position.sequence, number);
    ++*(int64_t *)context;
    return true;
}

/* Returns -1 if the scan failed. */
static int64_t count_events(struct history_db *db, bool is_backward)
{
    int64_t count = 0;
    assert_true(history_db_scan(db, &(struct history_scan){SERIES_EVENTS, is_backward, is_backward ? INT64_MAX : 1,
                                                           EXTENT_ALL, .visit = count_event, .context = &count}));
    return history_db_take_failure(db, nullptr) ? -1 : count;
}

static void check_damaged_file(const char *path, bool is_backward)
{
    struct history_db *db = history_db_open(path, nullptr);
    assert_non_null(db);
    append_events(db, false);
    if (count_events(db, is_backward) < 0)
        assert_true(history_db_repair(db));
    struct error report;
    int64_t missing_count = 0;
    if (history_db_take_damage_report(db, &report))
        missing_count = strtol(strpbrk(strstr(report.text, "rebuilt: "), "0123456789"), nullptr, 10);
    assert_in_range(missing_count, 0, 10 * CHUNK_EVENTS);
    assert_int_equal(count_events(db, is_backward), EVENT_COUNT + CHUNK_EVENTS - missing_count);
    assert_int_equal(history_db_get_end(db, SERIES_EVENTS), EVENT_COUNT + CHUNK_EVENTS + 1);
    history_db_close(db);
}

static void each_event_is_read_or_reported_missing_whichever_page_is_zeroed(void **state)
{
    AUTO_FREE char *path = memory_format("%s/history.db", (char *)*state);
    struct history_db *db = history_db_open(path, nullptr);
    while (history_db_get_end(db, SERIES_EVENTS) <= EVENT_COUNT)
        append_events(db, true);
    assert_true(history_db_commit(db, SPAN("mark"), nullptr));
    history_db_close(db);
    AUTO_BUFFER original = {}, damaged = {};
    assert_true(file_read(path, SIZE_MAX, &original, nullptr));
    for (size_t offset = 0; offset < original.size; offset += PAGE_BYTES) {
        /* The whole page, and then only its second half. */
        for (size_t kept_size = 0; kept_size < PAGE_BYTES; kept_size += PAGE_BYTES / 2) {
            buffer_clear(&damaged);
            buffer_add(&damaged, buffer_span(&original));
            memset(damaged.data + offset + kept_size, 0, PAGE_BYTES - kept_size);
            assert_true(file_replace(path, buffer_span(&damaged), nullptr));
            check_damaged_file(path, offset / PAGE_BYTES % 2);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        unit_test_in_directory(each_event_is_read_or_reported_missing_whichever_page_is_zeroed),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
