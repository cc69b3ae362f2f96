#include "tests/unit/unit.h"

#include <fcntl.h>
#include <sqlite3.h>
#include <unistd.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"
#include "webr-worker/ledger/ledger.h"
#include "webr-worker/ledger/worker_state_db.h"

enum { KEY_COUNT = 3000, PAGE_BYTES = 4096 };

static struct record make_keyed_record(const int *number)
{
    return (struct record){.route = SPAN("a"), .occurrence_id = MAP_KEY(*number), .is_keyed = true};
}

static void create_ledger(const char *directory)
{
    struct ledger *ledger = ledger_open(directory, nullptr);
    for (int number = 0; number < KEY_COUNT; number++) {
        struct record record = make_keyed_record(&number);
        ledger_add(ledger, &record, clock_get_wall_ms());
    }
    ledger_close(ledger);
}

static int count_keys(struct ledger *ledger)
{
    int key_count = 0;
    for (int number = 0; number < KEY_COUNT; number++) {
        struct record record = make_keyed_record(&number);
        key_count += ledger_contains(ledger, &record);
    }
    return key_count;
}

static void zero_bytes(const char *directory, off_t offset, size_t size)
{
    static const char zeros[PAGE_BYTES];
    AUTO_FREE char *path = memory_format("%s/ledger.db", directory);
    int file = open(path, O_WRONLY);
    assert_int_equal(pwrite(file, zeros, size, offset), size);
    close(file);
}

static void execute_sql(const char *directory, const char *name, const char *sql)
{
    AUTO_FREE char *path = memory_format("%s/%s", directory, name);
    sqlite3 *database;
    assert_int_equal(sqlite3_open(path, &database), SQLITE_OK);
    assert_int_equal(sqlite3_exec(database, sql, nullptr, nullptr, nullptr), SQLITE_OK);
    sqlite3_close(database);
}

static void test_zeroed_page_loses_only_its_rows_and_rebuild_outlasts_restart(void **state)
{
    create_ledger(*state);
    zero_bytes(*state, (off_t)20 * PAGE_BYTES, PAGE_BYTES);
    struct ledger *ledger = ledger_open(*state, nullptr);
    assert_true(ledger_is_rebuilding(ledger));
    assert_in_range(count_keys(ledger), KEY_COUNT - 120, KEY_COUNT - 1);
    ledger_close(ledger);
    ledger = ledger_open(*state, nullptr);
    assert_true(ledger_is_rebuilding(ledger));
    ledger_finish_rebuild(ledger);
    ledger_close(ledger);
    ledger = ledger_open(*state, nullptr);
    assert_false(ledger_is_rebuilding(ledger));
    ledger_close(ledger);
}

static void test_lookup_detects_zeroed_key_beyond_rows_verified_at_opening(void **state)
{
    create_ledger(*state);
    execute_sql(*state, "ledger.db",
                "WITH RECURSIVE n(i) AS (VALUES (1) UNION ALL SELECT i + 1 FROM n WHERE i < 100000)"
                " INSERT INTO settled SELECT CAST(x'0000' || printf('%018d', i) AS BLOB), 0, 0, 0, x'', -1 FROM n");
    int number = 7;
    struct record record = make_keyed_record(&number);
    AUTO_BUFFER contents = {};
    AUTO_FREE char *path = memory_format("%s/ledger.db", (char *)*state);
    assert_true(file_read(path, SIZE_MAX, &contents, nullptr));
    struct sha256 digest = crypto_sha256(record.occurrence_id);
    for (size_t offset = 0; offset + 12 <= contents.size; offset++)
        if (memcmp(contents.data + offset, digest.bytes, 12) == 0)
            zero_bytes(*state, (off_t)offset, 4);
    struct ledger *ledger = ledger_open(*state, nullptr);
    assert_false(ledger_is_rebuilding(ledger));
    assert_false(ledger_contains(ledger, &record));
    assert_true(ledger_is_rebuilding(ledger));
    assert_true(ledger_has_capacity(ledger));
    assert_in_range(count_keys(ledger), KEY_COUNT - 10, KEY_COUNT - 1);
    ledger_close(ledger);
}

static void test_version_1_files_open_whole(void **state)
{
    create_ledger(*state);
    execute_sql(*state, "ledger.db", "ALTER TABLE settled DROP checksum; DROP TABLE state; PRAGMA user_version = 1");
    char *path = memory_format("%s/ledger.recent", (char *)*state);
    assert_true(file_replace(path, MAP_KEY((uint32_t){1}), nullptr));
    free(path);
    execute_sql(*state, "notes.db",
                "CREATE TABLE notes (kind, name, value, written_s, PRIMARY KEY (kind, name)) WITHOUT ROWID;"
                "INSERT INTO notes VALUES (0, x'61', x'07', unixepoch()); PRAGMA user_version = 1");
    struct ledger *ledger = ledger_open(*state, nullptr);
    struct worker_state_db *state_db = worker_state_open(*state, nullptr);
    assert_int_equal(count_keys(ledger), KEY_COUNT);
    assert_false(ledger_is_rebuilding(ledger));
    assert_int_equal(worker_state_get_number(state_db, STATE_ATTEMPTS, SPAN("a")), 7);
    worker_state_close(state_db);
    ledger_close(ledger);
}

static int64_t get_horizon_after_step(void *ledger, int64_t)
{
    return ledger_get_expiry_time(ledger, clock_get_wall_ms() + 365 * DAY_MS);
}

static void test_forward_clock_step_prunes_nothing(void **state)
{
    create_ledger(*state);
    struct ledger *ledger = ledger_open(*state, nullptr);
    while (ledger_prune(ledger, get_horizon_after_step, ledger))
        continue;
    assert_int_equal(count_keys(ledger), KEY_COUNT);
    ledger_close(ledger);
}

static int64_t get_corrected_horizon(void *, int64_t)
{
    return clock_get_wall_ms() + 10 * DAY_MS;
}

static void test_restarts_during_backward_clock_step_expire_no_key_early(void **state)
{
    ledger_close(ledger_open(*state, nullptr));
    /* The saved time is 10 days ahead of the wall clock, as after a step back. */
    execute_sql(*state, "ledger.db", "UPDATE state SET expiry_time_ms = expiry_time_ms + 10 * 86400000");
    ledger_close(ledger_open(*state, nullptr));
    create_ledger(*state);
    struct ledger *ledger = ledger_open(*state, nullptr);
    while (ledger_prune(ledger, get_corrected_horizon, nullptr))
        continue;
    assert_int_equal(count_keys(ledger), KEY_COUNT);
    ledger_close(ledger);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        unit_test_in_directory(test_zeroed_page_loses_only_its_rows_and_rebuild_outlasts_restart),
        unit_test_in_directory(test_lookup_detects_zeroed_key_beyond_rows_verified_at_opening),
        unit_test_in_directory(test_version_1_files_open_whole),
        unit_test_in_directory(test_forward_clock_step_prunes_nothing),
        unit_test_in_directory(test_restarts_during_backward_clock_step_expire_no_key_early),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
