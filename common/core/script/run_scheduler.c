#include "common/core/script/run_scheduler.h"

#include <assert.h>

#include "common/lib/base/list.h"
#include "common/lib/base/memory.h"

void run_scheduler_init(struct run_scheduler *scheduler)
{
    *scheduler = (struct run_scheduler){};
    TAILQ_INIT(&scheduler->ready);
    memory_budget_init(&scheduler->calling_memory);
    memory_budget_init(&scheduler->computing_memory);
}

static void free_owner(void *value)
{
    struct script_owner *owner = value;
    TAILQ_FOREACH_SAFE (run, &owner->queue, link)
        free(run);
    free(owner);
}

void run_scheduler_free(struct run_scheduler *scheduler)
{
    map_free(&scheduler->owners, free_owner);
}

static void update_readiness(struct run_scheduler *scheduler, struct script_owner *owner, bool goes_first)
{
    bool is_ready = owner->computing == 0 && !TAILQ_EMPTY(&owner->queue);
    if (is_ready == owner->is_ready)
        return;
    owner->is_ready = is_ready;
    if (!is_ready)
        TAILQ_REMOVE(&scheduler->ready, owner, link);
    else if (goes_first)
        TAILQ_INSERT_HEAD(&scheduler->ready, owner, link);
    else
        TAILQ_INSERT_TAIL(&scheduler->ready, owner, link);
}

/* Owners are never removed, to record which are slow. Their number is bounded by the configuration. */
static struct script_owner *get_or_create_owner(struct run_scheduler *scheduler, struct span name)
{
    struct script_owner *owner = map_get(&scheduler->owners, name);
    if (!owner) {
        owner = memory_new(sizeof *owner + name.size + 1);
        memcpy(owner->name, name.data, name.size);
        TAILQ_INIT(&owner->queue);
        map_put(&scheduler->owners, name, owner);
    }
    return owner;
}

struct script_run *run_scheduler_add(struct run_scheduler *scheduler, const char *owner_name)
{
    struct script_run *run = memory_new(sizeof *run);
    run->scheduler = scheduler;
    run->owner = get_or_create_owner(scheduler, span_of(owner_name));
    TAILQ_INSERT_TAIL(&run->owner->queue, run, link);
    update_readiness(run->scheduler, run->owner, false);
    return run;
}

static void leave_state(struct script_run *run)
{
    if (run->state == RUN_QUEUED)
        TAILQ_REMOVE(&run->owner->queue, run, link);
    assert(run->state != RUN_COMPUTING || run->owner->computing > 0);
    assert(run->state != RUN_WAITING || run->owner->waiting > 0);
    run->owner->computing -= run->state == RUN_COMPUTING;
    run->owner->waiting -= run->state == RUN_WAITING;
}

void run_scheduler_set_state(struct script_run *run, enum run_state state)
{
    leave_state(run);
    run->state = state;
    if (state == RUN_QUEUED)
        TAILQ_INSERT_HEAD(&run->owner->queue, run, link);
    run->owner->computing += state == RUN_COMPUTING;
    run->owner->waiting += state == RUN_WAITING;
    update_readiness(run->scheduler, run->owner, state == RUN_QUEUED);
}

void run_scheduler_remove(struct script_run *run)
{
    leave_state(run);
    update_readiness(run->scheduler, run->owner, false);
    free(run);
}

void run_scheduler_rotate_owner(struct run_scheduler *scheduler, struct script_owner *owner)
{
    if (owner->is_ready) {
        TAILQ_REMOVE(&scheduler->ready, owner, link);
        TAILQ_INSERT_TAIL(&scheduler->ready, owner, link);
    }
}

bool run_scheduler_needs_own_child(const struct script_owner *owner)
{
    const struct script_run *next = TAILQ_FIRST(&owner->queue);
    return owner->speed == SPEED_SLOW || next->is_crash_retry || script_calls_out(next->script);
}
