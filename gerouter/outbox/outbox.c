#include "gerouter/outbox/outbox.h"

#include <assert.h>
#include <sys/param.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "common/lib/loop/work_thread.h"
#include "gerouter/outbox/commit_waiters.h"
#include "gerouter/outbox/outbox_db_op.h"
#include "gerouter/outbox/outbox_paths.h"
#include "gerouter/outbox/outbox_publisher.h"
#include "gerouter/outbox/size_refusal.h"

enum {
    CONFIRM_WAIT_MS = 1000, /* for the broker's confirm, before a submitter's events go to disk */
    DISK_RETRY_DELAY_MS = 1000,
    PENDING_LIMIT = 2 << 20,
    FILE_CHECK_INTERVAL_MS = 1000,
    /* A scrub costs a few fsyncs, so it waits until no event has been stored for SCRUB_IDLE_MS. An outbox that is
     * never idle is scrubbed when it is next empty after SCRUB_INTERVAL_MS, which is also the delay after a failure. */
    SCRUB_IDLE_MS = 1000,
    SCRUB_INTERVAL_MS = 60000,
    /* Sequences are reserved on disk this far ahead, so that the next run starts above them whatever its clock says. */
    RESERVED_SEQUENCE_COUNT = 10000000,
};

#define REFUSAL_FULL "the outbox is full, because the broker has not been taking events"
#define REFUSAL_DISK "the broker is not taking events, and the outbox cannot be written"

const char outbox_refusal_too_large[] =
    "the event is larger than the broker's max_message_size; send a smaller one, or raise that limit in rabbitmq.conf";

/* Batches are numbered on creation. Each goes from `pending` to the publisher, directly or through the database. */
struct outbox {
    struct daemon *daemon;
    char *name, *directory;
    bool stores_first;
    struct outbox_publisher *publisher;
    struct work_thread *thread;
    struct outbox_db *db; /* owned by `thread` while it is busy, as is `db_op` */
    struct outbox_db_op *db_op;
    struct damage_reporter *reporter;
    struct timer *step_timer, *confirm_timer, *disk_retry_timer, *file_check_timer;

    struct event_position last_position;
    uint64_t committed_sequence, sent_count;
    struct commit_waiters waiters;
    struct outbox_batches pending;
    size_t pending_size;

    int64_t last_number, enqueued_number, confirmed_number, deleted_number;
    struct outbox_db_contents stored;
    int64_t next_full_log_ms;
    int64_t idle_scrub_due_ms, scrub_due_ms; /* loop time */
    struct buffer bookmark;
    bool is_bookmark_new, is_file_check_due;

    bool is_storing, is_broker_slow, is_disk_failing, is_unreadable, is_at_limit, was_full, is_stopping;
    void (*on_capacity)(void *context);
    void *capacity_context;
};

static void schedule_step(void *context)
{
    struct outbox *outbox = context;
    timer_ensure_started(outbox->step_timer, 0);
}

static void mark_committed(struct outbox *outbox, const struct outbox_batch *batch)
{
    outbox->committed_sequence = MAX(outbox->committed_sequence, batch->last_sequence);
}

static void on_confirmed(void *context, const struct outbox_batch *batch)
{
    struct outbox *outbox = context;
    outbox->confirmed_number = batch->number;
    outbox->sent_count += batch->count;
    outbox->is_broker_slow = false;
    mark_committed(outbox, batch);
    schedule_step(outbox);
}

static bool on_size_refused(void *context)
{
    struct outbox *outbox = context;
    struct size_refusal refusal = {outbox->publisher, &outbox->waiters, outbox->last_position.source,
                                   outbox_refusal_too_large};
    return size_refusal_remove_events(&refusal, &outbox->pending, &outbox->pending_size);
}

