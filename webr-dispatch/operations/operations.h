/* operations.h: the state that the operators' API and its tasks share. */
#pragma once

#include "common/lib/amqp/confirmed_publisher.h"
#include "common/lib/loop/waiters.h"
#include "webr-dispatch/operations/task_queue.h"
#include "webr-dispatch/recorder/recorder.h"

enum { OUTCOMES_WAIT_KEY = REFRESH_SCOPE_COUNT };

struct operations {
    struct daemon *daemon;
    struct dispatcher *dispatcher;
    struct recorder *recorder;
    struct history *history;
    struct accounting *accounting;
    struct status_table *status_table;
    struct dead_index *dead_index;
    struct task_queue *tasks;
    struct waiters *waiters;                        /* keyed by refresh_scope, or OUTCOMES_WAIT_KEY */
    struct timer *replay_timeout_timer;             /* for replays of dead letters */
    struct playground *playground;                  /* not owned */
    struct dispatcher_backup *backup;               /* in progress, or NULL */
    struct router *router;                          /* see operations_get_router */
    struct confirmed_publisher *dispatch_publisher; /* created on first use */
    uint64_t batch_count;                           /* journal batches read so far */
    bool is_draining;
};

[[nodiscard]] struct operations *operations_create(struct daemon *daemon, struct error *error);
/* Accepts NULL. Call before destroying the dispatcher and the listener. */
void operations_destroy(struct operations *ops);

/* See recorder_attach. */
void operations_attach_dispatcher(struct operations *ops, struct dispatcher *dispatcher);

void operations_apply_model(struct operations *ops);
/* Responds to the calls that are long-polling. */
void operations_drain(struct operations *ops);

const struct model *operations_get_model(const struct operations *ops);
/* Returns a router for the current model, separate from the dispatcher's. */
struct router *operations_get_router(struct operations *ops);
/* Returns the status table's state; `removed` for a backlog of a destination not in the model; or `blocked` (its queue
 * rejects messages) or `unknown` (outcomes are unreadable), with the cause in `*detail`, which is otherwise NULL. */
const char *operations_get_state_name(struct operations *ops, struct span name, const char **detail);

/* Queues `deliveries` through the dispatcher, and finishes the replays when the running task ends. */
void operations_queue_replay(struct operations *ops, const char *destination, const struct delivery *deliveries,
                             size_t count, void (*queued)(void *context), void *context);
/* Likewise for dispatcher_resume_replay. */
void operations_resume_replay(struct operations *ops, struct span destination);
