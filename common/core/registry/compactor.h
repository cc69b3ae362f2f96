/* compactor.h: decides when to delete the registry stream, and deletes it. A stream cannot be edited, so that is the
 * only way to remove a replaced secret from the broker's files. The replica then restores it as one snapshot. */
#pragma once

#include "common/lib/amqp/broker_connection.h"

struct compactor;

struct compactor_handlers {
    /* Returns whether the registrations are durable outside the stream, which may then be deleted. */
    bool (*prepare)(void *context);
    /* The stream was deleted, or may have been. */
    void (*deleted)(void *context);
    void *context;
};

struct compactor *compactor_create(uv_loop_t *loop, struct broker_connection *connection,
                                   const struct compactor_handlers *handlers);
/* Accepts NULL. */
void compactor_destroy(struct compactor *compactor);

/* Call after each record while the stream holds an obsolete secret. Compaction follows when the stream is idle. */
void compactor_schedule(struct compactor *compactor);
/* Call when the stream is reread, since another dispatcher may have compacted it. Both functions accept NULL. */
void compactor_cancel(struct compactor *compactor);
