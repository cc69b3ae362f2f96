/* outbox_db.h: one outbox on disk: a locked directory with an SQLite file of batches. Blocking. A file that is damaged,
 * deleted or replaced is rebuilt from its readable contents. */
#pragma once

#include "gerouter/outbox/damage.h"
#include "gerouter/outbox/outbox_batch.h"

struct outbox_db;

struct outbox_db_contents {
    uint64_t event_count, size;
    int64_t last_number;     /* of the newest batch written; 0 if it was opened empty */
    uint64_t sequence_limit; /* no event of this or an earlier run has a higher sequence */
    bool needs_vacuum;       /* further calls of outbox_db_write would reclaim disk space */
    bool needs_scrub;        /* events were written since the files were last scrubbed while empty */
    bool needs_rebuild;      /* reads and writes fail until outbox_db_rebuild succeeds */
};

/* What one transaction does. */
struct outbox_db_change {
    struct outbox_batches added;
    int64_t delete_through;
    int64_t held_through;    /* the reader already holds added batches up to this number, so reads skip them */
    uint64_t sequence_limit; /* ignored if below the stored limit */
    bool has_bookmark;
    struct buffer bookmark;
};

/* Creates `directory` if necessary. `damage` is set if the file had to be rebuilt. */
[[nodiscard]] struct outbox_db *outbox_db_open(const char *directory, struct damage *damage, struct error *error);
/* Accepts NULL. */
void outbox_db_close(struct outbox_db *db);
struct outbox_db_contents outbox_db_get_contents(const struct outbox_db *db);

/* Both results are valid until the next call that modifies `db`. */
struct span outbox_db_get_bookmark(const struct outbox_db *db);
struct span outbox_db_get_broker(const struct outbox_db *db);
/* The next write stores `name`. */
void outbox_db_set_broker(struct outbox_db *db, const char *name);

/* On success, all of `change` is synced to a file that the next run will find. A failed write can be retried. */
[[nodiscard]] bool outbox_db_write(struct outbox_db *db, const struct outbox_db_change *change, struct error *error);
/* Appends up to `limit` unread batches, merging small batches. A `limit` of 0 only checks the files. */
[[nodiscard]] bool outbox_db_read(struct outbox_db *db, size_t limit, struct outbox_batches *out, struct error *error);
/* Removes the bytes of deleted events from the files. It copies the stored events, so call it when there are none. */
[[nodiscard]] bool outbox_db_scrub(struct outbox_db *db, struct error *error);
/* `held` are the batches that were read or written, and are still unconfirmed. `damage` is set on success. */
[[nodiscard]] bool outbox_db_rebuild(struct outbox_db *db, const struct outbox_batches *held, struct damage *damage,
                                     struct error *error);
