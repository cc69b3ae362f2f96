/* sync_server.h: Serves SYNC requests on a dedicated broker connection, so that they never wait behind a backlog.
 * Connects once the model has a SYNC event. */
#pragma once

#include "webr-worker/delivery/worker_context.h"

struct sync_server;

struct sync_server *sync_server_create(struct worker_context *worker);
/* Accepts NULL. */
void sync_server_destroy(struct sync_server *server);

void sync_server_update_model(struct sync_server *server);
/* Stops consuming requests, and calls `drained` once, possibly synchronously, when all have been answered. */
void sync_server_drain(struct sync_server *server, void (*drained)(void *context), void *context);
bool sync_server_is_ready(const struct sync_server *server);
void sync_server_add_metrics(const struct sync_server *server, struct buffer *out);