static void enqueue_first_batch(struct outbox *outbox, struct outbox_batches *batches)
{
    struct outbox_batch *batch = TAILQ_FIRST(batches);
    TAILQ_REMOVE(batches, batch, link);
    outbox->enqueued_number = batch->number;
    outbox_publisher_add(outbox->publisher, batch);
}

static bool is_flowing(const struct outbox *outbox)
{
    return outbox_publisher_is_flowing(outbox->publisher) && !outbox->is_broker_slow;
}

static bool has_backlog(const struct outbox *outbox)
{
    return outbox->stored.last_number > outbox->enqueued_number;
}

/* A `stores_first` source bypasses a failing disk instead of stopping. */
static bool can_bypass_disk(const struct outbox *outbox)
{
    return (!outbox->stores_first || outbox->is_disk_failing) && !has_backlog(outbox) && is_flowing(outbox);
}

static bool has_uncommitted_events(const struct outbox *outbox)
{
    return outbox->stores_first ? outbox->committed_sequence < outbox->last_position.sequence
                                : !STAILQ_EMPTY(&outbox->waiters) || !TAILQ_EMPTY(&outbox->pending);
}

static bool needs_maintenance(const struct outbox *outbox)
{
    bool has_confirmed_rows =
        outbox->deleted_number < outbox->confirmed_number && outbox->deleted_number < outbox->stored.last_number;
    bool needs_sequences = outbox->last_position.sequence + RESERVED_SEQUENCE_COUNT / 2 > outbox->stored.sequence_limit;
    return (has_confirmed_rows || needs_sequences || outbox->stored.needs_vacuum) &&
           !timer_is_running(outbox->disk_retry_timer);
}

/* The bookmark is stored with every earlier event that the broker has not confirmed. */
static void fill_change(struct outbox *outbox, struct outbox_db_op *op)
{
    struct outbox_db_change *change = &op->change;
    outbox_publisher_copy_batches(outbox->publisher, outbox->stored.last_number, INT64_MAX, &change->added);
    TAILQ_CONCAT(&change->added, &outbox->pending, link);
    outbox->pending_size = 0;
    change->has_bookmark = outbox->is_bookmark_new;
    if (change->has_bookmark)
        buffer_add(&change->bookmark, buffer_span(&outbox->bookmark));
    outbox->is_bookmark_new = false;
    outbox->is_storing = true;
}

/* The publisher's batches are copied from memory, so damage to their stored form loses nothing. */
static void add_rebuild(struct outbox *outbox, struct outbox_db_op *op)
{
    op->rebuilds = true;
    outbox_publisher_copy_batches(outbox->publisher, 0, outbox->stored.last_number, &op->held);
}

static bool is_scrub_due(const struct outbox *outbox, bool stores)
{
    int64_t now_ms = (int64_t)uv_now(outbox->daemon->loop);
    return outbox->is_stopping || (!stores && now_ms >= MIN(outbox->idle_scrub_due_ms, outbox->scrub_due_ms));
}

static void schedule_scrub(struct outbox *outbox, const struct outbox_db_op *op)
{
    int64_t now_ms = (int64_t)uv_now(outbox->daemon->loop);
    bool has_failed = op->scrub_error.text[0] != '\0';
    if (has_failed)
        log_warning("outbox %s: cannot remove forwarded events from free pages: %s; retrying in %d s", outbox->name,
                    op->scrub_error.text, SCRUB_INTERVAL_MS / 1000);
    if (has_failed || !op->contents.needs_scrub)
        outbox->idle_scrub_due_ms = outbox->scrub_due_ms = now_ms + SCRUB_INTERVAL_MS;
    else if (!TAILQ_EMPTY(&op->change.added))
        outbox->idle_scrub_due_ms = now_ms + SCRUB_IDLE_MS;
}

static void run_db_op(void *context)
{
    struct outbox *outbox = context;
    outbox_db_op_run(outbox->db_op, outbox->db);
}

static void on_db_op_done(void *context);

