/* dead_letter_queue.h: Publishes dead letters to the broker, and records each in the log and the journal. */
#pragma once

#include "common/core/dead_letter/dead_letter.h"
#include "common/core/journal/journal.h"

struct dead_letter_queue;

struct dead_letter_queue *dead_letter_queue_create(uv_loop_t *loop, struct broker_connection *connection,
                                                   struct journal *journal);
/* Accepts NULL. Calls `done` with false for each unconfirmed dead letter. */
void dead_letter_queue_destroy(struct dead_letter_queue *queue);

/* Copies `letter`, and calls `done` once the broker has confirmed it, with no timeout. */
void dead_letter_queue_add(struct dead_letter_queue *queue, const struct dead_letter *letter,
                           void (*done)(void *context, bool is_stored), void *context);
/* Dead letters added with `context` are still published, but `done` is not called. */
void dead_letter_queue_cancel_callbacks(struct dead_letter_queue *queue, const void *context);
