#include "common/lib/base/clock.h"

#include <time.h>

static int64_t read_ms(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return now.tv_sec * SECOND_MS + now.tv_nsec / 1000000;
}

int64_t clock_get_wall_ms(void)
{
    return read_ms(CLOCK_REALTIME);
}

int64_t clock_get_steady_ms(void)
{
    return read_ms(CLOCK_BOOTTIME);
}

void clock_format(struct buffer *out, int64_t wall_ms)
{
    enum { MAX_TEXT_SIZE = 40 };
    struct tm parts = {};
    gmtime_r(&(time_t){wall_ms / SECOND_MS}, &parts);
    char *text = buffer_reserve(out, MAX_TEXT_SIZE);
    out->size += strftime(text, MAX_TEXT_SIZE, "%Y-%m-%dT%H:%M:%S", &parts);
    buffer_format(out, ".%03dZ", (int)(wall_ms % SECOND_MS));
}
