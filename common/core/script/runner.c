#include "common/core/script/runner.h"

#include <inttypes.h>
#include <sys/wait.h>

#include "common/core/script/process.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"

enum { IDLE_MS = 20000, BATCH_RUNS = 128, BATCH_BYTES = 160 << 10 };

struct script_runner {
    enum runner_state state;
    struct script_process *process;
    struct timer *expiry_timer, *schedule_timer;
    struct run_scheduler *scheduler;
    int64_t limit_ms;
    size_t memory_limit;
    struct memory_reservation reservation; /* of the run in progress */
    struct run_list batch;                 /* the first is the one in progress */
    struct script_owner *last_served;      /* in this batch */
    bool is_used, is_slow, is_retired;
    bool has_exited; /* with `exit_status`; a run that waits for a reply fails only after the reply */
    int exit_status;
};

static void set_state(struct script_runner *runner, enum runner_state state)
{
    runner->state = state;
    timer_ensure_started(runner->schedule_timer, 0);
    if (state == RUNNER_IDLE)
        timer_start(runner->expiry_timer, IDLE_MS);
    else
        timer_stop(runner->expiry_timer);
}

enum runner_state runner_get_dedicated_state(const struct script_run *run)
{
    return script_calls_out(run->script) ? RUNNER_CALLING : RUNNER_SLOW;
}

static struct script_run *pop_first_run(struct script_runner *runner)
{
    struct script_run *run = TAILQ_FIRST(&runner->batch);
    TAILQ_REMOVE(&runner->batch, run, link);
    runner->last_served = run->owner;
    return run;
}

/* Requeues the runs after `kept`, or all if it is NULL. Owners that were not served go first next time. */
static void requeue_runs(struct script_runner *runner, const struct script_run *kept)
{
    for (struct script_run *run; (run = TAILQ_LAST(&runner->batch, run_list)) != kept;) {
        TAILQ_REMOVE(&runner->batch, run, link);
        if (run->handlers)
            run_scheduler_set_state(run, RUN_QUEUED);
        else
            run_scheduler_remove(run);
    }
    if (runner->last_served)
        run_scheduler_rotate_owner(runner->scheduler, runner->last_served);
}

static void stop_runner(struct script_runner *runner)
{
    process_kill(runner->process);
    memory_reservation_release(&runner->reservation);
    requeue_runs(runner, nullptr);
    set_state(runner, runner->has_exited ? RUNNER_ENDED : RUNNER_ENDING);
}

static void on_idle(struct script_runner *runner)
{
    requeue_runs(runner, nullptr);
    runner->is_slow = false;
    set_state(runner, RUNNER_IDLE);
    if (runner->is_retired)
        stop_runner(runner);
}

static void on_log(const struct script_run *run, struct span text)
{
    AUTO_BUFFER line = {};
    buffer_add(&line, text);
    if (run->handlers && run->handlers->redact)
        run->handlers->redact(run->context, &line);
    log_info("script of %s: %s", run->owner->name, buffer_text(&line));
    if (run->handlers && run->handlers->log)
        run->handlers->log(run->context, buffer_span(&line));
}

static void on_slow(struct script_runner *runner, struct script_run *run)
{
    runner->is_slow = true;
    run->owner->speed = SPEED_SLOW;
    requeue_runs(runner, run);
    if (run->handlers)
        set_state(runner, runner_get_dedicated_state(run));
    else
        stop_runner(runner); /* cancelled, so its script may have been freed */
}

static void on_timeout(struct script_runner *runner)
{
    struct script_run *run = pop_first_run(runner);
    struct error cause;
    error_set(&cause, "it passed the time limit of %" PRId64 " ms", runner->limit_ms);
    stop_runner(runner);
    run_fail(run, 0, cause.text, false);
}

static void on_call(struct script_runner *runner, struct script_run *run, struct script_call call)
{
    run_scheduler_set_state(run, RUN_WAITING);
    timer_ensure_started(runner->schedule_timer, 0);
    run->handlers->call(run->context, &call);
}

