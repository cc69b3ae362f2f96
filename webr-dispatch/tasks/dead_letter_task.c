#include "webr-dispatch/tasks/dead_letter_task.h"

#include "common/core/broker/topology.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "webr-dispatch/dead/replay_id.h"
#include "webr-dispatch/tasks/discard_check.h"

enum { LETTERS_PER_STEP = 256, BYTES_PER_STEP = 1 << 20 };
enum { REPLAY_TIMEOUT_MS = 10000 };
/* Waiting for the index to be rebuilt, or to fetch bodies from the broker. */
enum { INDEX_POLL_MS = 50, INDEX_TIMEOUT_MS = 10 * 60 * 1000 };

enum { COUNTER_ALREADY_QUEUED = 0, COUNTER_TOO_LATE = 0 };
static const char *const counter_names[][2] = {[DEAD_LETTER_ACTION_REPLAY] = {"already_queued"},
                                               [DEAD_LETTER_ACTION_DISCARD] = {"too_late"}};

struct batched_dead_letter {
    struct dead_letter letter; /* `reason` is not copied */
    enum replay_target target;
    bool is_replaying;
};

struct dead_letter_task {
    struct operations *ops;
    struct task *task;
    enum dead_letter_action action;
    struct dead_letter_selection selection;
    struct arena strings;
    struct buffer cursor;
    uint64_t repair_count; /* the index's repair count for which selection.last_serial is valid */
    int64_t waiting_since_ms;
    bool has_requested_bodies, has_seen_repair;
    struct occurrence_id bodiless_id,
        requested_id; /* the dead letter whose body is awaited; the first of the last request */

    /* State of the current step. */
    size_t seen_count, unconfirmed_count;
    FIFO(struct batched_dead_letter) batch;
    struct arena batch_arena;
    size_t batch_bytes;
    struct discard_check *discard_check;
    struct discard_result discard_result;
    bool is_failed, needs_body, is_discard_confirmed;
};

static bool is_resend(const struct dead_letter_task *run)
{
    return run->selection.replayed_before_ms != 0;
}

static void add_to_batch(struct dead_letter_task *run, const struct listed_dead_letter *listed,
                         enum replay_target target)
{
    const struct dead_letter *letter = &listed->letter;
    AUTO_BUFFER pack = {};
    pack_start(&pack, 0);
    pack_add(&pack, &letter->delivery);
    struct batched_dead_letter *copy = fifo_push(&run->batch);
    *copy = (struct batched_dead_letter){
        {.destination = arena_copy_span(&run->batch_arena, letter->destination)}, target, listed->is_replaying};
    struct pack_reader reader;
    (void)pack_open(&reader, arena_copy_span(&run->batch_arena, buffer_span(&pack)), nullptr);
    pack_next(&reader, &copy->letter.delivery, nullptr);
    run->batch_bytes += pack.size;
}

enum replay_target dead_letter_task_get_target(struct operations *ops, const struct listed_dead_letter *listed,
                                               struct error *error)
{
    AUTO_BUFFER members = {};
    enum replay_target target = REPLAY_TARGET_NONE;
    if (dead_index_read_members(ops->dead_index, listed->letter.destination, &members))
        target = replay_check_get_target(listed, buffer_span(&members), operations_get_model(ops), error);
    else
        error_set(error, "dead.db cannot be read");
    if (target == REPLAY_TARGET_NONE)
        error_prefix(error, "dead letter %.*s cannot be replayed", SPAN_PRINT(occurrence_id_span(&listed->id)));
    return target;
}

static bool on_dead_letter(void *context, const struct listed_dead_letter *listed)
{
    struct dead_letter_task *run = context;
    struct task *task = run->task;
    struct error error;
    bool is_replay = run->action == DEAD_LETTER_ACTION_REPLAY;
    enum replay_target target = REPLAY_TARGET_NONE;
    if (is_replay && listed->is_replaying && !is_resend(run)) {
        task->done++;
        task->counters[COUNTER_ALREADY_QUEUED]++;
        if (!task->is_dry_run)
            operations_resume_replay(run->ops, listed->letter.destination);
    } else if (is_replay && (target = dead_letter_task_get_target(run->ops, listed, &error)) == REPLAY_TARGET_NONE) {
        task_set_error(task, error.text);
        task->refused++;
    } else if (is_replay && !listed->has_body && !task->is_dry_run) {
        run->needs_body = true;
        run->bodiless_id = listed->id;
        return false;
    } else {
        add_to_batch(run, listed, target);
    }
    buffer_set(&run->cursor, listed->rank);
    return ++run->seen_count < LETTERS_PER_STEP && run->batch_bytes < BYTES_PER_STEP;
}