static void start_db_op(struct outbox *outbox, bool stores, size_t read_limit)
{
    assert(!work_thread_is_busy(outbox->thread));
    struct outbox_db_op *op = outbox->db_op = outbox_db_op_create();
    op->writes = stores || needs_maintenance(outbox);
    op->change.delete_through = outbox->confirmed_number;
    op->change.held_through = outbox->enqueued_number;
    op->change.sequence_limit = outbox->last_position.sequence + RESERVED_SEQUENCE_COUNT;
    outbox->is_file_check_due = false;
    if (outbox->stored.needs_rebuild)
        add_rebuild(outbox, op);
    op->read_limit = read_limit;
    op->scrubs = is_scrub_due(outbox, stores);
    if (stores)
        fill_change(outbox, op);
    work_thread_submit(outbox->thread, run_db_op, on_db_op_done, outbox);
}

static void start_db_op_if_needed(struct outbox *outbox)
{
    bool is_paused = timer_is_running(outbox->disk_retry_timer);
    bool stores = outbox->stores_first ? !is_paused && (has_uncommitted_events(outbox) || outbox->is_bookmark_new)
                                       : has_uncommitted_events(outbox) && !can_bypass_disk(outbox);
    size_t capacity = outbox->is_stopping ? 0 : outbox_publisher_get_capacity(outbox->publisher);
    if (stores || needs_maintenance(outbox) || (outbox->is_file_check_due && !is_paused) ||
        (capacity > 0 && has_backlog(outbox) && !outbox->is_unreadable))
        start_db_op(outbox, stores, stores || has_backlog(outbox) ? capacity : 0);
}

/* Batches that the publisher does not hold return to `pending`, or are refused. */
static void undo_failed_write(struct outbox *outbox, struct outbox_db_change *change)
{
    outbox->is_bookmark_new |= change->has_bookmark;
    if (!outbox->stores_first) {
        commit_waiters_refuse(&outbox->waiters, outbox->committed_sequence, REFUSAL_DISK);
        outbox_batches_clear(&outbox->pending);
        outbox->pending_size = 0;
        return;
    }
    for (struct outbox_batch *last;
         (last = TAILQ_LAST(&change->added, outbox_batches)) && last->number > outbox->enqueued_number;) {
        TAILQ_REMOVE(&change->added, last, link);
        TAILQ_INSERT_HEAD(&outbox->pending, last, link);
        outbox->pending_size += last->records.size;
    }
}

static void update_disk_status(struct outbox *outbox, const struct outbox_db_op *op)
{
    bool has_failed = !op->is_read || (op->writes && !op->is_written);
    if (has_failed && !outbox->is_disk_failing)
        log_error("outbox %s: %s; until that is fixed, events are safe only while the broker takes them", outbox->name,
                  op->error.text);
    if (!has_failed && op->writes && outbox->is_disk_failing)
        log_info("outbox %s can be written again", outbox->name);
    if (has_failed || op->writes)
        outbox->is_disk_failing = has_failed;
    outbox->is_unreadable = !op->is_read;
    if (has_failed)
        timer_ensure_started(outbox->disk_retry_timer, DISK_RETRY_DELAY_MS);
}

static void on_db_op_done(void *context)
{
    struct outbox *outbox = context;
    struct outbox_db_op *op = outbox->db_op;
    outbox->stored = op->contents;
    while (!TAILQ_EMPTY(&op->read))
        enqueue_first_batch(outbox, &op->read);
    if (outbox->stored.needs_rebuild && !op->rebuilds) {
        /* The operation is repeated on the rebuilt file, so submitters see only a delay. */
        add_rebuild(outbox, op);
        op->read_limit = 0;
        work_thread_submit(outbox->thread, run_db_op, on_db_op_done, outbox);
        return;
    }
    damage_report(outbox->reporter, &op->damage);
    update_disk_status(outbox, op);
    schedule_scrub(outbox, op);
    if (op->is_written) {
        outbox->deleted_number = op->change.delete_through;
        if (!TAILQ_EMPTY(&op->change.added))
            mark_committed(outbox, TAILQ_LAST(&op->change.added, outbox_batches));
    } else if (outbox->is_storing) {
        undo_failed_write(outbox, &op->change);
    }
    outbox->is_storing = false;
    outbox_db_op_destroy(op);
    schedule_step(outbox);
}