static void on_memory_request(struct script_runner *runner, const struct script_run *run)
{
    struct run_scheduler *scheduler = runner->scheduler;
    memory_budget_request(runner->state == RUNNER_CALLING ? &scheduler->calling_memory : &scheduler->computing_memory,
                          &runner->reservation, run->owner, runner->memory_limit);
    timer_ensure_started(runner->schedule_timer, 0);
}

static void on_memory_usage(struct script_runner *runner, struct span payload)
{
    size_t size;
    memcpy(&size, payload.data, sizeof size);
    memory_reservation_shrink(&runner->reservation, size);
}

static void on_frame(void *context, struct script_frame frame)
{
    struct script_runner *runner = context;
    struct script_run *run = TAILQ_FIRST(&runner->batch);
    if (frame.type == FRAME_IDLE) {
        on_idle(runner);
    } else if (frame.type == FRAME_OUTCOME) {
        run->owner->speed = runner->is_slow ? SPEED_SLOW : SPEED_FAST;
        timer_ensure_started(runner->schedule_timer, 0);
        memory_reservation_release(&runner->reservation);
        run_finish(pop_first_run(runner), frame.payload);
    } else if (frame.type == FRAME_CALL) {
        on_call(runner, run, protocol_read_call(frame.payload));
    } else if (frame.type == FRAME_LOG) {
        on_log(run, frame.payload);
    } else if (frame.type == FRAME_SLOW) {
        on_slow(runner, run);
    } else if (frame.type == FRAME_TIMEOUT) {
        on_timeout(runner);
    } else if (frame.type == FRAME_MEMORY_REQUEST) {
        on_memory_request(runner, run);
    } else if (frame.type == FRAME_MEMORY_USAGE) {
        on_memory_usage(runner, frame.payload);
    }
}

/* Any run of the batch may have caused the exit, or none, so each is retried once. A run that may have called an
 * endpoint is not retried here: the caller decides whether to repeat its calls. */
static void handle_exit(struct script_runner *runner)
{
    struct script_run *run = TAILQ_FIRST(&runner->batch);
    if (run && run->handlers && (run->is_crash_retry || script_calls_out(run->script))) {
        int signal = WIFSIGNALED(runner->exit_status) ? WTERMSIG(runner->exit_status) : 0;
        struct error cause;
        error_set(&cause, "its process ended (%s)", signal ? strsignal(signal) : "it exited");
        bool is_retryable = signal == SIGKILL && !run->is_crash_retry;
        run_fail(pop_first_run(runner), 0, cause.text, is_retryable);
    }
    TAILQ_FOREACH (run, &runner->batch, link)
        run->is_crash_retry = true;
    stop_runner(runner);
}

static void on_ended(void *context, int status)
{
    struct script_runner *runner = context;
    const struct script_run *run = TAILQ_FIRST(&runner->batch);
    runner->has_exited = true;
    runner->exit_status = status;
    if (runner->state == RUNNER_STARTING)
        set_state(runner, RUNNER_FAILED);
    else if (!run || run->state != RUN_WAITING)
        handle_exit(runner);
}

static void on_expiry(void *context)
{
    struct script_runner *runner = context;
    if (runner->has_exited)
        handle_exit(runner);
    else
        stop_runner(runner);
}

struct script_runner *runner_start(uv_loop_t *loop, struct script_limits limits, struct run_scheduler *scheduler,
                                   struct timer *schedule_timer, struct error *error)
{
    static const struct process_handlers handlers = {on_frame, on_ended};
    struct script_runner *runner = memory_new(sizeof *runner);
    *runner = (struct script_runner){.schedule_timer = schedule_timer,
                                     .scheduler = scheduler,
                                     .limit_ms = limits.time_ms,
                                     .memory_limit = limits.memory,
                                     .reservation.context = runner};
    TAILQ_INIT(&runner->batch);
    runner->process = process_start(loop, limits, &handlers, runner, error);
    if (!runner->process) {
        free(runner);
        return nullptr;
    }
    runner->expiry_timer = timer_new(loop, on_expiry, runner);
    return runner;
}

void runner_destroy(struct script_runner *runner)
{
    memory_reservation_release(&runner->reservation);
    requeue_runs(runner, nullptr);
    process_destroy(runner->process);
    timer_free(runner->expiry_timer);
    free(runner);
}

