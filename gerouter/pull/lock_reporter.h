/* lock_reporter.h: tells dispatchers which deliveries this process has taken from pull queues; see pull_queue.h. */
#pragma once

#include "common/core/daemon/daemon.h"

struct lock_reporter;

/* `connection` must be the one that holds the unacknowledged messages, so that the broker sees both end together. */
struct lock_reporter *lock_reporter_create(struct broker_connection *connection, struct journal *journal);
/* Accepts NULL. */
void lock_reporter_destroy(struct lock_reporter *reporter);

/* Pair each call with lock_reporter_remove. A number with epoch 0 is ignored. */
void lock_reporter_add(struct lock_reporter *reporter, struct delivery_number number);
/* If `is_returned`, the delivery is reported for a few more seconds: its queue may have been counted without it. */
void lock_reporter_remove(struct lock_reporter *reporter, struct delivery_number number, bool is_returned);
