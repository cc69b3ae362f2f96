#include "common/core/eventgrid/timestamp.h"

#include <ctype.h>
#include <fnmatch.h>
#include <time.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"

/* Parses what follows the seconds: a fraction, truncated to milliseconds, and a zone. */
static bool parse_fraction_and_zone(const char *text, struct tm *parts, int64_t *fraction_ms)
{
    if (*text == '.' && isdigit((unsigned char)text[1]))
        for (int64_t weight = 100; isdigit((unsigned char)*++text); weight /= 10)
            *fraction_ms += (*text - '0') * weight;
    if (*text)
        text = strptime(text, *text == 'z' ? "z" : "%z", parts);
    return text && !*text;
}

static bool parse_with_format(const char *format, struct span text, int64_t *wall_ms)
{
    struct tm parts = {};
    int64_t fraction_ms = 0;
    AUTO_FREE char *copy = span_copy(text);
    const char *rest = strptime(copy, format, &parts);
    bool is_read = rest && strlen(copy) == text.size && parse_fraction_and_zone(rest, &parts, &fraction_ms);
    long offset_s = parts.tm_gmtoff;
    if (is_read)
        *wall_ms = (timegm(&parts) - offset_s) * SECOND_MS + fraction_ms;
    return is_read;
}

bool timestamp_parse(struct span text, int64_t *wall_ms)
{
    return parse_with_format("%Y-%m-%dT%H:%M:%S", text, wall_ms) ||
           parse_with_format("%Y-%m-%d %H:%M:%S", text, wall_ms);
}

bool timestamp_parse_date(struct span text, bool is_end, int64_t *wall_ms)
{
    AUTO_FREE char *timestamp = memory_format("%.*sT%s", SPAN_PRINT(text), is_end ? "23:59:59.999" : "00:00:00");
    return timestamp_parse(span_of(timestamp), wall_ms);
}

bool timestamp_is_rfc3339(struct span text)
{
    AUTO_FREE char *pattern = span_copy(text);
    for (char *cursor = pattern; *cursor; cursor++)
        if (isdigit((unsigned char)*cursor))
            *cursor = '0';
    return !strchr(pattern, ' ') && (fnmatch("0000-00-00T00:00:00*Z", pattern, 0) == 0 ||
                                     fnmatch("0000-00-00T00:00:00*[+-]00:00", pattern, 0) == 0);
}

bool timestamp_parse_us(struct span text, int64_t *wall_ms)
{
    /* The JavaScript client writes 12 AM's hour as 0. Newer locales put a narrow no-break space before AM and PM. */
    return parse_with_format("%m/%d/%Y %I:%M:%S %p", text, wall_ms) ||
           parse_with_format("%m/%d/%Y %I:%M:%S\u202f%p", text, wall_ms) ||
           parse_with_format("%m/%d/%Y %H:%M:%S AM", text, wall_ms);
}
