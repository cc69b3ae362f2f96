#include "webr-dispatch/status/daemon_table.h"

#include <sys/param.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"

constexpr int64_t RETENTION_MS = DAY_MS;

static void destroy_entry(void *value)
{
    struct daemon_entry *entry = value;
    if (entry)
        buffer_free(&entry->bytes);
    free(entry);
}

void daemon_table_free(struct daemon_table *table)
{
    map_free(&table->entries, destroy_entry);
}

void daemon_table_remove(struct daemon_table *table, struct span id)
{
    destroy_entry(map_remove(&table->entries, id));
}

/* NULL if the report cannot be decoded. */
static struct daemon_entry *store_report(struct daemon_table *table, struct span bytes, int64_t steady_ms)
{
    struct daemon_report report;
    if (!report_decode(bytes, &report))
        return nullptr;
    struct sha256 digest = crypto_sha256_fields((struct span[]){report.host, report.directory}, 2);
    char id[DAEMON_ID_SIZE + 1] = {};
    crypto_write_hex(id, span_head(sha256_span(&digest), DAEMON_ID_SIZE / 2));
    struct daemon_entry *entry = map_get(&table->entries, span_of(id));
    table->serial++;
    if (!entry) {
        entry = memory_new(sizeof *entry);
        memcpy(entry->id, id, sizeof id);
        entry->first_serial = table->serial;
        map_put(&table->entries, span_of(id), entry);
    }
    buffer_set(&entry->bytes, bytes);
    report_decode(buffer_span(&entry->bytes), &entry->report);
    entry->last_serial = table->serial;
    entry->received_ms = steady_ms;
    entry->is_silent = false;
    return entry;
}

void daemon_table_set_own_report(struct daemon_table *table, struct span report, int64_t steady_ms)
{
    struct daemon_entry *entry = store_report(table, report, steady_ms);
    if (entry)
        entry->is_current = true;
}

/* A recreated container has a new host name. Each new daemon replaces at most one previous entry. */
static bool claim_replacement(struct daemon_table *table, const struct daemon_entry *previous)
{
    MAP_FOREACH (struct daemon_entry, entry, &table->entries) {
        if (!entry->is_replacement && entry->first_serial > previous->last_serial &&
            span_equals(entry->report.name, previous->report.name)) {
            entry->is_replacement = true;
            return true;
        }
    }
    return false;
}

static void expire_entries(struct daemon_table *table, int64_t steady_ms)
{
    MAP_FOREACH (struct daemon_entry, entry, &table->entries) {
        entry->is_silent |= steady_ms - MAX(entry->received_ms, table->current_since_ms) >= HEARTBEAT_TIMEOUT_MS;
        bool has_ended = entry->is_silent || entry->report.is_stopped;
        if (has_ended && (steady_ms - entry->received_ms >= RETENTION_MS || claim_replacement(table, entry)))
            daemon_table_remove(table, span_of(entry->id));
    }
}

void daemon_table_add_heartbeat(struct daemon_table *table, struct span report, bool is_own, int64_t steady_ms)
{
    bool is_at_end = table->has_own_heartbeat && steady_ms - table->own_received_ms < HEARTBEAT_TIMEOUT_MS;
    struct daemon_entry *entry = store_report(table, report, steady_ms);
    if (entry)
        entry->is_current = is_at_end || is_own;
    if (!is_own)
        return;
    if (!is_at_end)
        table->current_since_ms = steady_ms;
    table->has_own_heartbeat = true;
    table->own_received_ms = steady_ms;
    expire_entries(table, steady_ms);
}

enum daemon_state daemon_entry_get_state(const struct daemon_entry *entry, int64_t steady_ms)
{
    if (entry->report.is_stopped)
        return DAEMON_STOPPED;
    if (entry->is_silent)
        return DAEMON_SILENT;
    return entry->is_current && steady_ms - entry->received_ms < HEARTBEAT_TIMEOUT_MS ? DAEMON_RUNNING : DAEMON_UNKNOWN;
}

bool daemon_table_has_mismatch(const struct daemon_table *table, int64_t steady_ms)
{
    struct span digest = SPAN_ABSENT;
    MAP_FOREACH (const struct daemon_entry, entry, &table->entries) {
        if (daemon_entry_get_state(entry, steady_ms) != DAEMON_RUNNING || entry->report.config_digest.size == 0)
            continue;
        if (digest.data && !span_equals(digest, entry->report.config_digest))
            return true;
        digest = entry->report.config_digest;
    }
    return false;
}

/* Higher is better. A daemon that may still have the stream outranks one that is known not to have it. */
static int rank_source(enum daemon_state state, bool is_streaming)
{
    static const int ranks[] = {[DAEMON_STOPPED] = 1, [DAEMON_SILENT] = 2, [DAEMON_RUNNING] = 3, [DAEMON_UNKNOWN] = 4};
    return state == DAEMON_RUNNING && is_streaming ? 5 : ranks[state];
}

struct gerrit_source daemon_table_find_gerrit(const struct daemon_table *table, struct span name, int64_t steady_ms)
{
    struct gerrit_source best = {};
    int best_rank = 0;
    MAP_FOREACH (const struct daemon_entry, entry, &table->entries) {
        enum daemon_state state = daemon_entry_get_state(entry, steady_ms);
        struct gerrit_state gerrit;
        for (struct wire_reader gerrits = {entry->report.gerrits, false}; report_read_gerrit(&gerrits, &gerrit);) {
            int rank = rank_source(state, gerrit.is_streaming);
            if (!span_equals(gerrit.name, name) || rank <= best_rank)
                continue;
            best_rank = rank;
            gerrit.is_streaming &= state == DAEMON_RUNNING;
            best = (struct gerrit_source){entry, state == DAEMON_RUNNING || state == DAEMON_STOPPED, gerrit};
        }
    }
    return best;
}

void daemon_table_save(struct buffer *out, const struct daemon_table *table, int64_t steady_ms)
{
    wire_add_number(out, table->serial);
    wire_add_number(out, table->entries.count);
    MAP_FOREACH (const struct daemon_entry, entry, &table->entries) {
        wire_add_bytes(out, buffer_span(&entry->bytes));
        wire_add_number(out, (uint64_t)(steady_ms - entry->received_ms));
        wire_add_number(out, entry->first_serial);
        wire_add_number(out, entry->last_serial);
        wire_add_number(out, entry->is_silent);
        wire_add_number(out, entry->is_replacement);
    }
}

void daemon_table_restore(struct wire_reader *reader, struct daemon_table *table, int64_t steady_ms)
{
    uint64_t serial = wire_read_number(reader);
    for (uint64_t count = wire_read_number(reader); count > 0 && !reader->has_failed; count--) {
        struct span report = wire_read_bytes(reader);
        struct daemon_entry skipped, *entry = store_report(table, report, steady_ms - wire_read_time(reader));
        entry = entry ? entry : &skipped;
        entry->first_serial = wire_read_number(reader);
        entry->last_serial = wire_read_number(reader);
        entry->is_silent = wire_read_number(reader) != 0;
        entry->is_replacement = wire_read_number(reader) != 0;
    }
    table->serial = serial;
}
