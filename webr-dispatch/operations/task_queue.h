/* task_queue.h: a queue of long-running tasks, which run one at a time in short steps and report their progress. */
#pragma once

#include <uv.h>

#include "common/lib/base/buffer.h"

struct task_queue;

enum { TASK_MAX_COUNTERS = 5 };

struct task {
    const char *kind;
    bool is_dry_run;
    /* Does a bounded amount of work, then calls task_continue or task_finish, now or later. */
    void (*run_step)(struct task *task);
    void (*free_state)(void *state);
    void *state;

    uint64_t total, done, refused;
    /* Counters specific to `kind`. The names are static, and the array is NULL-terminated. */
    const char *const *counter_names;
    uint64_t counters[TASK_MAX_COUNTERS];
    char *error; /* the first error */

    struct task_queue *queue;
    char id[17];
    bool is_finished;
};

struct task_queue *task_queue_create(uv_loop_t *loop);
void task_queue_destroy(struct task_queue *queue);

/* Copies `task` and assigns it an id. The queue retains the latest 100 finished tasks. */
struct task *task_queue_add(struct task_queue *queue, const struct task *task);
const struct task *task_queue_find(const struct task_queue *queue, const char *id);
bool task_queue_is_idle(const struct task_queue *queue);
/* Calls `finished` once, when the running task finishes. Replaces any earlier callback. */
void task_queue_set_finish_callback(struct task_queue *queue, void (*finished)(void *context), void *context);

void task_continue(struct task *task);
void task_continue_after(struct task *task, int64_t delay_ms);
void task_finish(struct task *task);
/* Only the first error is kept. */
void task_set_error(struct task *task, const char *cause);
void task_write_json(struct buffer *out, const struct task *task);
