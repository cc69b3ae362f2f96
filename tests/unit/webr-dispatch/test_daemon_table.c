#include "tests/unit/unit.h"

#include "common/lib/base/clock.h"
#include "webr-dispatch/status/daemon_table.h"

static void add_heartbeat(struct daemon_table *table, const char *name, const char *host, int64_t steady_ms)
{
    AUTO_BUFFER bytes = {};
    report_encode(&bytes, &(struct daemon_report){span_of(name), span_of(host), .directory = span_of(name)});
    daemon_table_add_heartbeat(table, buffer_span(&bytes), strcmp(name, "dispatch") == 0, steady_ms);
}

static void add_own_heartbeats(struct daemon_table *table, int64_t first_ms, int64_t last_ms)
{
    for (int64_t steady_ms = first_ms; steady_ms <= last_ms; steady_ms += HEARTBEAT_INTERVAL_MS)
        add_heartbeat(table, "dispatch", "own", steady_ms);
}

/* -1 if no daemon is on that host. */
static int get_state(const struct daemon_table *table, const char *host, int64_t steady_ms)
{
    struct map_cursor cursor = {};
    for (const struct daemon_entry *entry; (entry = map_next(&table->entries, &cursor));)
        if (span_equals(entry->report.host, span_of(host)))
            return (int)daemon_entry_get_state(entry, steady_ms);
    return -1;
}

TEST(heartbeat_from_the_journal_backlog_proves_nothing)
{
    struct daemon_table table = {};
    add_heartbeat(&table, "worker", "a", 0);
    add_own_heartbeats(&table, 0, 0);
    assert_int_equal(get_state(&table, "a", 0), DAEMON_UNKNOWN);
    add_heartbeat(&table, "worker", "a", 1);
    assert_int_equal(get_state(&table, "a", 1), DAEMON_RUNNING);
    daemon_table_free(&table);
}

TEST(journal_outage_is_not_silence)
{
    struct daemon_table table = {};
    add_own_heartbeats(&table, 0, 0);
    add_heartbeat(&table, "worker", "a", 0);
    add_own_heartbeats(&table, 60000, 68000);
    assert_int_equal(get_state(&table, "a", 68000), DAEMON_UNKNOWN);
    add_own_heartbeats(&table, 72000, 72000);
    assert_int_equal(get_state(&table, "a", 72000), DAEMON_SILENT);
    daemon_table_free(&table);
}

TEST(new_host_replaces_one_silent_daemon_and_the_other_expires)
{
    struct daemon_table table = {};
    add_own_heartbeats(&table, 0, 0);
    add_heartbeat(&table, "worker", "a", 0);
    add_heartbeat(&table, "worker", "b", 0);
    add_heartbeat(&table, "worker", "a", 0);
    add_own_heartbeats(&table, 4000, 12000);
    assert_int_equal(table.entries.count, 3);

    add_heartbeat(&table, "gerouter", "c", 12000);
    add_heartbeat(&table, "worker", "d", 12000);
    add_own_heartbeats(&table, 16000, 20000);
    assert_true((get_state(&table, "a", 20000) == -1) != (get_state(&table, "b", 20000) == -1));

    add_own_heartbeats(&table, DAY_MS + 12000, DAY_MS + 24000);
    assert_int_equal(table.entries.count, 1);
    daemon_table_free(&table);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(heartbeat_from_the_journal_backlog_proves_nothing),
        cmocka_unit_test(journal_outage_is_not_silence),
        cmocka_unit_test(new_host_replaces_one_silent_daemon_and_the_other_expires),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
