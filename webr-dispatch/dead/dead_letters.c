#include "webr-dispatch/dead/dead_letters.h"

#include <sys/param.h>

#include "common/core/broker/topology.h"
#include "common/core/journal/journal_barrier.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"
#include "webr-dispatch/dead/index_sync.h"
#include "webr-dispatch/dead/replay_id.h"
#include "webr-dispatch/dead/restorer.h"

enum { RETRY_INTERVAL_MS = 1000, MARKER_INTERVAL_MS = 3000, MAX_UNCOMMITTED_SIZE = 16 << 20 };

struct dead_letters {
    struct daemon *daemon;
    struct status_table *status_table;
    void (*refreshed)(void *context);
    void *context;
    struct dead_index *index;
    struct index_sync *index_sync;
    struct restorer *restorer;
    struct journal_barrier barrier;
    struct timer *retry_timer, *compaction_timer, *marker_timer;
    const struct model *model; /* the last model applied to the index */
    struct buffer uncommitted; /* a batch of the records that the index has not yet committed */
    bool has_uncommitted_duplicate, has_body_request;

    /* An ended dead letter stays in the broker until this barrier passes: another dispatcher would restore a dead
     * letter that was removed before the journal recorded its end. */
    uint64_t end_barrier;
    /* A dead letter is missing if two exhaustive sweeps miss it, and no journal record up to this barrier ends it. */
    uint64_t missing_barrier;
    int64_t sweep_number, barrier_sweep_number;
};

/* The index keeps deleted groups' members, so that the groups' dead letters can be replayed to them. */
static void apply_model(struct dead_letters *letters)
{
    const struct model *model = live_config_get_model(letters->daemon->live_config);
    if (model == letters->model)
        return;
    dead_index_set_max_size(letters->index, model->settings.dead_letters_max_size);
    AUTO_BUFFER members = {};
    for (size_t i = 0; i < model->destination_count; i++) {
        const struct destination *group = &model->destinations[i];
        buffer_clear(&members);
        for (size_t j = 0; !group->subscriber && j < group->member_count; j++)
            headers_add(&members, span_of(group->members[j]->label), SPAN(""));
        if (members.size > 0)
            dead_index_save_members(letters->index, span_of(group->name), buffer_span(&members));
    }
    model_release(letters->model);
    letters->model = dead_index_commit(letters->index) ? model_retain(model) : nullptr;
}

/* Journals an end that no outcome record shows, or whose record another dispatcher has missed. */
static void write_end_marker(struct dead_letters *letters, struct span replay_id)
{
    journal_write(letters->daemon->journal,
                  &(struct record){RECORD_MARKER, .destination = SPAN(TOPOLOGY_DEAD), .occurrence_id = replay_id});
}

/* Repeats until the barriers have passed, because a marker is lost if the journal is lost. */
static void write_barrier_marker(void *context)
{
    struct dead_letters *letters = context;
    if (journal_barrier_has_passed(&letters->barrier, MAX(letters->end_barrier, letters->missing_barrier)))
        return;
    journal_barrier_write_marker(&letters->barrier);
    journal_flush(letters->daemon->journal);
    timer_start(letters->marker_timer, MARKER_INTERVAL_MS);
}

/* Returns the number of the next marker, which all requests in one event loop iteration share. */
static uint64_t request_barrier(struct dead_letters *letters)
{
    timer_start(letters->marker_timer, 0);
    return letters->barrier.written_number + 1;
}

static bool should_remove_message(void *context, const struct message *message, enum sweep_match match,
                                  struct span replay_id)
{
    struct dead_letters *letters = context;
    bool is_restored = headers_get(message->headers, SPAN(RESTORED_HEADER)).size > 0;
    if (match == SWEEP_MATCH_ENDED && is_restored)
        write_end_marker(letters, replay_id);
    if (match == SWEEP_MATCH_ENDED)
        return journal_barrier_has_passed(&letters->barrier, letters->end_barrier);
    return match == SWEEP_MATCH_REPEATED && is_restored;
}

static void on_swept(void *context, bool is_exhaustive)
{
    struct dead_letters *letters = context;
    timer_ensure_started(letters->compaction_timer, 0);
    if (!is_exhaustive)
        return;
    bool had_missing = dead_index_has_missing(letters->index);
    bool has_newly_missing = dead_index_mark_missing(letters->index, ++letters->sweep_number);
    if (!dead_index_commit(letters->index) || has_newly_missing || (had_missing && letters->missing_barrier != 0))
        index_sync_notify_change(letters->index_sync);
    if (had_missing && letters->missing_barrier == 0) {
        letters->missing_barrier = request_barrier(letters);
        letters->barrier_sweep_number = letters->sweep_number;
    }
}

static void on_sync_stopped(void *context)
{
    struct dead_letters *letters = context;
    letters->refreshed(letters->context);
}

