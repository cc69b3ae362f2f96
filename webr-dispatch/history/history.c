#include "webr-dispatch/history/history.h"

#include "common/lib/base/clock.h"
#include "common/lib/base/expiry_clock.h"
#include "common/lib/base/fifo.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "common/lib/loop/work_thread.h"

enum { COMMIT_MS = 200, RETRY_MS = 1000, SLICE_MS = 40, MAX_PENDING_BYTES = 16 << 20, MAX_DETAIL_SIZE = 2000 };

#define DAMAGE_SOURCE "dispatch"

struct unsaved_chunk {
    enum series series;
    struct chunk chunk;
    int64_t stored_ms;
};

struct history {
    struct history_settings settings;
    struct history_bookmark bookmark;
    struct history_db *db; /* used by the thread; NULL if it could not be opened */
    struct error open_error, read_failure;
    struct journal *journal;
    struct expiry_clock clock;
    struct work_thread *thread;
    struct chunk open_chunks[SERIES_COUNT];
    size_t pending_bytes;
    /* Used only by the thread. A chunk is kept until it is committed, so that a failed write can be retried. */
    FIFO(struct unsaved_chunk) unsaved;
    size_t appended_count; /* leading `unsaved` chunks that are in the open transaction */
    bool is_rolled_back;   /* the next commit appends all `unsaved` chunks again */
    struct timer *commit_timer, *age_timer;
    struct history_status status;
    int64_t next_loss_log_ms; /* rate-limits the log line about dropped items */
    uint64_t started_commit_count;
    bool is_committing, is_failing, is_stopping;
};

/* A chunk to append or, if `chunk` has no items, a bookmark to commit. */
struct history_write {
    struct history *history;
    enum series series;
    struct chunk chunk;
    int64_t stored_ms;
    uint64_t commit_number;
    struct history_retention retention;
    bool is_ok, has_more_to_trim, has_damage_report;
    struct error error, damage_report;
    struct history_db_size size;
    size_t released_bytes;
};

static void record_loss(struct history *history, size_t count, const char *cause)
{
    history->status.dropped_items += count;
    if (clock_get_steady_ms() < history->next_loss_log_ms)
        return;
    history->next_loss_log_ms = clock_get_steady_ms() + MINUTE_MS;
    log_error("history is being dropped, while events are still delivered: %s", cause);
}

/* Frees the first `count` unsaved chunks, which are now on disk. */
static void release_chunks(struct history_write *op, size_t count)
{
    struct history *history = op->history;
    for (; count > 0; count--, fifo_pop(&history->unsaved)) {
        struct unsaved_chunk *unsaved = fifo_at(&history->unsaved, 0);
        op->released_bytes += unsaved->chunk.bytes.size;
        buffer_free(&unsaved->chunk.bytes);
    }
    history->appended_count = 0;
}

/* Appends the unsaved chunks that the open transaction lacks. */
static bool append_unsaved(struct history_write *op)
{
    struct history *history = op->history;
    for (const struct unsaved_chunk *unsaved; (unsaved = fifo_at(&history->unsaved, history->appended_count));) {
        history->appended_count++;
        if (history_db_append(history->db, unsaved->series, &unsaved->chunk, unsaved->stored_ms, &op->error))
            continue;
        if (!history_db_repair(history->db))
            return false;
        release_chunks(op, history->appended_count);
    }
    return true;
}

static void append_chunk(void *context)
{
    struct history_write *op = context;
    struct history *history = op->history;
    *fifo_push(&history->unsaved) = (struct unsaved_chunk){op->series, op->chunk, op->stored_ms};
    op->chunk = (struct chunk){};
    history->is_rolled_back = history->is_rolled_back || !append_unsaved(op);
    op->has_damage_report = history_db_take_damage_report(history->db, &op->damage_report);
}

static void on_written(void *context)
{
    struct history_write *op = context;
    struct history *history = op->history;
    if (op->has_damage_report)
        journal_report_damage(history->journal, DAMAGE_SOURCE, op->damage_report.text);
    history->pending_bytes -= op->chunk.bytes.size + op->released_bytes;
    buffer_free(&op->chunk.bytes);
    free(op);
}

static struct history_write *create_write(struct history *history, struct chunk chunk)
{
    struct history_write *op = memory_new(sizeof *op);
    op->history = history;
    op->chunk = chunk;
    op->stored_ms = expiry_clock_get_timestamp(&history->clock, clock_get_wall_ms(), clock_get_steady_ms());
    history->pending_bytes += chunk.bytes.size;
    return op;
}

static void submit_chunk(struct history *history, enum series series)
{
    struct chunk chunk = history->open_chunks[series];
    if (chunk.count == 0)
        return;
    history->open_chunks[series] = (struct chunk){};
    if (history->pending_bytes > MAX_PENDING_BYTES) {
        record_loss(history, chunk.count, history->is_failing ? "it cannot be written" : "the disk cannot keep up");
        buffer_free(&chunk.bytes);
        return;
    }
    struct history_write *op = create_write(history, chunk);
    op->series = series;
    work_thread_submit(history->thread, append_chunk, on_written, op);
}

