/* journal_barrier.h: Writes numbered markers to the journal and detects when they are read back. Once a marker has
 * passed, this process has read everything that the journal held when the marker was written, and the journal has
 * everything that this process wrote before it. */
#pragma once

#include "common/core/journal/journal.h"

/* Set `journal` and `kind`, and zero the rest. Each barrier of a process needs its own `kind`. */
struct journal_barrier {
    struct journal *journal;
    enum record_kind kind;
    uint64_t written_number, passed_number;
    int64_t active_ms; /* steady time when a record was last read, or the first unread marker was written */
};

/* Returns the marker's number. A marker is lost if the journal is lost; any later marker replaces it. */
uint64_t journal_barrier_write_marker(struct journal_barrier *barrier);
/* Call for every record read. Returns whether it is one of this barrier's markers. */
bool journal_barrier_apply_record(struct journal_barrier *barrier, const struct record *record, bool is_own,
                                  int64_t steady_ms);
/* Always true if `number` is 0. */
bool journal_barrier_has_passed(const struct journal_barrier *barrier, uint64_t number);
/* Whether a marker is outstanding and nothing has been read for 10 s. */
bool journal_barrier_is_stalled(const struct journal_barrier *barrier);
