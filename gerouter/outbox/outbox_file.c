#include "gerouter/outbox/outbox_file.h"

#include <sys/param.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"

enum { CONVERSION_SIZE = 1 << 20 };

static const char *const migrations[] = {
    "CREATE TABLE batches (number INTEGER PRIMARY KEY, count INTEGER NOT NULL, records BLOB NOT NULL);"
    "CREATE TABLE notes (name TEXT PRIMARY KEY, value BLOB NOT NULL)",
    /* The state is in two tables, and so on two pages. `outbox_batches` and `notes` are only converted from now on. */
    "CREATE TABLE state (frame BLOB NOT NULL); INSERT INTO state VALUES (x'');"
    "CREATE TABLE fragments (stream_offset INTEGER PRIMARY KEY, frame BLOB NOT NULL);"
    "CREATE TABLE state_copy (frame BLOB NOT NULL); INSERT INTO state_copy VALUES (x'')",
};

static const struct database_schema schema = {"outbox", migrations, COUNT_OF(migrations), .is_synced = true,
                                              .cache_kib = 512};

static bool fail_as_damaged(struct outbox_file *file, const char *subject, struct error *error)
{
    file->is_damaged = true;
    return error_set(error, "%s: %s is missing or corrupt",
                     sqlite3_db_filename(database_get_handle(file->database), "main"), subject);
}

/* The statements are fixed and their keys unique, so these errors too can only come from the file's contents. */
static bool classify_failure(struct outbox_file *file)
{
    int code = sqlite3_errcode(database_get_handle(file->database));
    file->is_damaged |= database_is_damaged(file->database) || code == SQLITE_ERROR || code == SQLITE_CONSTRAINT;
    return false;
}

static bool run_statement(struct outbox_file *file, sqlite3_stmt *statement, struct error *error)
{
    return database_run(file->database, statement, error) || classify_failure(file);
}

static enum database_step step_query(struct outbox_file *file, sqlite3_stmt *query, struct error *error)
{
    enum database_step step = database_step(file->database, query, error);
    if (step == DATABASE_FAILED)
        classify_failure(file);
    return step;
}

static sqlite3_stmt *select_fragments(struct outbox_file *file, uint64_t offset)
{
    return DATABASE_PREPARE(
        file->database, "SELECT frame FROM fragments WHERE stream_offset >= ? ORDER BY stream_offset", SQL_INT(offset));
}

/* The query's next row must be the fragment at `offset`. */
static bool read_fragment(struct outbox_file *file, sqlite3_stmt *query, uint64_t offset,
                          struct outbox_fragment *fragment, struct error *error)
{
    enum database_step step = step_query(file, query, error);
    if (step == DATABASE_ROW && outbox_frame_decode_fragment(database_get_column(query, 0), fragment) &&
        fragment->offset == offset)
        return true;
    if (step != DATABASE_FAILED)
        fail_as_damaged(file, "a stored event", error);
    return false;
}

static bool delete_batches(struct outbox_file *file, int64_t through, struct error *error)
{
    struct outbox_state *state = &file->state;
    struct outbox_position start = state->end;
    sqlite3_stmt *query = select_fragments(file, state->start.offset);
    bool is_read = true;
    for (uint64_t offset = state->start.offset; through < state->last_number && offset < state->end.offset;) {
        struct outbox_fragment fragment;
        is_read = read_fragment(file, query, offset, &fragment, error);
        if (!is_read || fragment.batch_number > through) {
            start = is_read ? fragment.next_event : state->start;
            break;
        }
        offset += fragment.data.size;
    }
    sqlite3_reset(query);
    if (start.offset == state->start.offset)
        return is_read;
    state->start = start;
    if (file->cursor.offset < start.offset)
        file->cursor = start;
    return run_statement(
        file, DATABASE_PREPARE(file->database, "DELETE FROM fragments WHERE stream_offset < ?", SQL_INT(start.offset)),
        error);
}

/* Advances the state's `end` over the events of `records` that start before `offset`. */
static void count_events(struct outbox_state *state, struct span *records, uint64_t offset)
{
    struct submission submission;
    for (size_t size = records->size; state->end.offset < offset && outbox_batch_next(records, &submission);
         size = records->size) {
        int64_t accepted_ms = submission.event.accepted_ms;
        bool is_first = state->end.offset == state->start.offset;
        state->oldest_ms = is_first ? accepted_ms : MIN(state->oldest_ms, accepted_ms);
        state->newest_ms = is_first ? accepted_ms : MAX(state->newest_ms, accepted_ms);
        state->sequence_limit = MAX(state->sequence_limit, submission.event.position.sequence);
        state->end.offset += size - records->size;
        state->end.event_index++;
    }
}

