/* numbering.h: numbers the events that one outbox_publisher puts in webr.dispatch, and journals which numbers the
 * broker has confirmed, so that a dispatcher can detect events that the broker loses. */
#pragma once

#include "common/core/journal/journal.h"

struct numbering;

/* `journal` and `broker_name` must outlive the result. */
struct numbering *numbering_create(uv_loop_t *loop, struct journal *journal, const char *broker_name);
void numbering_destroy(struct numbering *numbering);

/* The first number of the next pack. Only a confirm advances it, so confirmed numbers are dense. */
struct delivery_number numbering_get_next(const struct numbering *numbering);
/* `records` are the batch records of a confirmed pack. They are journalled within a second. */
void numbering_confirm(struct numbering *numbering, struct span records);
/* Journals the confirmed numbers that have not been journalled yet, if any. */
void numbering_flush(struct numbering *numbering);
/* Journals all confirmed numbers, if any, for a journal that may have been lost with the broker. */
void numbering_report_epoch(struct numbering *numbering);
