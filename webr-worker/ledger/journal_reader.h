/* journal_reader.h: Reads the journal. Adds other workers' settlements to the ledger; forwards operators' commands. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "webr-worker/ledger/ledger.h"
#include "webr-worker/ledger/worker_state_db.h"

struct journal_reader;

/* `command` receives operators' commands, RECORD_STUCK_QUERY, RECORD_VALIDATED, RECORD_QUEUED, RECORD_REPLAYING,
 * RECORD_SIDE_QUEUE, RECORD_STATE, RECORD_AUDIT and RECORD_MISSING; also other workers' RECORD_FAILED, and the
 * settlements that may follow a failure. */
struct journal_reader *journal_reader_create(struct daemon *daemon, struct ledger *ledger,
                                             struct worker_state_db *state_db,
                                             void (*command)(void *context, const struct record *record),
                                             void *context);
/* Accepts NULL. */
void journal_reader_destroy(struct journal_reader *reader);

/* Calls `done` asynchronously, once the ledger has every record written to the journal so far and the journal has all
 * of this process's records. If the journal stalls, calls `done` anyway: a duplicate is better than an outage. */
void journal_reader_catch_up(struct journal_reader *reader, void (*done)(void *context), void *context);
/* Whether the reader has reached the end of the journal since the process started. A timeout does not count. */
bool journal_reader_has_caught_up(const struct journal_reader *reader);
void journal_reader_cancel(struct journal_reader *reader, const void *context);
