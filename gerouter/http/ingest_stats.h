/* ingest_stats.h: counts the listener's responses by publisher, and logs and journals refusals. Beyond a few a second,
 * refusals are reported as a count, so that an unauthenticated client cannot flood the log or the journal. */
#pragma once

#include "common/core/journal/journal.h"

struct ingest_stats;

/* `journal` must outlive the result. */
struct ingest_stats *ingest_stats_create(uv_loop_t *loop, struct journal *journal);
void ingest_stats_destroy(struct ingest_stats *stats);

/* `publisher` is a name in the model, or NULL if the publisher is unknown. */
void ingest_stats_record_response(struct ingest_stats *stats, const char *publisher, int status,
                                  size_t accepted_events);

/* No member may contain a secret. */
struct ingest_refusal {
    const char *publisher, *client;
    struct span claimed_name; /* of an unknown publisher */
    struct span event;
    int status;
    const char *cause;
};

void ingest_stats_record_refusal(struct ingest_stats *stats, const struct ingest_refusal *refusal);
/* Reports the pending refusal counts without waiting for the one-second timer. */
void ingest_stats_flush(struct ingest_stats *stats);
void ingest_stats_add_metrics(const struct ingest_stats *stats, struct buffer *out);
