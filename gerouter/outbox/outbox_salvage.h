/* outbox_salvage.h: copies every readable event of a damaged or unlinked outbox.db into a new one, in order. */
#pragma once

#include "gerouter/outbox/damage.h"
#include "gerouter/outbox/outbox_file.h"

enum { SALVAGE_FILE_COUNT = 2 };

struct outbox_salvage_source {
    const int *descriptors; /* of the database and its write-ahead log; -1 for one that does not exist */
    /* If the file was in use: its state and cursor, and the unconfirmed batches that precede the cursor. */
    const struct outbox_file *file;
    const struct outbox_batches *held;
    const char *path; /* otherwise: where to look for the batches of format version 1 */
};

/* Sets the loss members of `damage`. `is_count_exact` is false if more events may have been lost without a trace. */
[[nodiscard]] bool outbox_salvage_copy_events(const struct outbox_salvage_source *source, struct outbox_file *target,
                                              struct damage *damage, bool *is_count_exact, struct error *error);
/* The highest `commit_count` of the states in a file, whether SQLite can reach them or not. */
uint64_t outbox_salvage_find_commit_count(int descriptor);
