/* recovery.h: settles missing numbers, a batch at a time. One whose delivery was settled after all, or has a repeat, is
 * a duplicate. Any other becomes a dead letter with its body from the history; or, if that has none, an incident. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "webr-dispatch/accounting/rerouted.h"
#include "webr-dispatch/dead/dead_index.h"
#include "webr-dispatch/history/history.h"
#include "webr-dispatch/status/status_table.h"

struct recovery;

struct recovery *recovery_create(struct daemon *daemon, struct status_table *status_table, struct history *history,
                                 struct dead_index *index, const struct rerouted *rerouted);
/* Destroy the history first. */
void recovery_destroy(struct recovery *recovery);

/* Starts a batch, if one is due and none is in progress. */
void recovery_check(struct recovery *recovery);
/* Call after status_table_apply_record and auditor_apply_record. */
void recovery_apply_record(struct recovery *recovery, const struct record *record);
