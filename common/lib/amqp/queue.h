/* queue.h: Queue types and their declaration arguments. */
#pragma once

#include <stdint.h>

enum queue_kind {
    QUEUE_SHARED,      /* quorum, with no delivery limit */
    QUEUE_ORDERED,     /* as QUEUE_SHARED, with a single active consumer */
    QUEUE_CLASSIC,     /* a durable classic queue, for transient messages */
    QUEUE_AUTO_DELETE, /* as QUEUE_CLASSIC, deleted with its last consumer */
    QUEUE_EXCLUSIVE,   /* deleted with its connection */
    QUEUE_STREAM,
    QUEUE_EXISTING, /* passive: the channel closes with CHANNEL_NOT_FOUND if the queue is missing */
};

struct queue {
    const char *name;
    enum queue_kind kind;
    const char *max_age; /* for a stream, such as "25h"; NULL: keep for ever */
    int64_t max_bytes;   /* for a stream; 0: no limit */
};

static inline bool queue_is_quorum(const struct queue *queue)
{
    return queue->kind == QUEUE_SHARED || queue->kind == QUEUE_ORDERED;
}
