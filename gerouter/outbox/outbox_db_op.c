#include "gerouter/outbox/outbox_db_op.h"

#include "common/lib/base/memory.h"

struct outbox_db_op *outbox_db_op_create(void)
{
    struct outbox_db_op *op = memory_new(sizeof *op);
    TAILQ_INIT(&op->change.added);
    TAILQ_INIT(&op->held);
    TAILQ_INIT(&op->read);
    return op;
}

void outbox_db_op_destroy(struct outbox_db_op *op)
{
    outbox_batches_clear(&op->change.added);
    outbox_batches_clear(&op->held);
    outbox_batches_clear(&op->read);
    buffer_free(&op->change.bookmark);
    free(op);
}

void outbox_db_op_run(struct outbox_db_op *op, struct outbox_db *db)
{
    bool is_usable = !op->rebuilds || outbox_db_rebuild(db, &op->held, &op->damage, &op->error);
    op->is_written = is_usable && op->writes && outbox_db_write(db, &op->change, &op->error);
    op->is_read = is_usable && outbox_db_read(db, op->read_limit, &op->read, &op->error);
    op->contents = outbox_db_get_contents(db);
    if (op->scrubs && op->is_read && op->contents.needs_scrub && op->contents.event_count == 0 &&
        outbox_db_scrub(db, &op->scrub_error))
        op->contents = outbox_db_get_contents(db);
}
