/* orphan_outboxes.h: outboxes that hold events but belong to no source in the configuration file. A gerouter with
 * another file may share the state directory, so these events are sent only on an operator's request. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "common/lib/base/buffer.h"

struct orphan_outbox {
    struct orphan_outbox *next;
    char *name;           /* of the outbox */
    struct buffer broker; /* the name of the broker that the events were meant for */
    uint64_t event_count;
};

/* Returns a linked list, or NULL if there are none. Outboxes locked by another process are skipped. */
struct orphan_outbox *orphan_outboxes_find(const struct daemon *daemon);
void orphan_outboxes_destroy(struct orphan_outbox *orphans);
