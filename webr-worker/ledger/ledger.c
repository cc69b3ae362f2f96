#include "webr-worker/ledger/ledger.h"

#include <endian.h>
#include <unistd.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/expiry_clock.h"
#include "common/lib/base/map.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "webr-worker/ledger/ledger_table.h"

/* Long, because a stopped gerouter resends its last batch whenever it restarts. */
constexpr int64_t RANGE_RETENTION_MS = 90 * DAY_MS;

enum { CHECKPOINT_THRESHOLD = 2048, MAX_WAL_COUNT = LEDGER_WAL_CAPACITY / 2, CHECKPOINT_RETRY_MS = 1000 };

struct cached_ledger_row {
    struct ledger_row stored;
    bool is_changed;
};

struct ledger {
    struct ledger_table *table;
    struct ledger_wal *wal;
    struct map rows; /* cache: ids until the next checkpoint, ranges until one finds them unchanged */
    struct expiry_clock clock;
    int64_t checkpoint_failed_ms; /* steady time */
    bool is_incomplete, is_rebuilding, needs_repair;
    struct error checkpoint_error; /* valid while `checkpoint_failed_ms` is not 0 */
    char *unreported_damage;
    void (*damage_handler)(void *context, const char *cause);
    void *damage_context;
};

static void free_row(void *value)
{
    struct cached_ledger_row *row = value;
    ranges_free(&row->stored.ranges);
    free(row);
}

static struct ledger_entry make_entry(const struct record *delivery)
{
    struct ledger_entry entry = {.accepted_ms = delivery->accepted_ms};
    bool is_range = !delivery->is_keyed && delivery->generation == 0;
    uint64_t source = htole64(delivery->position.source), replay_generation = htole64(delivery->generation);
    entry.kind = is_range ? ENTRY_RANGE : ENTRY_ID;
    if (is_range) {
        memcpy(entry.key.event, &source, sizeof source);
        entry.range = (struct range){delivery->previous_sequence, delivery->position.sequence};
    } else {
        memcpy(entry.key.event, crypto_sha256(delivery->occurrence_id).bytes, sizeof entry.key.event);
    }
    if (delivery->is_key_unique && delivery->generation == 0) {
        /* As a range of length 1, the key lasts RANGE_RETENTION_MS: longer than Gerrit's events-log keeps rows. */
        entry.kind = ENTRY_RANGE;
        entry.range = (struct range){0, 1};
    }
    struct sha256 route = crypto_sha256_fields((struct span[]){delivery->route, MAP_KEY(replay_generation)}, 2);
    memcpy(entry.key.route, route.bytes, sizeof entry.key.route);
    return entry;
}

int64_t ledger_get_destination_id(struct span name)
{
    uint64_t number;
    memcpy(&number, crypto_sha256(name).bytes, sizeof number);
    return (int64_t)(le64toh(number) >> 1);
}

static void report_damage(struct ledger *ledger, const char *cause)
{
    ledger->is_incomplete = ledger->is_rebuilding = true;
    if (ledger->damage_handler)
        ledger->damage_handler(ledger->damage_context, cause);
    else if (!ledger->unreported_damage)
        ledger->unreported_damage = memory_copy_text(cause);
}

static void check_table(struct ledger *ledger)
{
    const char *cause = ledger_table_get_damage(ledger->table);
    if (!cause || ledger->needs_repair)
        return;
    ledger->needs_repair = true;
    report_damage(ledger, cause);
}

static bool read_row(struct ledger *ledger, const struct ledger_key *key, struct ledger_row *row)
{
    bool is_found = ledger_table_read(ledger->table, key, row);
    check_table(ledger);
    return is_found;
}

static struct cached_ledger_row *get_cached_row(struct ledger *ledger, const struct ledger_entry *entry)
{
    struct cached_ledger_row *row = map_get(&ledger->rows, MAP_KEY(entry->key));
    if (!row) {
        row = memory_new(sizeof *row);
        map_put(&ledger->rows, MAP_KEY(entry->key), row);
        row->stored.latest = *entry;
        if (entry->kind == ENTRY_RANGE)
            read_row(ledger, &entry->key, &row->stored);
    }
    return row;
}

static void apply_entry(struct ledger *ledger, const struct ledger_entry *entry)
{
    struct cached_ledger_row *row = get_cached_row(ledger, entry);
    row->stored.latest = *entry;
    row->is_changed = true;
    ranges_add(&row->stored.ranges, entry->range);
}

/* Merges cached ranges with the salvaged ones: the cache may lack unreadable ranges, or be the only remaining copy. */
static bool repair_table(struct ledger *ledger, struct error *error)
{
    if (!ledger_table_repair(ledger->table, error))
        return false;
    ledger->needs_repair = false;
    MAP_FOREACH (struct cached_ledger_row, row, &ledger->rows) {
        struct ledger_entry latest = row->stored.latest;
        if (latest.kind != ENTRY_RANGE)
            continue;
        read_row(ledger, &latest.key, &row->stored);
        if (row->is_changed)
            row->stored.latest = latest;
        row->is_changed = row->stored.ranges.count > 0;
    }
    return true;
}