static void schedule_next_step(struct dead_letter_task *run)
{
    fifo_free(&run->batch);
    arena_free(&run->batch_arena);
    task_continue(run->task);
}

static void end_discard_step(struct dead_letter_task *run)
{
    if (--run->unconfirmed_count > 0)
        return;
    if (!run->is_discard_confirmed) {
        task_set_error(run->task, "the broker has not confirmed the discard, which may yet take effect");
        run->is_failed = true;
    } else {
        uint64_t too_late_count = run->discard_result.too_late_count;
        run->task->done += run->batch.count - too_late_count;
        run->task->counters[COUNTER_TOO_LATE] += too_late_count;
        struct error error;
        if (run->discard_result.timed_out_destination) {
            error_set(&error,
                      "the letters have left the list, but the worker of %s has not confirmed that their "
                      "replays are cancelled",
                      run->discard_result.timed_out_destination);
            task_set_error(run->task, error.text);
        } else if (too_late_count > 0) {
            task_set_error(run->task, "too late for a letter whose replay was already sent; it has left the list");
        }
    }
    discard_check_destroy(run->discard_check);
    run->discard_check = nullptr;
    schedule_next_step(run);
}

static void on_discarded(void *context, bool is_confirmed)
{
    struct dead_letter_task *run = context;
    run->is_discard_confirmed = is_confirmed;
    end_discard_step(run);
}

static void on_discard_checked(void *context, const struct discard_result *result)
{
    struct dead_letter_task *run = context;
    run->discard_result = *result;
    end_discard_step(run);
}

static void confirm_discard(struct dead_letter_task *run)
{
    run->unconfirmed_count = 2; /* the broker's confirm, and the workers' replies */
    journal_commit(run->ops->daemon->journal, on_discarded, run);
    run->discard_check = discard_check_create(run->ops, on_discard_checked, run);
    const struct batched_dead_letter *batched;
    for (size_t i = 0; (batched = fifo_at(&run->batch, i)); i++) {
        struct record record = dead_letter_make_record(&batched->letter);
        if (batched->is_replaying)
            discard_check_add(run->discard_check, &record);
    }
    discard_check_start(run->discard_check);
}

static void complete_step(struct dead_letter_task *run)
{
    struct operations *ops = run->ops;
    const struct batched_dead_letter *batched;
    for (size_t i = 0; !run->task->is_dry_run && (batched = fifo_at(&run->batch, i)); i++) {
        struct record record = dead_letter_make_record(&batched->letter);
        bool is_replayed = batched->target == REPLAY_TARGET_DESTINATION || batched->target == REPLAY_TARGET_SUCCESSORS;
        if (is_replayed || !run->is_failed)
            recorder_announce_dead_letter(ops->recorder, is_replayed ? RECORD_REPLAYED : RECORD_DISCARDED, &record);
        /* The replays have different routes, so each that fails becomes a separate dead letter. */
        if (batched->target == REPLAY_TARGET_SUCCESSORS)
            recorder_announce_dead_letter(ops->recorder, RECORD_MARKER, &record);
        timer_ensure_started(ops->replay_timeout_timer, REPLAY_TIMEOUT_MS);
    }
    dead_index_commit(ops->dead_index);
    if (run->action == DEAD_LETTER_ACTION_DISCARD && !run->task->is_dry_run) {
        confirm_discard(run);
        return;
    }
    journal_flush(ops->daemon->journal);
    run->task->done += run->batch.count;
    schedule_next_step(run);
}

static void on_queued(void *context)
{
    struct dead_letter_task *run = context;
    if (--run->unconfirmed_count == 0)
        complete_step(run);
}

static void on_dispatched(void *context, bool is_confirmed)
{
    struct dead_letter_task *run = context;
    if (!is_confirmed) {
        task_set_error(run->task, "a dead letter is too large for the broker's dispatch queue");
        run->is_failed = true;
    }
    on_queued(run);
}

static void send_to_dispatch(struct dead_letter_task *run, const struct dead_letter *letter)
{
    struct operations *ops = run->ops;
    if (!ops->dispatch_publisher)
        ops->dispatch_publisher =
            confirmed_publisher_create(ops->daemon->loop, ops->daemon->writer, &topology_dispatch);
    AUTO_BUFFER pack = {};
    replay_check_add_pack(&pack, letter, clock_get_wall_ms());
    confirmed_publisher_send(ops->dispatch_publisher,
                             &(struct message){.content_type = SPAN(PACK_CONTENT_TYPE), .body = buffer_span(&pack)},
                             on_dispatched, run);
}

