/* lost_incident.h: writes the journal records that close delivery numbers which have no outcome record. */
#pragma once

#include "common/core/journal/journal.h"
#include "webr-dispatch/status/account.h"

/* Logs an error and writes a RECORD_LOST for `numbers`, open in `account`. `remedy` says why no copy remains. */
void lost_incident_report(struct journal *journal, struct span destination, const struct epoch_account *account,
                          const struct ranges *numbers, const char *remedy);
void lost_incident_write_closed(struct journal *journal, struct span destination, uint64_t epoch,
                                const struct ranges *numbers);
