/* worker_context.h: The services that all of a worker's deliveries share. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "common/core/dead_letter/dead_letter_queue.h"
#include "common/core/journal/side_queue.h"
#include "common/core/request/pipeline.h"
#include "common/lib/amqp/confirmed_publisher.h"
#include "webr-worker/backlog/pack_store.h"
#include "webr-worker/delivery/fencing.h"
#include "webr-worker/ledger/ledger.h"
#include "webr-worker/ledger/worker_state_db.h"
#include "webr-worker/policy/rate_limit.h"

struct worker_context {
    struct daemon *daemon;
    struct ledger *ledger;
    struct worker_state_db *state_db;
    struct pipeline pipeline;
    struct dead_letter_queue *dead_queue;
    struct fencing *fencing;
    struct map publishers; /* by queue */
    struct side_numbers side_numbers;
    struct pack_store_budget budget;
    struct rate_limiter rate_limiter;
};

[[nodiscard]] struct worker_context *worker_context_create(struct daemon *daemon, struct error *error);
/* Accepts NULL. */
void worker_context_destroy(struct worker_context *worker);
void worker_context_update_model(struct worker_context *worker);

/* The first call for `queue` declares it. */
struct confirmed_publisher *worker_context_get_publisher(struct worker_context *worker, const char *queue);

static inline const struct model *worker_context_get_model(const struct worker_context *worker)
{
    return live_config_get_model(worker->daemon->live_config);
}