static void on_disk_retry_timer(void *context)
{
    struct outbox *outbox = context;
    outbox->is_unreadable = false;
    schedule_step(outbox);
}

/* Events in a deleted file must be stored again even if no new events arrive. */
static void on_file_check(void *context)
{
    struct outbox *outbox = context;
    timer_start(outbox->file_check_timer, FILE_CHECK_INTERVAL_MS);
    outbox->is_file_check_due = true;
    schedule_step(outbox);
}

static void check_size_limit(struct outbox *outbox)
{
    uint64_t limit = live_config_get_model(outbox->daemon->live_config)->settings.outbox_max_size;
    bool is_at_limit = outbox->stored.size >= limit && outbox->stored.last_number > outbox->confirmed_number;
    if (is_at_limit && clock_get_steady_ms() >= outbox->next_full_log_ms) {
        outbox->next_full_log_ms = clock_get_steady_ms() + MINUTE_MS;
        log_error("outbox %s is full (%ju events, %ju bytes): %s until the broker takes some; bring the broker back, "
                  "or raise the outbox's max_size and reload",
                  outbox->name, (uintmax_t)outbox->stored.event_count, (uintmax_t)outbox->stored.size,
                  outbox->stores_first ? "Gerrit is not read, and may drop events," : "publishers get 503");
    }
    outbox->is_at_limit = is_at_limit;
    bool was_full = outbox->was_full;
    outbox->was_full = outbox_is_full(outbox);
    if (was_full && !outbox->was_full && outbox->on_capacity)
        outbox->on_capacity(outbox->capacity_context);
}

static void check_confirm_timeout(struct outbox *outbox)
{
    const struct commit_waiter *oldest = STAILQ_FIRST(&outbox->waiters);
    if (!oldest || outbox->stores_first)
        return;
    int64_t left_ms = oldest->submitted_ms + CONFIRM_WAIT_MS - (int64_t)uv_now(outbox->daemon->loop);
    if (left_ms > 0)
        timer_ensure_started(outbox->confirm_timer, left_ms);
    else if (!outbox_publisher_is_empty(outbox->publisher))
        outbox->is_broker_slow = true;
}

static void on_step(void *context)
{
    struct outbox *outbox = context;
    while (!TAILQ_EMPTY(&outbox->pending) && !outbox->is_storing && can_bypass_disk(outbox) &&
           outbox_publisher_is_ready(outbox->publisher)) {
        outbox->pending_size -= TAILQ_FIRST(&outbox->pending)->records.size;
        enqueue_first_batch(outbox, &outbox->pending);
    }
    check_size_limit(outbox);
    commit_waiters_notify(&outbox->waiters, outbox->committed_sequence);
    check_confirm_timeout(outbox);
    if (!work_thread_is_busy(outbox->thread))
        start_db_op_if_needed(outbox);
}

static const struct broker *find_broker(const struct model *model, const char *name)
{
    for (size_t i = 0; i < model->broker_count; i++)
        if (strcmp(model->brokers[i].name, name) == 0)
            return &model->brokers[i];
    return model->brokers;
}

/* Returns the sequence before this run's first. If the write fails, the database thread repeats and reports it. */
static uint64_t reserve_sequences(struct outbox_db *db)
{
    uint64_t clock_sequence = (uint64_t)clock_get_wall_ms() * 1000;
    uint64_t sequence = MAX(clock_sequence, outbox_db_get_contents(db).sequence_limit);
    (void)outbox_db_write(db, &(struct outbox_db_change){.sequence_limit = sequence + RESERVED_SEQUENCE_COUNT},
                          nullptr);
    return sequence;
}

