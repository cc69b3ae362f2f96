/* auditor.h: finds missing open delivery numbers: those neither in the broker nor held by a worker. A destination is
 * audited when its lowest open number stops advancing. Its queue is ordered, so the worker can report which numbers it
 * received. If no pack follows, a marker (an empty numbered pack) shows which should have arrived. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "common/core/journal/journal_barrier.h"
#include "webr-dispatch/routing/dispatcher.h"
#include "webr-dispatch/status/status_table.h"

struct auditor;

struct auditor *auditor_create(struct daemon *daemon, const struct dispatcher *dispatcher,
                               struct status_table *status_table, struct journal_barrier *barrier);
void auditor_destroy(struct auditor *auditor);

/* Call about once a second while any number is open. */
void auditor_check(struct auditor *auditor);
/* Resets every backoff, since the broker may have lost its messages. */
void auditor_reset(struct auditor *auditor);
void auditor_apply_record(struct auditor *auditor, const struct record *record, bool is_own);

/* Whether this dispatcher must audit `account`: it owns it, or the owner has been inactive for OWNER_TIMEOUT_MS. */
bool auditor_is_responsible(const struct epoch_account *account, int64_t steady_ms);