enum runner_state runner_get_state(const struct script_runner *runner)
{
    return runner->state;
}

static void add_next_run(struct script_runner *runner, struct script_owner *owner)
{
    struct script_run *run = TAILQ_FIRST(&owner->queue);
    const struct script_run *previous = TAILQ_LAST(&runner->batch, run_list);
    bool is_same_script = previous && previous->script == run->script;
    protocol_add_run(process_get_output(runner->process), is_same_script ? nullptr : script_get_program(run->script),
                     &run->event);
    run_scheduler_set_state(run, RUN_COMPUTING);
    run->runner = runner;
    TAILQ_INSERT_TAIL(&runner->batch, run, link);
}

static void send_batch(struct script_runner *runner, size_t start, enum runner_state state)
{
    protocol_end_frame(process_get_output(runner->process), start, FRAME_BATCH);
    process_send(runner->process);
    runner->last_served = nullptr;
    runner->is_used = true;
    runner->state = state;
    timer_stop(runner->expiry_timer);
}

void runner_take_one(struct script_runner *runner, struct script_owner *owner)
{
    size_t start = protocol_begin_frame(process_get_output(runner->process));
    add_next_run(runner, owner);
    send_batch(runner, start, runner_get_dedicated_state(TAILQ_FIRST(&runner->batch)));
}

/* Returns the remaining capacity. */
static int take_fast_runs(struct script_runner *runner, int capacity, bool only_known_fast)
{
    for (struct script_owner *owner = TAILQ_FIRST(&runner->scheduler->ready), *next; owner && capacity > 0;
         owner = next) {
        next = TAILQ_NEXT(owner, link);
        if (only_known_fast && owner->speed != SPEED_FAST)
            continue;
        while (capacity > 0 && !TAILQ_EMPTY(&owner->queue) && !run_scheduler_needs_own_child(owner)) {
            add_next_run(runner, owner);
            capacity = process_get_output(runner->process)->size < BATCH_BYTES ? capacity - 1 : 0;
        }
    }
    return capacity;
}

/* A new child usually replaces one that is occupied by a slow run. It starts with the owners known to be fast, so that
 * they do not wait while one looping script after another is detected. */
void runner_take_batch(struct script_runner *runner)
{
    size_t start = protocol_begin_frame(process_get_output(runner->process));
    take_fast_runs(runner, runner->is_used ? BATCH_RUNS : take_fast_runs(runner, BATCH_RUNS, true), false);
    send_batch(runner, start, RUNNER_SHARED);
}

void runner_retire(struct script_runner *runner)
{
    runner->is_retired = true;
    if (runner->state == RUNNER_IDLE)
        stop_runner(runner);
}

bool runner_evict(struct script_runner *runner)
{
    if (runner->state != RUNNER_SLOW || !runner->is_slow || TAILQ_EMPTY(&runner->batch))
        return false;
    stop_runner(runner);
    return true;
}

void runner_grant_memory(struct memory_budget *budget)
{
    for (const struct memory_reservation *granted; (granted = memory_budget_grant_next(budget));) {
        const struct script_runner *runner = granted->context;
        struct buffer *output = process_get_output(runner->process);
        protocol_end_frame(output, protocol_begin_frame(output), FRAME_MEMORY_GRANT);
        process_send(runner->process);
    }
}

void runner_reply(struct script_run *run, const struct script_reply *reply)
{
    struct script_runner *runner = run->runner;
    run_scheduler_set_state(run, RUN_COMPUTING);
    if (runner->has_exited) {
        timer_start(runner->expiry_timer, 0);
        return;
    }
    struct buffer *output = process_get_output(runner->process);
    size_t start = protocol_begin_frame(output);
    protocol_add_reply(output, reply);
    protocol_end_frame(output, start, FRAME_REPLY);
    process_send(runner->process);
}

/* In a shared child the run continues and its result is discarded: killing the child would cost other runs more. */
void runner_cancel(struct script_run *run)
{
    run->handlers = nullptr;
    if (run->runner->state != RUNNER_SHARED)
        stop_runner(run->runner);
}
