/* outbox_batch.h: events that are published or stored together. Concatenating the records of batches merges them. */
#pragma once

#include <sys/queue.h>

#include "common/core/event/event.h"

/* An event as the exchange and the dispatcher will receive it. */
struct submission {
    struct event event; /* the outbox assigns its position and, unless it is keyed, its id */
    /* If `exchange` is empty, only the dispatcher receives the event. */
    struct span exchange, routing_key, app_id;
    struct span public_headers; /* on the exchange; see headers.h */
    struct span stamp;          /* on the exchange only, spliced into the body at `stamp_at` */
    size_t stamp_at;
};

struct outbox_batch {
    TAILQ_ENTRY(outbox_batch) link;
    int64_t number;         /* increases per source, across restarts; identifies the batch on disk */
    uint64_t last_sequence; /* 0 for a batch read from disk */
    size_t count;
    struct buffer records;
};

TAILQ_HEAD(outbox_batches, outbox_batch);

struct outbox_batch *outbox_batch_create(int64_t number);
struct outbox_batch *outbox_batch_copy(const struct outbox_batch *batch);
/* Accepts NULL. */
void outbox_batch_destroy(struct outbox_batch *batch);
/* Destroys every batch, and leaves the list empty. */
void outbox_batches_clear(struct outbox_batches *batches);

void outbox_batch_add(struct outbox_batch *batch, const struct submission *submission);
/* Whether the batch fills a pack. */
bool outbox_batch_is_full(const struct outbox_batch *batch);
/* Consumes the next event from `records`. Returns false at the end, or at damaged data. */
bool outbox_batch_next(struct span *records, struct submission *submission);
/* Consumes all complete events from `records`, and returns their count. */
size_t outbox_batch_skip_events(struct span *records);

typedef bool submission_predicate(void *context, const struct submission *submission);

/* Removes the matching events from byte `offset` of its records on, in place. Returns the number of bytes removed. */
size_t outbox_batch_remove_events(struct outbox_batch *batch, size_t offset, submission_predicate *matches,
                                  void *context);
