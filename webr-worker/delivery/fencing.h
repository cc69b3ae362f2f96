/* fencing.h: Detects within a second that this worker may be partitioned from the broker, long before its connections
 * time out. Later deliveries would never reach the journal, so the queue's next owner would repeat them. */
#pragma once

#include "common/core/daemon/daemon.h"

struct fencing;

struct fencing *fencing_create(const struct daemon *daemon);
void fencing_destroy(struct fencing *fencing);

/* Whether a request may start. After false, the caller should poll. */
bool fencing_may_send(struct fencing *fencing);
/* Until fencing_destroy, calls `isolated` once for each partition that begins while the journal has unconfirmed records
 * and lasts long enough for another worker to take over. RabbitMQ 4 keeps an isolated node's consumers open and sends
 * no cancel, and after the partition it delivers packs that the new owner already has. */
void fencing_watch_isolation(struct fencing *fencing, void (*isolated)(void *context), void *context);
