/* pull_auditor.h: finds open numbers that are neither in their pull queue nor locked by a gerouter. It compares counts,
 * since reading would increment delivery counts. Purges, TTLs and length limits remove the oldest messages, so on a
 * shortfall it suspects the oldest unlocked numbers. Those that every audit suspects for some seconds are missing. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "common/core/journal/journal_barrier.h"
#include "webr-dispatch/status/status_table.h"

struct pull_auditor;

struct pull_auditor *pull_auditor_create(struct daemon *daemon, struct status_table *status_table,
                                         struct journal_barrier *barrier);
void pull_auditor_destroy(struct pull_auditor *auditor);

/* Starts an audit, if one is due and none is in progress. */
void pull_auditor_check(struct pull_auditor *auditor);
/* Call after status_table_apply_record and journal_barrier_apply_record. */
void pull_auditor_apply_record(struct pull_auditor *auditor, const struct record *record);