static bool add_batch(struct outbox_file *file, int64_t number, struct span records, struct error *error)
{
    struct outbox_state *state = &file->state;
    struct outbox_fragment fragment = {
        .serial = state->serial, .retained = state->start, .batch_number = number, .offset = state->end.offset};
    AUTO_BUFFER frame = {};
    bool is_written = true;
    for (struct span uncounted = records; is_written && records.size > 0;) {
        fragment.data = outbox_frame_cut_data(records);
        fragment.next_event = state->end;
        records = span_after(records, fragment.data.size);
        fragment.is_batch_end = records.size == 0;
        outbox_frame_encode_fragment(&frame, &fragment);
        sqlite3_stmt *insert = DATABASE_PREPARE(file->database, "INSERT INTO fragments VALUES (?, ?)",
                                                SQL_INT(fragment.offset), SQL_BLOB(buffer_span(&frame)));
        is_written = run_statement(file, insert, error);
        fragment.offset += fragment.data.size;
        count_events(state, &uncounted, fragment.offset);
        state->last_number = number;
    }
    return is_written;
}

static bool write_state(struct outbox_file *file, struct error *error)
{
    static const char *const updates[] = {"UPDATE state SET frame = ?", "UPDATE state_copy SET frame = ?"};
    AUTO_BUFFER frame = {};
    file->state.commit_count++;
    outbox_frame_encode_state(&frame, &file->state);
    bool is_written = true;
    for (size_t i = 0; is_written && i < COUNT_OF(updates); i++) {
        sqlite3_stmt *update = DATABASE_PREPARE(file->database, updates[i], SQL_BLOB(buffer_span(&frame)));
        is_written = run_statement(file, update, error);
    }
    return is_written;
}

static bool begin_transaction(struct outbox_file *file, struct error *error)
{
    return database_begin(file->database, error) || classify_failure(file);
}

static bool end_transaction(struct outbox_file *file, bool is_ok, struct error *error)
{
    bool is_committed = database_end(file->database, is_ok && write_state(file, error), error);
    /* Not classify_failure: after a disk error SQLite has rolled back already, and ROLLBACK fails with SQLITE_ERROR. */
    file->is_damaged |= database_is_damaged(file->database);
    return is_committed;
}

bool outbox_file_write(struct outbox_file *file, const struct outbox_batches *added, int64_t delete_through,
                       int64_t held_through, struct error *error)
{
    file->state.serial++;
    const struct outbox_state committed = file->state;
    const struct outbox_position cursor = file->cursor;
    bool is_ok = begin_transaction(file, error) && delete_batches(file, delete_through, error);
    for (const struct outbox_batch *batch = TAILQ_FIRST(added); is_ok && batch; batch = TAILQ_NEXT(batch, link)) {
        if (batch->number > file->state.last_number)
            is_ok = add_batch(file, batch->number, buffer_span(&batch->records), error);
        if (file->state.last_number <= held_through)
            file->cursor = file->state.end;
    }
    if (end_transaction(file, is_ok, error))
        return true;
    file->state = committed;
    file->cursor = cursor;
    return false;
}

/* Appends the batch at the cursor to `batch`, which is unchanged on failure. */
static bool read_batch(struct outbox_file *file, sqlite3_stmt *query, struct outbox_batch *batch, struct error *error)
{
    size_t size_before = batch->records.size;
    struct outbox_fragment fragment = {};
    while (!fragment.is_batch_end) {
        if (!read_fragment(file, query, file->cursor.offset + batch->records.size - size_before, &fragment, error)) {
            batch->records.size = size_before;
            return false;
        }
        buffer_add(&batch->records, fragment.data);
    }
    struct span records = span_after(buffer_span(&batch->records), size_before);
    file->cursor.offset += records.size;
    size_t event_count = outbox_batch_skip_events(&records);
    file->cursor.event_index += event_count;
    batch->count += event_count;
    batch->number = fragment.batch_number;
    return true;
}

