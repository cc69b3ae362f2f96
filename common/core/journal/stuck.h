/* stuck.h: the lists of stuck deliveries in RECORD_STATE and in operators' commands. */
#pragma once

#include "common/core/event/pack.h"
#include "common/lib/base/wire.h"

/* How long after its RECORD_STUCK_REPLY a worker accepts a command. Only that worker's steady clock measures it. */
enum { COMMAND_LEASE_MS = 5000 };

/* The `status` of RECORD_STUCK_REPLY and RECORD_COMMAND_REPLY. */
enum command_status : uint32_t {
    COMMAND_OK = 0,
    COMMAND_NOT_STUCK = 1,
    COMMAND_PAUSED = 2,
    COMMAND_EXPIRED = 3, /* the lease has expired, or the worker has stopped delivering from the queue */
};

/* The first delivery of a request that has failed or is blocked. It borrows its bytes. */
struct stuck_delivery {
    struct span occurrence_id, route;
    uint64_t replay_generation;
    int64_t accepted_ms, next_attempt_ms;
    uint64_t attempt_count, batch_size;
    struct span detail;
};

void stuck_add(struct buffer *list, const struct stuck_delivery *stuck);
/* False at the end of the list. */
bool stuck_read(struct wire_reader *list, struct stuck_delivery *stuck);

struct occurrence_id stuck_get_webhook_id(const struct stuck_delivery *stuck);
bool stuck_is_same(const struct stuck_delivery *stuck, const struct stuck_delivery *other);
bool stuck_list_contains(struct span list, const struct stuck_delivery *stuck);
