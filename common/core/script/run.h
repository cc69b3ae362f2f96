/* run.h: One run of a script, from script_pool_run until its `done` callback. */
#pragma once

#include <sys/queue.h>

#include "common/core/script/pool.h"

enum run_state { RUN_QUEUED, RUN_COMPUTING, RUN_WAITING /* for the reply to a call */ };

struct script_run {
    TAILQ_ENTRY(script_run) link; /* in its owner's queue, or in its runner's batch */
    enum run_state state;
    struct script_pool *pool;
    struct run_scheduler *scheduler;
    struct script_owner *owner;
    struct script_runner *runner; /* unset while queued */
    const struct script *script;
    struct event event;
    const struct script_handlers *handlers; /* NULL once cancelled */
    void *context;
    bool is_crash_retry; /* its child process died, so it is run once more, alone */
};

TAILQ_HEAD(run_list, script_run);

/* Both remove the run from the scheduler, free it, and then call `done` unless it was cancelled. */
void run_finish(struct script_run *run, struct span outcome_payload);
void run_fail(struct script_run *run, size_t line, const char *cause, bool is_retryable);
