/* backup_snapshot.h: copies history.db and dead.db, and verifies that the copies alone can restore every open delivery
 * and dead letter. It blocks, so it runs off the event loop. */
#pragma once

#include <stdatomic.h>

#include "webr-dispatch/status/status_table.h"

struct backup_snapshot {
    const char *source_directory, *output_directory;
    /* Decodes the status table in the history's bookmark. */
    void (*read_status_table)(struct span bookmark, struct status_table *status_table);
    struct status_table expected; /* from before the last commit; the copy must include all its delivery numbers */
    atomic_bool is_cancelled;

    uint64_t delivery_count, dead_letter_count, event_count; /* results */
};

/* Replaces `output_directory`. On failure, removes that directory and sets `error` to what the copies lacked. */
[[nodiscard]] bool backup_snapshot_create(struct backup_snapshot *snapshot, struct error *error);
