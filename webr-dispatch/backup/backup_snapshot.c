#include "webr-dispatch/backup/backup_snapshot.h"

#include <unistd.h>

#include "common/core/daemon/snapshot_directory.h"
#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"
#include "common/lib/sqlite/database_reader.h"
#include "webr-dispatch/accounting/lost_batch.h"

enum { DEAD_COPY_ATTEMPTS = 12, DEAD_COPY_RETRY_MS = 250 };

static bool copy_database(const struct backup_snapshot *snapshot, const char *name, const char *copy_path,
                          struct error *error)
{
    AUTO_FREE char *path = memory_format("%s/%s", snapshot->source_directory, name);
    unlink(copy_path);
    return database_copy(path, copy_path, error);
}

/* A new dead letter is announced before the index sync copies it, so retry until no announcement is pending. */
static bool copy_dead_letters(struct backup_snapshot *snapshot, const char *copy_path, struct error *error)
{
    enum { TOTAL, BODILESS, ANNOUNCED, IS_COMPLETE, COLUMN_COUNT };
    static const char sql[] = "SELECT (SELECT count(*) FROM letters),"
                              " (SELECT count(*) FROM letters WHERE copy = 'bodiless'),"
                              " (SELECT count(*) FROM announcements), is_complete FROM state";
    int64_t row[COLUMN_COUNT] = {};
    for (int attempt = 0; attempt < DEAD_COPY_ATTEMPTS && !snapshot->is_cancelled; attempt++) {
        if (!copy_database(snapshot, "dead.db", copy_path, error) ||
            !database_read_integers(copy_path, sql, row, COLUMN_COUNT, error))
            return false;
        snapshot->dead_letter_count = (uint64_t)row[TOTAL];
        if (row[BODILESS] > 0)
            return error_set(error,
                             "the bodies of %jd dead letters are only in the broker, beyond dead_letters.max_size; "
                             "replay or discard dead letters, or raise that limit and restart webr-dispatch",
                             (intmax_t)row[BODILESS]);
        if (row[IS_COMPLETE] && row[ANNOUNCED] == 0)
            return true;
        uv_sleep(DEAD_COPY_RETRY_MS);
    }
    return error_set(error, "dead.db has not yet copied every dead letter from the broker (%jd are new); try again",
                     (intmax_t)row[ANNOUNCED]);
}

/* A replayed event may have expired from the history while its dead letter still has a copy. */
static bool is_in_dead_letters(const struct backup_snapshot *snapshot, const struct delivery *delivery)
{
    if (delivery->replay_generation == 0)
        return false;
    struct occurrence_id id = delivery_get_webhook_id(delivery->event.id, delivery->route, delivery->replay_generation);
    AUTO_FREE char *path = memory_format("%s/dead.db", snapshot->output_directory);
    AUTO_FREE char *sql =
        memory_format("SELECT count(*) FROM letters WHERE heir = '%.*s'", SPAN_PRINT(occurrence_id_span(&id)));
    int64_t count = 0;
    return database_read_integers(path, sql, &count, 1, nullptr) && count > 0;
}

/* Performs the same steps as the recovery of lost deliveries after a restore. */
static uint64_t count_recoverable(const struct backup_snapshot *snapshot, struct history_db *db,
                                  struct lost_batch *batch)
{
    lost_batch_read_manifests(batch, db, 0);
    batch->position = 0;
    while (batch->deliveries.count > 0 && !batch->has_read_all_bodies) {
        lost_batch_read_bodies(batch, db, 0);
        arena_free(&batch->bodies);
        batch->body_size = 0;
    }
    uint64_t count = 0;
    const struct lost_delivery *lost;
    for (size_t i = 0; (lost = fifo_at(&batch->deliveries, i)); i++)
        count += lost->has_body || is_in_dead_letters(snapshot, &lost->delivery);
    return count;
}

