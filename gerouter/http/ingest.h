/* ingest.h: digests, stamps and submits authorized events. Responds once they are durable or, for SYNC, answered. */
#pragma once

#include "gerouter/http/ingest_request.h"
#include "gerouter/http/posted_event.h"
#include "gerouter/outbox/outbox.h"

struct ingest;

/* `outbox` and `stats` must outlive the result, and `outbox` must not call back after ingest_destroy. */
struct ingest *ingest_create(struct daemon *daemon, struct outbox *outbox, struct ingest_stats *stats);
void ingest_destroy(struct ingest *ingest);

/* Copies `count` events (at least one; one for SYNC), and accepts or refuses them together. `request` must have its
 * publisher and event_name. A QUEUE event's CallbackURL is checked and replaced; any other event's is dropped. */
void ingest_accept(struct ingest_request *request, const struct event_type *type,
                   const struct posted_event *posted_events, size_t count);
/* Accepts the result of a QUEUE job, which is delivered to `url` and to no subscription. */
void ingest_accept_result(struct ingest_request *request, const struct posted_event *posted, struct span url);
