/* time_series.h: recent counts, per second for an hour and per minute for a day. No I/O. A zeroed series is valid. */
#pragma once

#include "common/lib/base/wire.h"

enum time_series_counter {
    TIME_SERIES_EVENTS,
    TIME_SERIES_DELIVERED,
    TIME_SERIES_FAILED,
    TIME_SERIES_DEAD,
    TIME_SERIES_COUNTER_COUNT
};

enum { TIME_SERIES_SECONDS = 3600, TIME_SERIES_MINUTES = 1440 };

struct time_series_slot {
    uint32_t number; /* of the second or minute since 1970 */
    uint32_t counts[TIME_SERIES_COUNTER_COUNT];
    uint32_t backlog_before; /* the backlog before its first change in this slot */
    bool has_backlog;
};

struct time_series {
    struct time_series_slot seconds[TIME_SERIES_SECONDS], minutes[TIME_SERIES_MINUTES];
    uint32_t backlog;
};

/* Ignores an `at_ms` that is older than the retained period. */
void time_series_increment(struct time_series *series, enum time_series_counter counter, int64_t at_ms);
void time_series_set_backlog(struct time_series *series, uint64_t backlog, int64_t now_ms);

struct time_series_point {
    int64_t start_ms;
    uint64_t counts[TIME_SERIES_COUNTER_COUNT];
    uint64_t backlog; /* at the end of the point's interval */
};

enum { TIME_SERIES_MAX_POINTS = 120 };

struct time_series_chart {
    int64_t step_s;
    int count;
    struct time_series_point points[TIME_SERIES_MAX_POINTS]; /* oldest first; the last point is incomplete */
};

/* `window_s` is capped at one day. */
void time_series_build_chart(const struct time_series *series, int64_t window_s, int64_t now_ms,
                             struct time_series_chart *chart);

/* Saves all minute slots, but only five minutes of second slots, since each history commit writes this. Restoring
 * spreads each earlier minute's counts evenly over its seconds, and replaces everything but the current backlog. */
void time_series_save(struct buffer *out, const struct time_series *series, int64_t now_ms);
void time_series_restore(struct wire_reader *reader, struct time_series *series);