static void request_sweep(void *context)
{
    index_sync_notify_change(((struct dead_letters *)context)->index_sync);
}

static void compact_index(void *context)
{
    struct dead_letters *letters = context;
    if (dead_index_compact(letters->index)) {
        timer_start(letters->compaction_timer, 1);
    } else if (letters->has_body_request) {
        letters->has_body_request = false;
        index_sync_force_sweep(letters->index_sync);
    }
}

static void on_bodies_requested(void *context)
{
    struct dead_letters *letters = context;
    letters->has_body_request = true;
    timer_start(letters->compaction_timer, 0);
}

static void on_damaged(void *context)
{
    timer_start(((struct dead_letters *)context)->retry_timer, 0);
}

static void retry_index(void *context)
{
    struct dead_letters *letters = context;
    uint64_t repair_count = dead_index_get_repair_count(letters->index);
    if (!dead_index_repair(letters->index))
        timer_start(letters->retry_timer, RETRY_INTERVAL_MS);
    if (dead_index_get_repair_count(letters->index) != repair_count) {
        model_release(letters->model);
        letters->model = nullptr;
        index_sync_force_sweep(letters->index_sync);
    }
    dead_letters_commit(letters);
}

struct dead_letters *dead_letters_create(struct daemon *daemon, struct error *error)
{
    struct dead_letters *letters = memory_new(sizeof *letters);
    *letters = (struct dead_letters){.daemon = daemon, .retry_timer = timer_new(daemon->loop, retry_index, letters)};
    letters->index = dead_index_open(daemon->directory, daemon->journal,
                                     &(struct dead_index_handlers){on_damaged, on_bodies_requested, letters}, error);
    if (!letters->index) {
        timer_free(letters->retry_timer);
        free(letters);
        return nullptr;
    }
    apply_model(letters);
    return letters;
}

void dead_letters_start(struct dead_letters *letters, struct history *history, struct status_table *status_table,
                        void (*refreshed)(void *context), void *context)
{
    struct daemon *daemon = letters->daemon;
    letters->status_table = status_table;
    letters->refreshed = refreshed;
    letters->context = context;
    letters->compaction_timer = timer_new(daemon->loop, compact_index, letters);
    letters->marker_timer = timer_new(daemon->loop, write_barrier_marker, letters);
    letters->barrier = (struct journal_barrier){daemon->journal, .kind = RECORD_MARKER};
    letters->restorer = restorer_create(daemon, letters->index, history, request_sweep, letters);
    letters->index_sync =
        index_sync_create(daemon->loop, daemon->reader, letters->index,
                          &(struct index_sync_handlers){should_remove_message, on_swept, on_sync_stopped, letters});
}

void dead_letters_destroy(struct dead_letters *letters)
{
    index_sync_destroy(letters->index_sync);
    restorer_destroy(letters->restorer);
    dead_index_close(letters->index);
    timer_free(letters->retry_timer);
    timer_free(letters->compaction_timer);
    timer_free(letters->marker_timer);
    model_release(letters->model);
    buffer_free(&letters->uncommitted);
    free(letters);
}

struct dead_index *dead_letters_get_index(const struct dead_letters *letters)
{
    return letters->index;
}

static void end_dead_letter(struct dead_letters *letters, struct span replay_id)
{
    dead_index_mark_ended(letters->index, replay_id);
    index_sync_notify_change(letters->index_sync);
}

/* A replay's duplicate shows that the replay was settled, unless the original is still in progress. A numbered record
 * says which in `status`; otherwise the original is in progress if the destination is stuck. */
static bool is_delivered_replay(struct dead_letters *letters, const struct record *record)
{
    if (!replay_id_is_from_dead_letter(record->generation))
        return false;
    if (record->kind == RECORD_DUPLICATE && record->number.epoch != 0)
        return record->status == 1;
    if (record->kind == RECORD_DUPLICATE)
        return destination_status_get_state(status_table_get_destination(letters->status_table, record->destination))
                   .occurrence_id.size == 0;
    return record->kind == RECORD_DELIVERED || record->kind == RECORD_DROPPED;
}

static bool is_end_marker(const struct record *record)
{
    return record->kind == RECORD_MARKER && span_equals(record->destination, SPAN(TOPOLOGY_DEAD));
}

/* Whether `record` may be the delivery of an event that has a dead letter for the same route. */
static bool may_end_dead_letters(const struct dead_letters *letters, const struct record *record)
{
    return record->kind == RECORD_DELIVERED && (replay_id_is_from_history(record->generation) ||
                                                dead_index_is_in_lost_period(letters->index, record->accepted_ms));
}

