/* registry_sync.h: Notifies waiters when this process has caught up with the registry stream. */
#pragma once

#include "common/lib/amqp/broker_connection.h"

struct registry_sync;

/* `has_offset` says whether the process has applied the record at `offset`. `stalled` is called if that times out. */
struct registry_sync *registry_sync_create(uv_loop_t *loop, struct broker_connection *connection,
                                           bool (*has_offset)(void *context, int64_t offset),
                                           void (*stalled)(void *context), void *context);
/* Accepts NULL. Waiters are not called back. */
void registry_sync_destroy(struct registry_sync *sync);

/* As live_config_await_current. With no connection, the process is always current. */
void registry_sync_await(struct registry_sync *sync, void (*done)(void *context, bool is_current), void *context);
/* Call when the process has applied more records. */
void registry_sync_notify_progress(struct registry_sync *sync);
