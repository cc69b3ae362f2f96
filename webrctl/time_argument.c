#include "webrctl/time_argument.h"

#include <inttypes.h>

#include "common/core/eventgrid/timestamp.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/document/quantity.h"

/* A smaller number is more likely a duration that lacks its unit. */
constexpr int64_t EARLIEST_S = 1000000000;

static bool read_epoch(uint64_t number, int64_t *wall_ms)
{
    if (number != 0 && (number < EARLIEST_S || number > 100 * EARLIEST_S * SECOND_MS))
        return false;
    *wall_ms = (int64_t)number * (number < EARLIEST_S * SECOND_MS ? SECOND_MS : 1);
    return true;
}

/* ISO 8601 may stop at the day or the minute. */
static bool read_calendar(const char *text, bool is_end, int64_t *wall_ms)
{
    AUTO_FREE char *with_seconds = memory_format("%s:00", text);
    return timestamp_parse(span_of(text), wall_ms) || timestamp_parse_date(span_of(text), is_end, wall_ms) ||
           timestamp_parse(span_of(with_seconds), wall_ms);
}

bool time_argument_parse(const char *text, bool is_end, int64_t now_ms, int64_t *wall_ms)
{
    uint64_t number;
    int64_t ago_ms;
    if (span_to_unsigned(span_of(text), &number))
        return read_epoch(number, wall_ms);
    if (!quantity_read_duration(text, &ago_ms))
        return read_calendar(text, is_end, wall_ms);
    *wall_ms = ago_ms < now_ms ? now_ms - ago_ms : 0;
    return true;
}

void time_argument_add_relative(struct buffer *out, int64_t wall_ms, int64_t now_ms)
{
    static const struct {
        int64_t ms;
        char suffix;
    } units[] = {{DAY_MS, 'd'}, {HOUR_MS, 'h'}, {MINUTE_MS, 'm'}, {SECOND_MS, 's'}};
    int64_t distance_ms = imaxabs(wall_ms - now_ms);
    size_t i = 0;
    while (i + 1 < COUNT_OF(units) && distance_ms < 2 * units[i].ms)
        i++;
    if (distance_ms < SECOND_MS)
        buffer_add_text(out, "now");
    else
        buffer_format(out, wall_ms > now_ms ? "in %" PRId64 "%c" : "%" PRId64 "%c ago", distance_ms / units[i].ms,
                      units[i].suffix);
}
