/* crash_guard.h: Poison-event protection. Records which event a process was handling when it crashed, so that a later
 * run can dead-letter the event instead of crashing again. A kill from outside records nothing. */
#pragma once

#include "common/lib/base/span.h"

/* Reads the crash records of earlier runs from `directory`, and installs handlers that append a record on a fault or an
 * abort. Calling it again reopens the file. */
void crash_guard_enable(const char *directory);
/* Call on a clean stop. Deletes all crash records, so that a later release can retry those events. */
void crash_guard_clear(void);

/* Sets this thread's current event, until crash_guard_leave. If two runs crashed on it, only returns false. */
bool crash_guard_enter(struct span occurrence_id);
void crash_guard_leave(void);

#define CRASH_GUARD_REASON "the program crashed twice while working on this event"