static void send_to_route(struct dead_letter_task *run, const struct dead_letter *letter, const char *destination,
                          struct span route)
{
    struct record record = dead_letter_make_record(letter);
    struct delivery replay = {letter->delivery.event, route, .replay_generation = replay_id_compute_generation(&record),
                              .deferred_filters = letter->delivery.deferred_filters};
    run->unconfirmed_count++;
    operations_queue_replay(run->ops, destination, &replay, 1, on_queued, run);
}

static void send_to_successors(struct dead_letter_task *run, struct batched_dead_letter *batched)
{
    AUTO_BUFFER members = {};
    successor_fifo successors = {};
    if (dead_index_read_members(run->ops->dead_index, batched->letter.destination, &members))
        replay_check_add_successors(&successors, &batched->letter, buffer_span(&members),
                                    operations_get_model(run->ops));
    if (successors.count == 0) {
        task_set_error(run->task, "cannot read a group's previous members from dead.db");
        batched->target = REPLAY_TARGET_NONE;
        run->is_failed = true;
    }
    const struct successor *successor;
    for (size_t i = 0; (successor = fifo_at(&successors, i)); i++)
        send_to_route(run, &batched->letter, successor->destination, span_of(successor->route));
    fifo_free(&successors);
}

static void replay_dead_letter(struct dead_letter_task *run, struct batched_dead_letter *batched)
{
    const struct dead_letter *letter = &batched->letter;
    if (batched->target == REPLAY_TARGET_DISPATCH) {
        run->unconfirmed_count++;
        send_to_dispatch(run, letter);
    } else if (batched->target == REPLAY_TARGET_SUCCESSORS) {
        send_to_successors(run, batched);
    } else {
        send_to_route(run, letter, letter->destination.data, letter->delivery.route);
    }
}

/* A rebuilt index has new serials. A replay may then include later dead letters, but a discard must not. */
static bool handle_index_repair(struct dead_letter_task *run, struct error *error)
{
    struct dead_index *index = run->ops->dead_index;
    if (run->repair_count == dead_index_get_repair_count(index))
        return true;
    run->has_requested_bodies = false;
    run->has_seen_repair = true;
    run->is_failed = run->action == DEAD_LETTER_ACTION_DISCARD;
    if (run->is_failed)
        task_set_error(run->task, "dead.db was damaged and is being rebuilt; repeat the discard");
    int64_t last_serial = dead_index_get_last_serial(index);
    if (run->is_failed || last_serial == DEAD_INDEX_UNKNOWN)
        return error_set(error, "dead.db was damaged and is not yet rebuilt");
    run->selection.last_serial = last_serial;
    run->repair_count = dead_index_get_repair_count(index);
    return true;
}

/* Returns false, with `error` set, if the task must wait for the index. */
static bool read_batch(struct dead_letter_task *run, struct error *error)
{
    struct dead_index *index = run->ops->dead_index;
    run->needs_body = false;
    run->selection.after = arena_copy_span(&run->batch_arena, buffer_span(&run->cursor));
    bool is_read =
        handle_index_repair(run, error) && dead_index_visit(index, &run->selection, on_dead_letter, run, error);
    if (run->seen_count > 0) {
        run->waiting_since_ms = 0;
        return true;
    }
    bool is_requested = run->has_requested_bodies &&
                        span_equals(occurrence_id_span(&run->bodiless_id), occurrence_id_span(&run->requested_id));
    if (run->needs_body && !is_requested) {
        run->requested_id = run->bodiless_id;
        run->has_requested_bodies = true;
        dead_index_request_bodies(index, &run->selection);
    }
    return is_read && (!run->needs_body || error_set(error, "cannot fetch a dead letter's body from the broker"));
}

static void finish_task(struct dead_letter_task *run)
{
    struct task *task = run->task;
    if (!task->is_dry_run)
        log_info("%s %ju dead letters", run->action == DEAD_LETTER_ACTION_REPLAY ? "replayed" : "discarded",
                 (uintmax_t)task->done);
    if (run->has_requested_bodies)
        dead_index_request_bodies(run->ops->dead_index, nullptr);
    uint64_t handled_count =
        task->done + task->refused + (run->action == DEAD_LETTER_ACTION_DISCARD ? task->counters[COUNTER_TOO_LATE] : 0);
    if (run->has_seen_repair && handled_count < task->total)
        task_set_error(task, "dead.db was damaged, and has fewer of the selected letters since it was rebuilt");
    else if (!run->is_failed)
        task->total = handled_count;
    if (run->action == DEAD_LETTER_ACTION_REPLAY && !task->is_dry_run && task->done == 0)
        task_set_error(task, "there is no such dead letter to replay");
    task_finish(task);
}