static bool write_changed_rows(struct ledger *ledger, struct error *error)
{
    if (!ledger_table_begin(ledger->table, error))
        return false;
    bool is_written = true;
    struct map_cursor cursor = {};
    for (const struct cached_ledger_row *row; is_written && (row = map_next(&ledger->rows, &cursor));)
        is_written = !row->is_changed || ledger_table_write(ledger->table, &row->stored, error);
    ledger_get_expiry_time(ledger, clock_get_wall_ms()); /* adopts a confirmed clock step */
    struct ledger_state state = {expiry_clock_get_trusted_time(&ledger->clock, clock_get_steady_ms()),
                                 ledger->is_incomplete};
    return ledger_table_end(ledger->table, is_written, state, error);
}

/* Moves the write-ahead log's entries into the database. */
static bool run_checkpoint(struct ledger *ledger, struct error *error)
{
    bool is_written = write_changed_rows(ledger, error);
    check_table(ledger);
    if (!is_written && !(ledger->needs_repair && repair_table(ledger, error) && write_changed_rows(ledger, error)))
        return false;
    ledger_wal_clear(ledger->wal);
    MAP_FOREACH (struct cached_ledger_row, row, &ledger->rows) {
        if (row->is_changed && row->stored.latest.kind == ENTRY_RANGE)
            row->is_changed = false;
        else
            free_row(map_remove(&ledger->rows, MAP_KEY_OF(row)));
    }
    return true;
}

static void checkpoint_if_due(struct ledger *ledger)
{
    struct error error;
    if (ledger_wal_get_count(ledger->wal) < CHECKPOINT_THRESHOLD && !ledger->needs_repair)
        return;
    int64_t now_ms = clock_get_steady_ms();
    if (now_ms - ledger->checkpoint_failed_ms < CHECKPOINT_RETRY_MS)
        return;
    bool is_written = run_checkpoint(ledger, &error);
    if (!is_written && ledger->checkpoint_failed_ms == 0)
        log_error("cannot write the ledger (%s); deliveries will wait until disk space is free", error.text);
    else if (is_written && ledger->checkpoint_failed_ms != 0)
        log_info("the ledger can be written again");
    ledger->checkpoint_failed_ms = is_written ? 0 : now_ms;
    if (!is_written)
        ledger->checkpoint_error = error;
}

static bool has_file(const char *directory, const char *name)
{
    AUTO_FREE char *path = memory_format("%s/%s", directory, name);
    return access(path, F_OK) == 0;
}

/* Each of the two files shows whether the other had been written. Returns the cause of a loss, or NULL. */
static const char *detect_data_loss(const struct ledger *ledger, struct ledger_state state, bool is_database_deleted)
{
    enum ledger_wal_origin origin = ledger_wal_get_origin(ledger->wal);
    if (origin == LEDGER_WAL_DAMAGED)
        return "ledger.recent does not match its checksums";
    if (origin == LEDGER_WAL_NEW && state.expiry_time_ms != 0)
        return "ledger.recent was deleted or erased";
    if (is_database_deleted || (origin == LEDGER_WAL_CURRENT && state.expiry_time_ms == 0))
        return "ledger.db was deleted or erased";
    return state.is_incomplete ? "an earlier rebuild of the damaged ledger was interrupted" : nullptr;
}

struct ledger *ledger_open(const char *directory, struct error *error)
{
    struct ledger *ledger = memory_new(sizeof *ledger);
    bool is_database_deleted = !has_file(directory, "ledger.db") && has_file(directory, "notes.db");
    AUTO_FREE char *database_path = memory_format("%s/ledger.db", directory),
                   *wal_path = memory_format("%s/ledger.recent", directory);
    struct ledger_state state = {};
    ledger->table = ledger_table_open(database_path, &state, error);
    ledger->wal = ledger->table ? ledger_wal_open(wal_path, error) : nullptr;
    if (!ledger->wal) {
        ledger_close(ledger);
        return nullptr;
    }
    expiry_clock_init(&ledger->clock, state.expiry_time_ms, clock_get_wall_ms(), clock_get_steady_ms());
    check_table(ledger);
    const char *loss = detect_data_loss(ledger, state, is_database_deleted);
    if (loss)
        report_damage(ledger, loss);
    struct ledger_entry entry;
    for (size_t i = 0; i < ledger_wal_get_count(ledger->wal); i++)
        if (ledger_wal_read_entry(ledger->wal, i, &entry))
            apply_entry(ledger, &entry);
    /* A full disk must not prevent start-up: the next checkpoint retries and logs the cause. */
    run_checkpoint(ledger, &(struct error){});
    return ledger;
}

