/* accounting.h: accounts for every delivery number: routed = settled + open. An open number that the broker has lost is
 * detected and settled. An input is acknowledged only once the history has stored its events and their numbers. */
#pragma once

#include "common/lib/amqp/stream.h"
#include "webr-dispatch/dead/dead_index.h"
#include "webr-dispatch/history/history.h"
#include "webr-dispatch/routing/dispatcher.h"
#include "webr-dispatch/status/status_table.h"

struct accounting;

struct accounting *accounting_create(struct daemon *daemon, struct status_table *status_table);
/* Call after the bookmark is restored, and before the event loop runs. */
void accounting_start(struct accounting *accounting, struct history *history, struct dead_index *index,
                      struct dispatcher *dispatcher);
/* Destroy the history first. */
void accounting_destroy(struct accounting *accounting);

/* These three implement `queued`, `received` and `released` of struct dispatcher_observer. */
void accounting_open_numbers(struct accounting *accounting, struct span destination, const struct delivery *deliveries,
                             size_t count);
void accounting_receive_input(struct accounting *accounting, const struct inbound_pack *input);
uint64_t accounting_release_input(struct accounting *accounting, const struct inbound_pack *input);
/* For an event that the history already has, when it is routed. */
void accounting_record_rerouted_event(struct accounting *accounting, struct span event_id);

/* Call after status_table_apply_record. `is_own` is true if this process wrote `record`. */
void accounting_apply_record(struct accounting *accounting, const struct record *record, bool is_own,
                             int64_t steady_ms);
void accounting_handle_journal_break(struct accounting *accounting, enum stream_break cause);
/* Whether outcomes cannot be read from the journal, so that backlogs and states may be stale. */
bool accounting_is_journal_stalled(const struct accounting *accounting);

/* These three implement the callbacks of struct history_bookmark. The status table is saved in the same bookmark. */
void accounting_save(struct buffer *out, const struct accounting *accounting);
void accounting_restore(struct wire_reader *reader, struct accounting *accounting);
/* When the bookmark has been saved for a commit, and when that commit has ended. */
void accounting_record_commit_start(struct accounting *accounting);
void accounting_handle_commit(struct accounting *accounting, uint64_t commit_number);
