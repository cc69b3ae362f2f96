/* dead_letters.h: owns the dead-letter index, and keeps it consistent with the journal and the broker's queue. A dead
 * letter has "ended" once it is discarded or its replay is settled. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "webr-dispatch/dead/dead_index.h"
#include "webr-dispatch/history/history.h"
#include "webr-dispatch/status/status_table.h"

struct dead_letters;

[[nodiscard]] struct dead_letters *dead_letters_create(struct daemon *daemon, struct error *error);
/* Call once, before any function below. `refreshed` runs whenever dead_letters_is_refreshing may have become false. */
void dead_letters_start(struct dead_letters *letters, struct history *history, struct status_table *status_table,
                        void (*refreshed)(void *context), void *context);
/* Destroy the history first, which completes its queries. */
void dead_letters_destroy(struct dead_letters *letters);
struct dead_index *dead_letters_get_index(const struct dead_letters *letters);

/* Call for every journal record, including RECORD_MARKER, after the status table and the history get it. */
void dead_letters_apply_record(struct dead_letters *letters, const struct record *record, bool is_own,
                               int64_t steady_ms);
/* Call after each batch of records. */
void dead_letters_commit(struct dead_letters *letters);
/* Tells every dispatcher that `letter` was replayed or discarded, or, if `kind` is RECORD_MARKER, that it has ended
 * without an outcome record. This dispatcher applies the change immediately. Call dead_index_commit afterwards. */
void dead_letters_announce(struct dead_letters *letters, enum record_kind kind, const struct record *letter);

/* Compares the index with the broker's queue. Call before reading the index. */
void dead_letters_refresh(struct dead_letters *letters);
bool dead_letters_is_refreshing(const struct dead_letters *letters);