static void submit_all_chunks(struct history *history)
{
    for (enum series series = 0; series < SERIES_COUNT; series++)
        submit_chunk(history, series);
}

static bool commit_unsaved(struct history_write *op)
{
    struct history *history = op->history;
    struct span bookmark = buffer_span(&op->chunk.bytes);
    if (history->is_rolled_back)
        history->appended_count = 0;
    if (!append_unsaved(op))
        return false;
    bool is_committed = history_db_commit(history->db, bookmark, &op->error);
    if (!is_committed && !history_db_repair(history->db))
        return false;
    release_chunks(op, history->unsaved.count);
    return is_committed || history_db_commit(history->db, bookmark, &op->error);
}

static void commit_and_trim(void *context)
{
    struct history_write *op = context;
    struct history_db *db = op->history->db;
    op->is_ok = commit_unsaved(op);
    op->history->is_rolled_back = !op->is_ok;
    op->has_more_to_trim = history_db_trim(db, op->retention, clock_get_steady_ms() + SLICE_MS);
    op->size = history_db_get_size(db);
    (void)history_db_take_failure(db, nullptr);
    if (history_db_repair(db)) {
        op->size = history_db_get_size(db);
        (void)history_db_take_failure(db, nullptr);
    }
    op->has_damage_report = history_db_take_damage_report(db, &op->damage_report);
}

static void on_committed(void *context)
{
    struct history_write *op = context;
    struct history *history = op->history;
    uint64_t commit_number = op->commit_number;
    history->is_committing = commit_number != history->started_commit_count;
    history->status.size = op->size;
    if (!op->is_ok && !history->is_failing)
        log_error("the history cannot be written; up to %d MiB of it waits in memory: %s", MAX_PENDING_BYTES >> 20,
                  op->error.text);
    history->is_failing = !op->is_ok;
    if (history->is_failing)
        timer_ensure_started(history->commit_timer, RETRY_MS);
    else if (op->has_more_to_trim)
        timer_start(history->commit_timer, 0);
    on_written(op);
    if (!history->is_stopping && !history->is_committing)
        history->bookmark.committed(history->bookmark.context, commit_number);
}

static void start_commit(struct history *history)
{
    submit_all_chunks(history);
    struct chunk bookmark = {};
    history->bookmark.save(history->bookmark.context, &bookmark.bytes);
    struct history_write *op = create_write(history, bookmark);
    int64_t max_age_ms = history->settings.max_age_ms;
    int64_t now_ms = expiry_clock_get_now(&history->clock, clock_get_wall_ms(), clock_get_steady_ms());
    op->retention = (struct history_retention){now_ms - max_age_ms, history->settings.max_size,
                                               expiry_clock_get_trusted_time(&history->clock, clock_get_steady_ms()),
                                               op->stored_ms};
    history->is_committing = true;
    op->commit_number = ++history->started_commit_count;
    work_thread_submit(history->thread, commit_and_trim, on_committed, op);
    timer_start(history->age_timer, max_age_ms / 4 < HOUR_MS ? max_age_ms / 4 : HOUR_MS);
}

static void commit_when_idle(void *context)
{
    struct history *history = context;
    if (history->is_committing && !history->is_stopping)
        timer_ensure_started(history->commit_timer, COMMIT_MS);
    else if (history->db)
        start_commit(history);
}

struct history *history_create(const struct daemon *daemon, const struct history_settings *settings,
                               const struct history_bookmark *bookmark)
{
    uv_loop_t *loop = daemon->loop;
    struct history *history = memory_new(sizeof *history);
    *history = (struct history){.settings = *settings,
                                .bookmark = *bookmark,
                                .journal = daemon->journal,
                                .thread = work_thread_create(loop),
                                .commit_timer = timer_new(loop, commit_when_idle, history),
                                .age_timer = timer_new(loop, commit_when_idle, history)};
    AUTO_FREE char *path = memory_format("%s/history.db", daemon->directory);
    history->db = history_db_open(path, &history->open_error);
    if (!history->db) {
        log_error("no history is kept, while events are still delivered: %s", history->open_error.text);
        return history;
    }
    struct error report;
    if (history_db_take_damage_report(history->db, &report))
        journal_report_damage(history->journal, DAMAGE_SOURCE, report.text);
    expiry_clock_init(&history->clock, history_db_get_expiry_time(history->db), clock_get_wall_ms(),
                      clock_get_steady_ms());
    AUTO_BUFFER saved = {};
    history_db_read_bookmark(history->db, &saved);
    bookmark->restore(bookmark->context, buffer_span(&saved));
    history->status.size = history_db_get_size(history->db);
    (void)history_db_take_failure(history->db, nullptr);
    timer_start(history->commit_timer, 0);
    return history;
}