struct outbox *outbox_create(struct daemon *daemon, const struct outbox_options *options, struct error *error)
{
    const struct model *model = live_config_get_model(daemon->live_config);
    char *directory = outbox_paths_get_directory(model, options->name);
    struct damage damage = {};
    struct outbox_db *db = outbox_db_open(directory, &damage, error);
    if (!db) {
        free(directory);
        return nullptr;
    }
    outbox_db_set_broker(db, options->broker);
    uint64_t sequence = reserve_sequences(db);
    struct outbox *outbox = memory_new(sizeof *outbox);
    *outbox = (struct outbox){
        .daemon = daemon,
        .name = memory_copy_text(options->name),
        .directory = directory,
        .stores_first = options->stores_first,
        .thread = work_thread_create(daemon->loop),
        .db = db,
        .step_timer = timer_new(daemon->loop, on_step, outbox),
        .confirm_timer = timer_new(daemon->loop, on_step, outbox),
        .disk_retry_timer = timer_new(daemon->loop, on_disk_retry_timer, outbox),
        .file_check_timer = timer_new(daemon->loop, on_file_check, outbox),
        .last_position = {crypto_get_random_number() | 1, sequence},
        .stored = outbox_db_get_contents(db),
    };
    outbox->reporter = damage_create_reporter(daemon->loop, daemon->journal, outbox->name, directory);
    damage_report(outbox->reporter, &damage);
    outbox->idle_scrub_due_ms = (int64_t)uv_now(daemon->loop) + SCRUB_IDLE_MS;
    outbox->scrub_due_ms = (int64_t)uv_now(daemon->loop) + SCRUB_INTERVAL_MS;
    outbox->committed_sequence = outbox->last_position.sequence;
    outbox->last_number = outbox->stored.last_number;
    STAILQ_INIT(&outbox->waiters);
    TAILQ_INIT(&outbox->pending);
    buffer_add(&outbox->bookmark, outbox_db_get_bookmark(db));
    timer_start(outbox->file_check_timer, FILE_CHECK_INTERVAL_MS);
    outbox->publisher = outbox_publisher_create(
        daemon, &(struct outbox_publisher_options){outbox->name, directory, find_broker(model, options->broker),
                                                   on_confirmed, schedule_step, on_size_refused, outbox});
    if (outbox->stored.event_count > 0)
        log_info("outbox %s holds %ju events from an earlier run; they go first", outbox->name,
                 (uintmax_t)outbox->stored.event_count);
    schedule_step(outbox);
    return outbox;
}

void outbox_destroy(struct outbox *outbox)
{
    if (!outbox)
        return;
    work_thread_wait(outbox->thread);
    outbox->is_stopping = true;
    start_db_op(outbox, true, 0);
    work_thread_wait(outbox->thread);
    if (outbox->stores_first && has_uncommitted_events(outbox))
        log_error("outbox %s: %ju events could be neither stored nor sent, and are lost unless catch-up finds them",
                  outbox->name, (uintmax_t)(outbox->last_position.sequence - outbox->committed_sequence));
    if (outbox->stored.event_count > 0)
        log_info("outbox %s keeps %ju events for the next run", outbox->name, (uintmax_t)outbox->stored.event_count);
    outbox_publisher_destroy(outbox->publisher);
    work_thread_destroy(outbox->thread);
    outbox_db_close(outbox->db);
    damage_destroy_reporter(outbox->reporter);
    timer_free(outbox->step_timer);
    timer_free(outbox->confirm_timer);
    timer_free(outbox->disk_retry_timer);
    timer_free(outbox->file_check_timer);
    commit_waiters_clear(&outbox->waiters);
    outbox_batches_clear(&outbox->pending);
    buffer_free(&outbox->bookmark);
    free(outbox->directory);
    free(outbox->name);
    free(outbox);
}

