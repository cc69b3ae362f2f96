/* pull_consumers.h: the pull_consumer of each subscription in use. A consumer is created on first use and destroyed
 * when idle. Their shared broker connection is opened for the first consumer. */
#pragma once

#include "gerouter/pull/pull_consumer.h"

struct pull_consumers;

struct pull_consumers *pull_consumers_create(struct daemon *daemon);
void pull_consumers_destroy(struct pull_consumers *consumers);

/* The result is valid only within the current event loop callback. */
struct pull_consumer *pull_consumers_get(struct pull_consumers *consumers, const struct subscription *subscription);
void pull_consumers_drain(struct pull_consumers *consumers);