static uint64_t count_unrecoverable(const struct backup_snapshot *snapshot, struct history_db *db,
                                    const struct epoch_account *account)
{
    uint64_t count = account->open_count;
    struct ranges remaining = {};
    ranges_add_all(&remaining, &account->open);
    while (remaining.count > 0 && !snapshot->is_cancelled) {
        uint64_t block_last = ((remaining.items[0].after + 1) / MANIFEST_BLOCK_SIZE + 1) * MANIFEST_BLOCK_SIZE - 1;
        struct lost_batch batch = {.epoch = account->epoch};
        ranges_add_all(&batch.numbers, &remaining);
        ranges_remove(&batch.numbers, (struct range){block_last, UINT64_MAX});
        ranges_remove(&remaining, (struct range){0, block_last});
        count -= count_recoverable(snapshot, db, &batch);
        lost_batch_free(&batch);
    }
    ranges_free(&remaining);
    return count;
}

static const char *get_unrecoverable_reason(const struct epoch_account *account)
{
    if (account->epoch == 0)
        return "were queued by an earlier release, without delivery numbers";
    return account->is_own ? "are not in the history, which was disabled or is limited by history.max_age and max_size"
                           : "were routed by another dispatcher, whose history has them";
}

static bool verify_backlogs(struct backup_snapshot *snapshot, struct history_db *db, struct status_table *status_table,
                            struct error *error)
{
    AUTO_BUFFER problems = {};
    MAP_FOREACH (struct destination_status, status, &status_table->destinations) {
        MAP_FOREACH (const struct epoch_account, account, &status->accounts) {
            uint64_t count = account->epoch ? count_unrecoverable(snapshot, db, account) : account->open_count;
            snapshot->delivery_count += account->open_count;
            if (count > 0)
                buffer_format(&problems, "%ju undelivered events for %.*s %s; ", (uintmax_t)count,
                              SPAN_PRINT(MAP_KEY_OF(status)), get_unrecoverable_reason(account));
        }
    }
    return !history_db_take_failure(db, error) &&
           (problems.size == 0 || error_set(error, "%stry again once they are delivered", buffer_text(&problems)));
}

/* After a failed commit the bookmark lacks the newest delivery numbers, which verify_backlogs would then miss. */
static bool verify_bookmark(struct status_table *expected, struct status_table *status_table, struct error *error)
{
    MAP_FOREACH (struct destination_status, status, &expected->destinations) {
        MAP_FOREACH (const struct epoch_account, account, &status->accounts) {
            const struct epoch_account *copy =
                map_get(&status_table_get_destination(status_table, MAP_KEY_OF(status))->accounts, MAP_KEY_OF(account));
            if (account->open_count > 0 && (!copy || ranges_get_last(&copy->known) < ranges_get_last(&account->open)))
                return error_set(error, "history.db lacks the latest deliveries for %.*s; see the dispatcher's log",
                                 SPAN_PRINT(MAP_KEY_OF(status)));
        }
    }
    return true;
}

static bool verify_history(struct backup_snapshot *snapshot, const char *path, struct error *error)
{
    struct history_db *db = history_db_open(path, error);
    if (!db)
        return false;
    AUTO_BUFFER bookmark = {};
    struct status_table status_table = {};
    history_db_read_bookmark(db, &bookmark);
    snapshot->read_status_table(buffer_span(&bookmark), &status_table);
    snapshot->event_count = history_db_get_size(db).events;
    bool is_complete = !history_db_take_damage_report(db, error) && !history_db_take_failure(db, error) &&
                       verify_bookmark(&snapshot->expected, &status_table, error) &&
                       verify_backlogs(snapshot, db, &status_table, error);
    status_table_free(&status_table);
    history_db_close(db);
    return is_complete;
}

bool backup_snapshot_create(struct backup_snapshot *snapshot, struct error *error)
{
    AUTO_FREE char *history_path = memory_format("%s/history.db", snapshot->output_directory);
    AUTO_FREE char *dead_path = memory_format("%s/dead.db", snapshot->output_directory);
    /* Copy the history first: a delivery dead-lettered between the copies is then in both, never in neither. */
    bool is_created = directory_remove_tree(snapshot->output_directory, error) &&
                      file_create_directory(snapshot->output_directory, error) &&
                      copy_database(snapshot, "history.db", history_path, error) &&
                      copy_dead_letters(snapshot, dead_path, error) && verify_history(snapshot, history_path, error);
    if (snapshot->is_cancelled)
        is_created = error_set(error, "webr-dispatch is stopping");
    if (!is_created)
        (void)directory_remove_tree(snapshot->output_directory, nullptr);
    return is_created;
}
