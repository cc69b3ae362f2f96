/* pool.c: Decides how many child processes exist and what each runs next. Fast runs of all owners share a few children.
 * A run that is slow or calls endpoints gets a dedicated child, but never the last child available to fast runs. Slow
 * and calling runs have separate limits, so that neither can starve the other. */
#include "common/core/script/pool.h"

#include "common/core/script/runner.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

enum {
    MAX_SHARED = 2,
    MAX_STARTING = 2,
    MAX_SLOW = 48,
    MAX_CALLING = 256, /* they mostly wait, and cost about 2 MB each */
    MAX_WAITING_PER_OWNER = 8,
    SOFT_MAX_CALLING = 64, /* beyond this, only an owner that has no child gets one */
    MAX_RUNNERS = MAX_SLOW + MAX_CALLING + 16,
};

struct script_pool {
    uv_loop_t *loop;
    struct script_limits limits;
    struct run_scheduler scheduler;
    struct timer *schedule_timer;
    struct script_runner *runners[MAX_RUNNERS]; /* the oldest is used first, so that surplus runners expire */
    size_t runner_count;
};

struct runner_counts {
    int by_state[RUNNER_STATE_COUNT];
};

/* Also destroys the runners that have ended. */
static struct runner_counts count_runners(struct script_pool *pool)
{
    struct runner_counts counts = {};
    size_t kept = 0;
    for (size_t i = 0; i < pool->runner_count; i++) {
        enum runner_state state = runner_get_state(pool->runners[i]);
        counts.by_state[state]++;
        if (state == RUNNER_ENDED || state == RUNNER_FAILED)
            runner_destroy(pool->runners[i]);
        else
            pool->runners[kept++] = pool->runners[i];
    }
    pool->runner_count = kept;
    return counts;
}

/* A shared child becomes dedicated when its run turns out slow, which can exceed MAX_SLOW. */
static void evict_surplus_runners(struct script_pool *pool, struct runner_counts *counts)
{
    for (size_t i = pool->runner_count; i > 0 && counts->by_state[RUNNER_SLOW] > MAX_SLOW; i--)
        counts->by_state[RUNNER_SLOW] -= runner_evict(pool->runners[i - 1]);
}

static struct script_runner *claim_idle_runner(struct script_pool *pool, struct runner_counts *counts,
                                               enum runner_state next_state)
{
    counts->by_state[RUNNER_IDLE]--;
    counts->by_state[next_state]++;
    struct script_runner **runner = pool->runners;
    while (runner_get_state(*runner) != RUNNER_IDLE)
        runner++;
    return *runner;
}

static void assign_own_child(struct script_pool *pool, struct runner_counts *counts, struct script_owner *owner)
{
    runner_take_one(claim_idle_runner(pool, counts, runner_get_dedicated_state(TAILQ_FIRST(&owner->queue))), owner);
}

static bool has_capacity(const struct runner_counts *counts, const struct script_owner *owner)
{
    if (runner_get_dedicated_state(TAILQ_FIRST(&owner->queue)) == RUNNER_SLOW)
        return counts->by_state[RUNNER_SLOW] < MAX_SLOW;
    return owner->waiting < MAX_WAITING_PER_OWNER &&
           counts->by_state[RUNNER_CALLING] < (owner->waiting > 0 ? SOFT_MAX_CALLING : MAX_CALLING);
}

static bool has_fast_runs(const struct run_scheduler *scheduler)
{
    const struct script_owner *owner = TAILQ_FIRST(&scheduler->ready);
    while (owner && run_scheduler_needs_own_child(owner))
        owner = TAILQ_NEXT(owner, link);
    return owner != nullptr;
}

/* Both serve_* functions return how many more children they could use. */
static int serve_fast_runs(struct script_pool *pool, struct runner_counts *counts)
{
    while (counts->by_state[RUNNER_SHARED] < MAX_SHARED && has_fast_runs(&pool->scheduler)) {
        if (counts->by_state[RUNNER_IDLE] == 0)
            return 1;
        runner_take_batch(claim_idle_runner(pool, counts, RUNNER_SHARED));
    }
    return 0;
}

