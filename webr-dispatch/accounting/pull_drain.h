/* pull_drain.h: dead-letters the messages of one pull queue whose subscription no longer exists. */
#pragma once

#include "common/core/daemon/daemon.h"

struct pull_drain;

/* Copies `queue` and `subscriber`. `done` is called once, asynchronously, after the drain is freed. `is_empty` is true
 * if the queue is drained or does not exist, and false after a failure or at a message that is not orphaned. */
struct pull_drain *pull_drain_start(struct daemon *daemon, struct span queue, const char *subscriber,
                                    void (*done)(void *context, bool is_empty), void *context);
/* Accepts NULL. Frees the drain without calling `done`. */
void pull_drain_cancel(struct pull_drain *drain);