void ledger_close(struct ledger *ledger)
{
    if (!ledger)
        return;
    if (ledger->wal)
        run_checkpoint(ledger, &(struct error){});
    ledger_wal_close(ledger->wal);
    ledger_table_close(ledger->table);
    map_free(&ledger->rows, free_row);
    free(ledger->unreported_damage);
    free(ledger);
}

void ledger_set_damage_handler(struct ledger *ledger, void (*handler)(void *context, const char *cause), void *context)
{
    ledger->damage_handler = handler;
    ledger->damage_context = context;
    if (handler && ledger->unreported_damage)
        handler(context, ledger->unreported_damage);
    free(ledger->unreported_damage);
    ledger->unreported_damage = nullptr;
}

bool ledger_is_rebuilding(const struct ledger *ledger)
{
    return ledger->is_rebuilding;
}

void ledger_finish_rebuild(struct ledger *ledger)
{
    ledger->is_incomplete = ledger->is_rebuilding = false;
    run_checkpoint(ledger, &(struct error){});
}

void ledger_unblock_deliveries(struct ledger *ledger)
{
    ledger->is_rebuilding = false;
}

int64_t ledger_get_expiry_time(struct ledger *ledger, int64_t wall_ms)
{
    return expiry_clock_get_now(&ledger->clock, wall_ms, clock_get_steady_ms());
}

bool ledger_contains(struct ledger *ledger, const struct record *delivery)
{
    struct ledger_entry entry = make_entry(delivery);
    if (entry.kind == ENTRY_RANGE && !delivery->is_keyed)
        return ranges_contain(&get_cached_row(ledger, &entry)->stored.ranges, delivery->position.sequence);
    struct ledger_row stored = {};
    const struct cached_ledger_row *cached = map_get(&ledger->rows, MAP_KEY(entry.key));
    const struct ledger_row *row = cached ? &cached->stored : nullptr;
    if (!row && read_row(ledger, &entry.key, &stored))
        row = &stored;
    ranges_free(&stored.ranges);
    return row &&
           (delivery->is_key_unique || llabs(row->latest.accepted_ms - delivery->accepted_ms) <= KEY_LIFETIME_MS);
}

void ledger_stage(struct ledger *ledger, const struct record *delivery, int64_t now_ms)
{
    struct ledger_entry entry = make_entry(delivery);
    entry.destination = ledger_get_destination_id(delivery->destination);
    entry.settled_ms = expiry_clock_get_timestamp(&ledger->clock, now_ms, clock_get_steady_ms());
    ledger_wal_stage(ledger->wal, &entry);
    apply_entry(ledger, &entry);
}

void ledger_add(struct ledger *ledger, const struct record *delivery, int64_t now_ms)
{
    ledger_stage(ledger, delivery, now_ms);
    ledger_wal_commit(ledger->wal);
    checkpoint_if_due(ledger);
}

/* Uses `epoch` as the record's source and `destination` as its route. */
static struct record make_numbers_record(struct span destination, uint64_t epoch, struct range numbers)
{
    return (struct record){.destination = destination,
                           .route = destination,
                           .position = {epoch, numbers.through},
                           .previous_sequence = numbers.after};
}

void ledger_add_numbers(struct ledger *ledger, struct span destination, uint64_t epoch, struct range numbers)
{
    struct record record = make_numbers_record(destination, epoch, numbers);
    ledger_add(ledger, &record, clock_get_wall_ms());
}

const struct ranges *ledger_get_numbers(struct ledger *ledger, struct span destination, uint64_t epoch)
{
    struct record record = make_numbers_record(destination, epoch, (struct range){});
    struct ledger_entry entry = make_entry(&record);
    return &get_cached_row(ledger, &entry)->stored.ranges;
}

bool ledger_has_capacity(struct ledger *ledger)
{
    checkpoint_if_due(ledger);
    return ledger_wal_get_count(ledger->wal) < MAX_WAL_COUNT && !ledger->needs_repair;
}

const char *ledger_get_failure(struct ledger *ledger)
{
    checkpoint_if_due(ledger);
    bool is_due = ledger_wal_get_count(ledger->wal) >= CHECKPOINT_THRESHOLD || ledger->needs_repair;
    return is_due && ledger->checkpoint_failed_ms != 0 ? ledger->checkpoint_error.text : nullptr;
}

struct ledger_prune_context {
    ledger_horizon_callback *horizon;
    void *context;
};

static bool is_expired(void *context, const struct ledger_entry *entry)
{
    const struct ledger_prune_context *prune = context;
    int64_t retention_ms = entry->kind == ENTRY_RANGE ? RANGE_RETENTION_MS : KEY_LIFETIME_MS;
    return entry->settled_ms < prune->horizon(prune->context, entry->destination) - retention_ms;
}

bool ledger_prune(struct ledger *ledger, ledger_horizon_callback *horizon, void *context)
{
    bool has_more = run_checkpoint(ledger, &(struct error){}) &&
                    ledger_table_prune(ledger->table, is_expired, &(struct ledger_prune_context){horizon, context});
    check_table(ledger);
    return has_more;
}
