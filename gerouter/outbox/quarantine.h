/* quarantine.h: stores events that the broker can never accept as files, for an operator to inspect or resend:
 * set-aside/ID.body in the outbox's directory, and ID.txt with the event's name, its publisher and the cause. */
#pragma once

#include "common/core/event/event.h"
#include "common/core/journal/journal.h"

/* Syncs the files, then logs and journals the event. Logs an error and returns false if they cannot be written. */
bool quarantine_add_event(const char *directory, struct journal *journal, const struct event *event, const char *cause);
size_t quarantine_count_events(const char *directory);