bool outbox_file_read(struct outbox_file *file, size_t limit, struct outbox_batches *out, struct error *error)
{
    sqlite3_stmt *query = select_fragments(file, file->cursor.offset);
    bool is_read = true;
    for (; is_read && limit > 0 && file->cursor.offset < file->state.end.offset; limit--) {
        struct outbox_batch *batch = outbox_batch_create(0);
        while (is_read && !outbox_batch_is_full(batch) && file->cursor.offset < file->state.end.offset)
            is_read = read_batch(file, query, batch, error);
        if (batch->count > 0)
            TAILQ_INSERT_TAIL(out, batch, link);
        else
            outbox_batch_destroy(batch);
    }
    sqlite3_reset(query);
    return is_read;
}

static bool read_version1_notes(struct outbox_file *file, struct error *error)
{
    sqlite3_stmt *query = database_get_statement(file->database, "SELECT name = 'broker', value FROM notes");
    enum database_step step;
    while ((step = step_query(file, query, error)) == DATABASE_ROW)
        buffer_add(sqlite3_column_int(query, 0) ? &file->state.broker : &file->state.bookmark,
                   database_get_column(query, 1));
    return step == DATABASE_END;
}

static bool read_state(struct outbox_file *file, struct error *error)
{
    sqlite3_stmt *query = database_get_statement(file->database, "SELECT * FROM state, state_copy");
    enum database_step step = step_query(file, query, error);
    if (step != DATABASE_ROW)
        return step == DATABASE_END && fail_as_damaged(file, "the state", error);
    struct span frame = database_get_column(query, 0);
    bool is_initial = frame.size == 0;
    bool is_intact = span_equals(frame, database_get_column(query, 1)) &&
                     (is_initial || outbox_frame_decode_state(frame, &file->state));
    sqlite3_reset(query);
    if (!is_intact)
        return fail_as_damaged(file, "the state", error);
    return !is_initial || read_version1_notes(file, error);
}

/* Converts about CONVERSION_SIZE bytes of the oldest batches. The next step reuses their pages. */
static enum database_step convert_version1_batches(struct outbox_file *file, struct error *error)
{
    sqlite3_stmt *query =
        database_get_statement(file->database, "SELECT number, count, records FROM batches ORDER BY 1");
    enum database_step step = step_query(file, query, error);
    if (step != DATABASE_ROW)
        return step;
    uint64_t offset_limit = file->state.end.offset + CONVERSION_SIZE;
    bool is_ok = begin_transaction(file, error);
    while (is_ok && step == DATABASE_ROW && file->state.end.offset < offset_limit) {
        struct span records = database_get_column(query, 2), rest = records;
        bool is_intact = outbox_batch_skip_events(&rest) == (size_t)sqlite3_column_int64(query, 1) && rest.size == 0;
        is_ok = is_intact ? add_batch(file, sqlite3_column_int64(query, 0), records, error)
                          : fail_as_damaged(file, "a stored event", error);
        is_ok = is_ok && (step = step_query(file, query, error)) != DATABASE_FAILED;
    }
    sqlite3_reset(query);
    sqlite3_stmt *removal =
        DATABASE_PREPARE(file->database, "DELETE FROM batches WHERE number <= ?", SQL_INT(file->state.last_number));
    file->state.serial++;
    return end_transaction(file, is_ok && run_statement(file, removal, error), error) ? DATABASE_ROW : DATABASE_FAILED;
}

bool outbox_file_open(struct outbox_file *file, const char *path, struct error *error)
{
    struct error cause;
    *file = (struct outbox_file){.database = database_open(path, &schema, &cause)};
    file->is_damaged = !file->database && cause.code == ERROR_DAMAGED;
    if (!file->database)
        return error_copy(error, &cause);
    /* Debian's SQLite would write every deleted page again, as zeros. */
    if (!run_statement(file, database_get_statement(file->database, "PRAGMA secure_delete = OFF"), error) ||
        !read_state(file, error))
        return false;
    /* Above the serials of the last run's failed transactions too, which were not stored. */
    file->state.serial = MAX(file->state.serial, (uint64_t)clock_get_wall_ms() * 1000);
    enum database_step step;
    while ((step = convert_version1_batches(file, error)) == DATABASE_ROW)
        continue;
    file->cursor = file->state.start;
    if (file->state.start.offset == file->state.end.offset)
        file->state.last_number = 0;
    return step == DATABASE_END;
}

void outbox_file_close(struct outbox_file *file)
{
    database_close(file->database);
    outbox_frame_free_state(&file->state);
    *file = (struct outbox_file){};
}
