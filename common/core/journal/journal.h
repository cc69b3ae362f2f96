/* journal.h: Writes records to the journal stream in batches, without blocking. While the broker is unavailable, a few
 * megabytes are buffered; beyond that the oldest batches are dropped, with a warning. */
#pragma once

#include "common/core/journal/record.h"
#include "common/lib/amqp/broker_connection.h"
#include "common/lib/amqp/message.h"

struct journal;

/* `connection` is to the first broker, and must outlive the journal. */
struct journal *journal_create(uv_loop_t *loop, struct broker_connection *connection);
/* Accepts NULL. No further callbacks are made. */
void journal_destroy(struct journal *journal);

/* Does nothing if `journal` is NULL, as outside a suite. A record with no `at_ms` gets the current time. */
void journal_write(struct journal *journal, const struct record *record);
/* Logs an error and writes a RECORD_DAMAGED. `source` is the program or outbox that owns the damaged file. */
void journal_report_damage(struct journal *journal, const char *source, const char *detail);
/* Sends the open batch now, without the usual batching delay. */
void journal_flush(struct journal *journal);
/* Call directly after journal_write to check whether the record is durable. Flushes, and calls `done` asynchronously
 * within ten seconds. A record that is unconfirmed by then may still be confirmed later. */
void journal_commit(struct journal *journal, void (*done)(void *context, bool is_confirmed), void *context);
/* Returns the number of the batch that contains the last record written. */
uint64_t journal_get_batch_number(const struct journal *journal);
/* Whether that batch is confirmed, or will not be soon: the broker is blocked, or has confirmed nothing for seconds. */
bool journal_is_confirmed_or_stalled(const struct journal *journal, uint64_t batch_number);
/* Whether the broker has confirmed everything written. */
bool journal_is_confirmed(const struct journal *journal);
/* Returns how long records have been pending without any confirm. */
int64_t journal_get_wait_ms(const struct journal *journal);
uint64_t journal_get_writer_id(const struct journal *journal);

/* Each writer numbers its messages from 1; a republished one keeps its number. Returns 0 if unnumbered. */
uint64_t journal_get_message_number(const struct message *message);
