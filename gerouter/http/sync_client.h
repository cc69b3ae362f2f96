/* sync_client.h: calls workers for SYNC events. Its own connection avoids backlogs. Never stores or retries. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "common/core/delivery/sync_message.h"

struct sync_client;

struct sync_client *sync_client_create(struct daemon *daemon);
/* Pending callbacks are not called. */
void sync_client_destroy(struct sync_client *client);

typedef void sync_client_callback(void *context, const struct sync_response *answer);

/* Copies `event`, and assigns its position and, unless it is keyed, its id. Calls `done` once, asynchronously, within
 * the model's sync_timeout: with 503 if the broker is unavailable, and with SYNC_TIMED_OUT if no answer arrives. */
void sync_client_send(struct sync_client *client, const struct event *event, sync_client_callback *done, void *context);
