/* outbox_db_op.h: an outbox_db operation and its outcome, on a work_thread so fsync never blocks the loop. */
#pragma once

#include "gerouter/outbox/outbox_db.h"

/* A rebuild, a write, a read, then a scrub. Each may be left out. */
struct outbox_db_op {
    bool rebuilds;
    struct outbox_batches held; /* see outbox_db_rebuild */
    bool writes;
    struct outbox_db_change change;
    size_t read_limit;
    bool scrubs; /* if the store needs it and is empty by then */

    /* The outcome. */
    bool is_written, is_read;
    struct outbox_batches read;
    struct outbox_db_contents contents;
    struct damage damage;
    struct error error, scrub_error;
};

struct outbox_db_op *outbox_db_op_create(void);
/* Also destroys the batches that remain in `op`. */
void outbox_db_op_destroy(struct outbox_db_op *op);
void outbox_db_op_run(struct outbox_db_op *op, struct outbox_db *db);