static void run_step(struct task *task)
{
    struct dead_letter_task *run = task->state;
    run->task = task;
    run->seen_count = run->batch_bytes = 0;
    struct error error;
    if (task->total > 0 && !run->is_failed && !read_batch(run, &error) && !run->is_failed) {
        run->waiting_since_ms = run->waiting_since_ms ? run->waiting_since_ms : clock_get_steady_ms();
        if (clock_get_steady_ms() - run->waiting_since_ms < INDEX_TIMEOUT_MS) {
            arena_free(&run->batch_arena);
            task_continue_after(task, INDEX_POLL_MS);
            return;
        }
        task_set_error(task, error.text);
        run->is_failed = true;
    }
    if (run->seen_count == 0) {
        finish_task(run);
        return;
    }
    run->unconfirmed_count = 1;
    for (size_t i = 0; i < run->batch.count && run->action == DEAD_LETTER_ACTION_REPLAY && !task->is_dry_run; i++)
        replay_dead_letter(run, fifo_at(&run->batch, i));
    on_queued(run);
}

static void free_task_state(void *state)
{
    struct dead_letter_task *run = state;
    discard_check_destroy(run->discard_check);
    fifo_free(&run->batch);
    arena_free(&run->batch_arena);
    arena_free(&run->strings);
    buffer_free(&run->cursor);
    free(run);
}

struct task *dead_letter_task_start(struct operations *ops, enum dead_letter_action action,
                                    const struct dead_letter_selection *selection, bool is_dry_run)
{
    int64_t last_serial = dead_index_get_last_serial(ops->dead_index),
            total = dead_index_count(ops->dead_index, selection);
    if (last_serial == DEAD_INDEX_UNKNOWN || total == DEAD_INDEX_UNKNOWN)
        return nullptr;
    struct dead_letter_task *run = memory_new(sizeof *run);
    *run = (struct dead_letter_task){.ops = ops, .action = action, .selection = *selection};
    run->selection.ids = arena_copy_span(&run->strings, selection->ids);
    run->selection.destination = arena_copy_span(&run->strings, selection->destination);
    run->selection.last_serial = last_serial;
    run->repair_count = dead_index_get_repair_count(ops->dead_index);
    return task_queue_add(ops->tasks,
                          &(struct task){.kind = action == DEAD_LETTER_ACTION_REPLAY ? "dead_replay" : "dead_discard",
                                         .is_dry_run = is_dry_run,
                                         .run_step = run_step,
                                         .free_state = free_task_state,
                                         .state = run,
                                         .counter_names = counter_names[action],
                                         .total = (uint64_t)total});
}

static bool is_idle(struct operations *ops, const struct destination *destination)
{
    const struct destination_status *status =
        status_table_get_destination(ops->status_table, span_of(destination->name));
    return status->is_counted && status->backlog == 0 &&
           strcmp(status_table_get_state_name(ops->status_table, destination), "flowing") == 0;
}

static void resend_overdue_replays(void *context)
{
    struct operations *ops = context;
    if (!dead_index_has_own_replays(ops->dead_index))
        return;
    const struct model *model = operations_get_model(ops);
    bool may_send = task_queue_is_idle(ops->tasks);
    for (size_t i = 0; may_send && i < model->destination_count; i++) {
        struct dead_letter_selection overdue = {.destination = span_of(model->destinations[i].name),
                                                .replayed_before_ms = clock_get_wall_ms() - REPLAY_TIMEOUT_MS};
        if (is_idle(ops, &model->destinations[i]) &&
            dead_index_count_by_destination(ops->dead_index, overdue.destination) > 0 &&
            dead_index_count(ops->dead_index, &overdue) > 0)
            dead_letter_task_start(ops, DEAD_LETTER_ACTION_REPLAY, &overdue, false);
    }
    recorder_refresh(ops->recorder, REFRESH_STATUS);
    timer_start(ops->replay_timeout_timer, REPLAY_TIMEOUT_MS);
}

void dead_letter_task_start_resend_timer(struct operations *ops)
{
    ops->replay_timeout_timer = timer_new(ops->daemon->loop, resend_overdue_replays, ops);
    timer_start(ops->replay_timeout_timer, REPLAY_TIMEOUT_MS);
}
