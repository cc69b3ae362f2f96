/* queue_role.h: The queues in which a destination's deliveries wait for a worker, and their names. No I/O. All but the
 * main queue are side queues, which are created on first use. */
#pragma once

#include "common/lib/base/span.h"

enum queue_role : uint32_t {
    QUEUE_ROLE_MAIN,
    QUEUE_ROLE_REPLAY,      /* filled by the dispatcher; consumed before the main and hold queues */
    QUEUE_ROLE_HOLD,        /* one subscription's deliveries, moved from the main queue */
    QUEUE_ROLE_HELD_REPLAY, /* as HOLD, from the replay queue; consumed before that hold queue */
};

struct queue_id {
    enum queue_role role;
    uint64_t route_hash; /* 0 except for the two hold roles; a route can be too long for a queue name */
};

uint64_t queue_role_hash_route(struct span route);
/* The destination with the suffix of `id`, as topology_format_queue_name takes it. The caller frees the result. */
char *queue_role_add_suffix(struct span destination, struct queue_id id);
/* The inverse of queue_role_add_suffix; `name` may be a full queue name. No known suffix means a main queue. */
struct queue_id queue_role_remove_suffix(struct span *name);
/* The caller frees the result. */
char *queue_role_format_queue_name(struct span destination, struct queue_id id);
