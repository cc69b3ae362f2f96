/* outbox_file.h: one outbox.db: writes and reads outbox_frame.h's frames, verifying all that it reads. Blocking. */
#pragma once

#include "common/lib/sqlite/database.h"
#include "gerouter/outbox/outbox_batch.h"
#include "gerouter/outbox/outbox_frame.h"

struct outbox_file {
    struct database *database;
    /* As committed. Changes to its `bookmark`, `broker` and `sequence_limit` are stored by the next write. */
    struct outbox_state state;
    struct outbox_position cursor; /* data before the cursor has been read, or is held by the reader */
    bool is_damaged;               /* a call has failed because of the file's contents */
};

/* Creates the file, or converts the batches of format version 1. Call outbox_file_close even after a failure. */
[[nodiscard]] bool outbox_file_open(struct outbox_file *file, const char *path, struct error *error);
void outbox_file_close(struct outbox_file *file);

/* One synced transaction. Batches already in the file are skipped. The reader holds batches up to `held_through`. */
[[nodiscard]] bool outbox_file_write(struct outbox_file *file, const struct outbox_batches *added,
                                     int64_t delete_through, int64_t held_through, struct error *error);
/* Appends up to `limit` batches from the cursor on, merging small ones. Those appended before a failure are intact. */
[[nodiscard]] bool outbox_file_read(struct outbox_file *file, size_t limit, struct outbox_batches *out,
                                    struct error *error);