static void add_pending(struct outbox *outbox, struct submission submission)
{
    struct outbox_batch *batch = TAILQ_LAST(&outbox->pending, outbox_batches);
    if (!batch || outbox_batch_is_full(batch)) {
        batch = outbox_batch_create(++outbox->last_number);
        TAILQ_INSERT_TAIL(&outbox->pending, batch, link);
    }
    batch->last_sequence = ++outbox->last_position.sequence;
    submission.event.position = outbox->last_position;
    struct occurrence_id id = occurrence_id_from_position(outbox->last_position);
    if (!submission.event.is_keyed)
        submission.event.id = occurrence_id_span(&id);
    size_t size_before = batch->records.size;
    outbox_batch_add(batch, &submission);
    outbox->pending_size += batch->records.size - size_before;
}

void outbox_submit(struct outbox *outbox, const struct submission *submissions, size_t count, outbox_callback *done,
                   void *context)
{
    struct commit_waiter waiter = {.first_sequence = outbox->last_position.sequence + 1,
                                   .submitted_ms = (int64_t)uv_now(outbox->daemon->loop),
                                   .refusal = outbox->is_at_limit && !outbox->stores_first ? REFUSAL_FULL : nullptr,
                                   .done = done,
                                   .context = context};
    for (size_t i = 0; i < count && !outbox->stores_first; i++)
        if (outbox_publisher_is_too_large(outbox->publisher, &submissions[i]))
            waiter.refusal = outbox_refusal_too_large;
    for (size_t i = 0; i < count && !waiter.refusal; i++) {
        add_pending(outbox, submissions[i]);
        waiter.last_sequence = outbox->last_position.sequence;
    }
    commit_waiters_add(&outbox->waiters, &waiter);
    outbox->was_full |= outbox_is_full(outbox);
    schedule_step(outbox);
}

bool outbox_is_full(const struct outbox *outbox)
{
    return outbox->is_at_limit || outbox->pending_size >= PENDING_LIMIT;
}

void outbox_set_capacity_callback(struct outbox *outbox, void (*on_capacity)(void *context), void *context)
{
    outbox->on_capacity = on_capacity;
    outbox->capacity_context = context;
}

void outbox_set_bookmark(struct outbox *outbox, struct span bookmark)
{
    buffer_set(&outbox->bookmark, bookmark);
    outbox->is_bookmark_new = true;
    schedule_step(outbox);
}

struct span outbox_get_bookmark(const struct outbox *outbox)
{
    return buffer_span(&outbox->bookmark);
}

struct outbox_status outbox_get_status(const struct outbox *outbox)
{
    bool has_nothing_in_flight =
        TAILQ_EMPTY(&outbox->pending) && !outbox->is_storing && outbox_publisher_is_empty(outbox->publisher);
    return (struct outbox_status){
        .stored_count = outbox->stored.event_count,
        .stored_size = outbox->stored.size,
        .sent_count = outbox->sent_count,
        .is_flowing = is_flowing(outbox),
        .is_at_limit = outbox->is_at_limit,
        .is_disk_failing = outbox->is_disk_failing,
        .is_empty = has_nothing_in_flight && !has_backlog(outbox),
        .is_idle = !is_flowing(outbox) || (has_nothing_in_flight && (outbox->is_stopping || !has_backlog(outbox))),
    };
}

void outbox_stop_reading(struct outbox *outbox)
{
    outbox->is_stopping = true;
}

void outbox_flush_journal(struct outbox *outbox)
{
    outbox_publisher_flush_journal(outbox->publisher);
}

void outbox_report_damage(struct outbox *outbox, const struct damage *damage)
{
    damage_report(outbox->reporter, damage);
}

void outbox_apply_model(struct outbox *outbox)
{
    schedule_step(outbox);
}

const char *outbox_get_directory(const struct outbox *outbox)
{
    return outbox->directory;
}