void history_destroy(struct history *history)
{
    history->is_stopping = true;
    commit_when_idle(history);
    work_thread_destroy(history->thread);
    for (struct unsaved_chunk *unsaved; (unsaved = fifo_at(&history->unsaved, 0)); fifo_pop(&history->unsaved)) {
        record_loss(history, unsaved->chunk.count, "it cannot be written, and the dispatcher is stopping");
        buffer_free(&unsaved->chunk.bytes);
    }
    fifo_free(&history->unsaved);
    history_db_close(history->db);
    timer_free(history->commit_timer);
    timer_free(history->age_timer);
    free(history);
}

void history_configure(struct history *history, const struct history_settings *settings)
{
    history->settings = *settings;
    timer_ensure_started(history->commit_timer, COMMIT_MS);
}

uint64_t history_request_commit(struct history *history, bool is_urgent)
{
    (is_urgent ? timer_start : timer_ensure_started)(history->commit_timer, is_urgent ? 0 : COMMIT_MS);
    return history->db ? history->started_commit_count + 1 : 0;
}

const char *history_get_disabled_reason(const struct history *history)
{
    if (!history->db)
        return history->open_error.text;
    return history->settings.is_enabled ? nullptr : "history.enabled is false in the configuration";
}

static void schedule_write(struct history *history, enum series series)
{
    if (chunk_is_full(&history->open_chunks[series]))
        submit_chunk(history, series);
    timer_ensure_started(history->commit_timer, COMMIT_MS);
}

void history_add_event(struct history *history, const struct event *event, const struct route_match *matches,
                       size_t count)
{
    if (!history_get_disabled_reason(history))
        chunk_add_event(&history->open_chunks[SERIES_EVENTS], event, matches, count);
    schedule_write(history, SERIES_EVENTS);
}

void history_add_record(struct history *history, const struct record *record)
{
    bool has_encoded_detail =
        (record->kind == RECORD_QUEUED || record->kind == RECORD_SCRIPT_TRACE) && record->detail.size > 0;
    bool should_store = record->kind <= RECORD_GERRIT || record->kind == RECORD_LOST ||
                        record->kind == RECORD_DAMAGED || record->kind == RECORD_REPLAYED || has_encoded_detail;
    if (!history_get_disabled_reason(history) && should_store) {
        struct record copy = *record;
        copy.detail = has_encoded_detail ? record->detail : span_head(record->detail, MAX_DETAIL_SIZE);
        chunk_add_record(&history->open_chunks[SERIES_RECORDS], &copy);
    }
    schedule_write(history, SERIES_RECORDS);
}

struct history_status history_get_status(const struct history *history)
{
    return history->status;
}

struct history_read {
    struct history *history;
    struct history_query query;
    bool is_complete, has_failed;
    struct error error;
};

static void read_slice(void *context)
{
    struct history_read *op = context;
    op->is_complete = op->query.work(op->query.context, op->history->db, clock_get_steady_ms() + SLICE_MS);
    op->has_failed = history_db_take_failure(op->history->db, &op->error);
}

static void on_slice_read(void *context)
{
    struct history_read *op = context;
    struct history *history = op->history;
    if (!op->is_complete && !op->has_failed && !history->is_stopping) {
        work_thread_submit(history->thread, read_slice, on_slice_read, op);
        return;
    }
    if (op->has_failed && !history->is_stopping) {
        history->read_failure = op->error;
        commit_when_idle(history); /* the commit repairs any damage */
    }
    op->query.done(op->query.context, !op->has_failed && !history->is_stopping);
    free(op);
}

const char *history_get_failure(const struct history *history)
{
    return history->is_stopping ? nullptr : history->read_failure.text;
}

void history_run_query(struct history *history, const struct history_query *query)
{
    struct history_read *op = memory_new(sizeof *op);
    *op = (struct history_read){.history = history, .query = *query};
    submit_all_chunks(history);
    work_thread_submit(history->thread, read_slice, on_slice_read, op);
}

struct history_erase_request {
    struct history *history;
    struct span event_id;
    void (*done)(void *context, const char *failure);
    void *context;
    bool is_erased;
    struct error error;
};

static void run_erase_request(void *context)
{
    struct history_erase_request *request = context;
    if (request->history->is_rolled_back)
        error_set(&request->error, "the history cannot be written");
    else if (request->history->db)
        request->is_erased = history_db_erase(request->history->db, request->event_id, &request->error);
}

static void on_erase_done(void *context)
{
    struct history_erase_request *request = context;
    if (request->history->is_stopping)
        request->is_erased = error_set(&request->error, "webr-dispatch is stopping");
    request->done(request->context, request->is_erased ? nullptr : request->error.text);
    free(request);
}

void history_erase(struct history *history, struct span event_id, void (*done)(void *context, const char *failure),
                   void *context)
{
    struct history_erase_request *request = memory_new(sizeof *request);
    *request = (struct history_erase_request){history, event_id, done, context, .error = history->open_error};
    if (history->db)
        start_commit(history);
    work_thread_submit(history->thread, run_erase_request, on_erase_done, request);
}
