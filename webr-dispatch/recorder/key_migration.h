/* key_migration.h: honors the idempotency keys of format version 1 for their 24-hour lifetime. There an event's id came
 * from its key alone, and ledgers record it. A retry with the same key and digest gets that id, and is deduplicated. */
#pragma once

#include "webr-dispatch/history/history.h"
#include "webr-dispatch/routing/dispatcher.h"

/* A zeroed value is ready for use. */
struct key_migration {
    int64_t last_ms; /* persisted: the latest time at which a version 1 event may have been accepted, or 0 */
    struct map ids;  /* by the key's prefix and the digest */
    bool is_loading;
    struct history_scan scan;
    struct dispatcher *dispatcher;
};

/* Reads the history's version 1 events, unless their keys expired. Wakes `dispatcher` when `is_loading` clears. */
void key_migration_load(struct key_migration *migration, struct history *history, struct dispatcher *dispatcher);
/* Call after history_destroy. */
void key_migration_free(struct key_migration *migration);

/* Call before routing. Records the ids in a version 1 pack, and replaces the ids of retries in any other pack. */
void key_migration_apply(struct key_migration *migration, struct inbound_pack *inbound_pack);