static int serve_other_runs(struct script_pool *pool, struct runner_counts *counts)
{
    int needed = 0;
    struct script_owner *owner = TAILQ_FIRST(&pool->scheduler.ready);
    for (struct script_owner *next; owner && needed < MAX_STARTING; owner = next) {
        next = TAILQ_NEXT(owner, link);
        if (!run_scheduler_needs_own_child(owner) || !has_capacity(counts, owner))
            continue;
        if (counts->by_state[RUNNER_IDLE] > (counts->by_state[RUNNER_SHARED] > 0 ? 0 : 1))
            assign_own_child(pool, counts, owner);
        else
            needed++;
    }
    return needed;
}

/* If no child can be started and none will be free soon, uses the idle child held in reserve, or else fails one run. */
static void handle_start_failure(struct script_pool *pool, struct runner_counts *counts, struct error *cause)
{
    struct script_owner *owner = TAILQ_FIRST(&pool->scheduler.ready);
    if (!owner || counts->by_state[RUNNER_SHARED] > 0)
        return;
    timer_ensure_started(pool->schedule_timer, 0);
    if (counts->by_state[RUNNER_IDLE] > 0) {
        assign_own_child(pool, counts, owner);
        return;
    }
    error_prefix(cause, "no process could be started for it");
    run_scheduler_rotate_owner(&pool->scheduler, owner);
    run_fail(TAILQ_FIRST(&owner->queue), 0, cause->text, true);
}

static void schedule_runs(void *context)
{
    struct script_pool *pool = context;
    struct runner_counts counts = count_runners(pool);
    evict_surplus_runners(pool, &counts);
    runner_grant_memory(&pool->scheduler.calling_memory);
    runner_grant_memory(&pool->scheduler.computing_memory);
    int needed = serve_fast_runs(pool, &counts);
    needed += serve_other_runs(pool, &counts);

    struct error cause;
    bool can_start = counts.by_state[RUNNER_FAILED] == 0 || error_set(&cause, "it ended at once");
    for (int i = counts.by_state[RUNNER_STARTING]; can_start && i < needed && pool->runner_count < MAX_RUNNERS; i++) {
        struct script_runner *runner =
            runner_start(pool->loop, pool->limits, &pool->scheduler, pool->schedule_timer, &cause);
        can_start = runner != nullptr;
        if (runner)
            pool->runners[pool->runner_count++] = runner;
    }
    if (!can_start && needed > 0)
        handle_start_failure(pool, &counts, &cause);
}

struct script_pool *script_pool_create(uv_loop_t *loop, struct script_limits limits)
{
    struct script_pool *pool = memory_new(sizeof *pool);
    pool->loop = loop;
    pool->limits = limits;
    run_scheduler_init(&pool->scheduler);
    pool->schedule_timer = timer_new(loop, schedule_runs, pool);
    return pool;
}

void script_pool_destroy(struct script_pool *pool)
{
    if (!pool)
        return;
    for (size_t i = 0; i < pool->runner_count; i++)
        runner_destroy(pool->runners[i]);
    run_scheduler_free(&pool->scheduler);
    timer_free(pool->schedule_timer);
    free(pool);
}

void script_pool_set_limits(struct script_pool *pool, struct script_limits limits)
{
    if (limits.time_ms == pool->limits.time_ms && limits.memory == pool->limits.memory)
        return;
    pool->limits = limits;
    for (size_t i = 0; i < pool->runner_count; i++)
        runner_retire(pool->runners[i]);
}

struct script_run *script_pool_run(struct script_pool *pool, const char *owner, const struct script *script,
                                   const struct event *event, const struct script_handlers *handlers, void *context)
{
    struct script_run *run = run_scheduler_add(&pool->scheduler, owner);
    run->pool = pool;
    run->script = script;
    run->event = *event;
    run->handlers = handlers;
    run->context = context;
    timer_ensure_started(pool->schedule_timer, 0);
    return run;
}

void script_run_reply(struct script_run *run, const struct script_reply *reply)
{
    runner_reply(run, reply);
}

void script_run_cancel(struct script_run *run)
{
    timer_ensure_started(run->pool->schedule_timer, 0);
    if (run->state == RUN_QUEUED)
        run_scheduler_remove(run);
    else
        runner_cancel(run);
}
