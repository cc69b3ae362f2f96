/* queue_poller.h: asks the broker how many packs wait for each destination, and whether a worker consumes them. It
 * polls only on demand, and less often the more destinations there are. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "webr-dispatch/status/status_table.h"

struct queue_poller;

/* `done` is called at the end of each poll. */
struct queue_poller *queue_poller_create(struct daemon *daemon, struct status_table *status_table,
                                         void (*done)(void *context), void *context);
void queue_poller_destroy(struct queue_poller *poller);

/* Starts a poll, if one is due. */
void queue_poller_start_poll(struct queue_poller *poller);
bool queue_poller_is_running(const struct queue_poller *poller);
