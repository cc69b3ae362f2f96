/* run_scheduler.h: Unfinished script runs, queued by owner and scheduled round-robin. No I/O. An owner is ready while
 * it has a queued run and none of its runs is computing, which limits it to one CPU and keeps its runs in order. */
#pragma once

#include "common/core/script/memory_budget.h"
#include "common/core/script/run.h"
#include "common/lib/base/map.h"

struct script_owner {
    TAILQ_ENTRY(script_owner) link;
    struct run_list queue;
    int computing, waiting;
    bool is_ready;
    enum { SPEED_UNKNOWN, SPEED_FAST, SPEED_SLOW } speed; /* of its latest run */
    char name[];
};

struct run_scheduler {
    struct map owners;
    TAILQ_HEAD(, script_owner) ready;
    /* Separate budgets, so a run without calls never waits for memory held by a run blocked on an endpoint. */
    struct memory_budget calling_memory, computing_memory;
};

void run_scheduler_init(struct run_scheduler *scheduler);
/* Frees the queued runs too. */
void run_scheduler_free(struct run_scheduler *scheduler);

/* Appends a zeroed run to the owner's queue. */
struct script_run *run_scheduler_add(struct run_scheduler *scheduler, const char *owner_name);
/* A run that returns to RUN_QUEUED goes to the front of its owner's queue. */
void run_scheduler_set_state(struct script_run *run, enum run_state state);
/* Frees the run. */
void run_scheduler_remove(struct script_run *run);
/* Moves a ready owner to the end of the ready list. */
void run_scheduler_rotate_owner(struct run_scheduler *scheduler, struct script_owner *owner);

/* Whether the owner's next run would delay other runs in a shared child process. */
bool run_scheduler_needs_own_child(const struct script_owner *owner);
