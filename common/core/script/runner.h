/* runner.h: A child process and its batch of runs. Every run leaves the runner done, cancelled or requeued. */
#pragma once

#include "common/core/script/run_scheduler.h"

enum runner_state {
    RUNNER_STARTING,
    RUNNER_IDLE,
    RUNNER_SHARED,  /* has fast runs of any owners */
    RUNNER_SLOW,    /* has one slow run that makes no calls */
    RUNNER_CALLING, /* has one run that may call endpoints */
    RUNNER_ENDING,
    RUNNER_ENDED,  /* to be destroyed */
    RUNNER_FAILED, /* to be destroyed; the child never started */
    RUNNER_STATE_COUNT,
};

struct script_runner;
struct timer;

/* The runner starts `schedule_timer` with no delay whenever its state or the scheduler changes. */
[[nodiscard]] struct script_runner *runner_start(uv_loop_t *loop, struct script_limits limits,
                                                 struct run_scheduler *scheduler, struct timer *schedule_timer,
                                                 struct error *error);
/* Requeues its runs. */
void runner_destroy(struct script_runner *runner);
enum runner_state runner_get_state(const struct script_runner *runner);

enum runner_state runner_get_dedicated_state(const struct script_run *run);

/* Both need an idle runner. The first starts one ready owner's next run; the second, as many fast runs as fit. */
void runner_take_one(struct script_runner *runner, struct script_owner *owner);
void runner_take_batch(struct script_runner *runner);
/* Stops the runner as soon as it is idle. */
void runner_retire(struct script_runner *runner);
/* Stops a runner whose run proved slow and makes no calls, and requeues the run. Returns false for any other runner. */
bool runner_evict(struct script_runner *runner);

/* Resumes the runs that wait for memory and now fit in `budget`. */
void runner_grant_memory(struct memory_budget *budget);

void runner_reply(struct script_run *run, const struct script_reply *reply);
void runner_cancel(struct script_run *run);
