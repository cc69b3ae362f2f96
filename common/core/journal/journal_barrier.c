#include "common/core/journal/journal_barrier.h"

#include <sys/param.h>

#include "common/lib/base/clock.h"

enum { STALLED_MS = 10000 };

uint64_t journal_barrier_write_marker(struct journal_barrier *barrier)
{
    if (journal_barrier_has_passed(barrier, barrier->written_number))
        barrier->active_ms = clock_get_steady_ms();
    journal_write(barrier->journal, &(struct record){barrier->kind, .generation = ++barrier->written_number});
    return barrier->written_number;
}

bool journal_barrier_apply_record(struct journal_barrier *barrier, const struct record *record, bool is_own,
                                  int64_t steady_ms)
{
    barrier->active_ms = steady_ms;
    /* RECORD_MARKER has other uses, in which it has no generation. */
    bool is_marker = is_own && record->kind == barrier->kind && record->generation > 0;
    if (is_marker)
        barrier->passed_number = MAX(barrier->passed_number, record->generation);
    return is_marker;
}

bool journal_barrier_has_passed(const struct journal_barrier *barrier, uint64_t number)
{
    return number <= barrier->passed_number;
}

bool journal_barrier_is_stalled(const struct journal_barrier *barrier)
{
    return !journal_barrier_has_passed(barrier, barrier->written_number) &&
           clock_get_steady_ms() - barrier->active_ms > STALLED_MS;
}