static void apply_record(struct dead_letters *letters, const struct record *record, bool is_ours)
{
    struct occurrence_id replay_id_storage = replay_id_compute(record);
    struct span replay_id = occurrence_id_span(&replay_id_storage);
    if (record->kind == RECORD_DEAD) {
        dead_index_announce_letter(letters->index, record);
        index_sync_notify_dead_letter(letters->index_sync);
    } else if (record->kind == RECORD_DISCARDED) {
        end_dead_letter(letters, replay_id);
    } else if (record->kind == RECORD_REPLAYED) {
        dead_index_mark_replaying(letters->index, replay_id, is_ours, clock_get_wall_ms());
    } else if (is_end_marker(record)) {
        end_dead_letter(letters, record->occurrence_id);
    } else if (is_delivered_replay(letters, record)) {
        struct occurrence_id id = delivery_get_webhook_id(record->occurrence_id, record->route, record->generation);
        end_dead_letter(letters, occurrence_id_span(&id));
    }
    if (!may_end_dead_letters(letters, record))
        return;
    bool has_ended_lost_letter = dead_index_end_lost_letter(letters->index, replay_id);
    if (dead_index_end_delivered_letters(letters->index, record) || has_ended_lost_letter)
        index_sync_notify_change(letters->index_sync);
}

void dead_letters_apply_record(struct dead_letters *letters, const struct record *record, bool is_own,
                               int64_t steady_ms)
{
    enum record_kind kind = record->kind;
    bool was_barrier_pending = !journal_barrier_has_passed(&letters->barrier, letters->end_barrier);
    if (journal_barrier_apply_record(&letters->barrier, record, is_own, steady_ms) && was_barrier_pending)
        index_sync_notify_change(letters->index_sync);
    /* A delivery's outcome can follow its RECORD_DEAD in the same batch, before the index knows of the dead letter. */
    letters->has_uncommitted_duplicate |=
        kind == RECORD_DEAD && dead_index_may_have_duplicate(record->detail, record->generation);
    bool is_relevant = kind == RECORD_DEAD || kind == RECORD_DISCARDED || kind == RECORD_REPLAYED ||
                       is_end_marker(record) || is_delivered_replay(letters, record) ||
                       may_end_dead_letters(letters, record) ||
                       (kind == RECORD_DELIVERED && letters->has_uncommitted_duplicate);
    if (!is_relevant)
        return;
    if (letters->uncommitted.size == 0)
        record_start_batch(&letters->uncommitted, 0);
    record_add(&letters->uncommitted, record);
}

/* Records are kept until they are committed, since a dead letter whose end was lost would be restored. */
static bool commit_records(struct dead_letters *letters)
{
    struct record_reader batch;
    if (!record_open_batch(&batch, buffer_span(&letters->uncommitted)))
        return true;
    for (struct record record; record_next(&batch, &record);)
        apply_record(letters, &record, false);
    bool is_committed = dead_index_commit(letters->index);
    if (is_committed || letters->uncommitted.size > MAX_UNCOMMITTED_SIZE) {
        buffer_clear(&letters->uncommitted);
        letters->has_uncommitted_duplicate = false;
    }
    return is_committed;
}

void dead_letters_commit(struct dead_letters *letters)
{
    if (timer_is_running(letters->retry_timer))
        return;
    apply_model(letters);
    if (!commit_records(letters)) {
        timer_ensure_started(letters->retry_timer, RETRY_INTERVAL_MS);
    } else if (letters->missing_barrier != 0 &&
               journal_barrier_has_passed(&letters->barrier, letters->missing_barrier)) {
        letters->missing_barrier = 0;
        dead_index_confirm_missing(letters->index, letters->barrier_sweep_number);
        if (dead_index_commit(letters->index))
            restorer_start(letters->restorer);
        else
            index_sync_notify_change(letters->index_sync);
    }
}

void dead_letters_announce(struct dead_letters *letters, enum record_kind kind, const struct record *letter)
{
    if (kind != RECORD_REPLAYED)
        letters->end_barrier = request_barrier(letters);
    if (kind == RECORD_MARKER) {
        struct occurrence_id replay_id = replay_id_compute(letter);
        end_dead_letter(letters, occurrence_id_span(&replay_id));
        write_end_marker(letters, occurrence_id_span(&replay_id));
        return;
    }
    struct record record = *letter;
    record.kind = kind;
    record.until_ms = (int64_t)replay_id_compute_generation(letter);
    record.detail = SPAN_ABSENT;
    record.number = (struct delivery_number){};
    apply_record(letters, &record, true);
    journal_write(letters->daemon->journal, &record);
}

void dead_letters_refresh(struct dead_letters *letters)
{
    apply_model(letters);
    index_sync_refresh(letters->index_sync);
}

bool dead_letters_is_refreshing(const struct dead_letters *letters)
{
    return index_sync_is_busy(letters->index_sync);
}
