#include "common/lib/document/quantity.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>

#include "common/lib/base/clock.h"

#define MAX_QUANTITY 9e15

struct quantity_unit {
    const char *names; /* separated by spaces; the first is used for output */
    int64_t factor;
};

/* Each list starts with the largest unit, and ends with NULL names. */
static const struct quantity_unit time_units[] = {
    {"d day days", DAY_MS},
    {"h hr hour hours", HOUR_MS},
    {"m min mins minute minutes", MINUTE_MS},
    {"s sec secs second seconds", SECOND_MS},
    {"ms", 1},
    {nullptr, 0},
};

static const struct quantity_unit size_units[] = {
    {"TiB Ti T", INT64_C(1) << 40},
    {"GiB Gi G", 1 << 30},
    {"MiB Mi M", 1 << 20},
    {"KiB Ki K", 1 << 10},
    {"B byte bytes", 1},
    {"TB", INT64_C(1000000000000)},
    {"GB", 1000000000},
    {"MB", 1000000},
    {"kB", 1000},
    {nullptr, 0},
};

/* strtod would also accept signs, exponents, hexadecimal and the locale's decimal comma. */
static bool parse_number(const char **text, double *number)
{
    const char *at = *text;
    double scale = 1;
    for (*number = 0; isdigit((unsigned char)*at); at++)
        *number = *number * 10 + (*at - '0');
    if (*at == '.' && isdigit((unsigned char)at[1]))
        for (at++; isdigit((unsigned char)*at); at++) {
            scale /= 10;
            *number += (*at - '0') * scale;
        }
    bool has_digits = at != *text;
    *text = at + strspn(at, " ");
    return has_digits && *number < MAX_QUANTITY;
}

/* Returns the unit's factor, or 0 for an unknown unit. */
static int64_t parse_unit(const char **text, const struct quantity_unit *units)
{
    struct span word = {*text, 0};
    while (isalpha((unsigned char)word.data[word.size]))
        word.size++;
    *text += word.size + strspn(*text + word.size, " ");
    for (; units->names; units++)
        for (struct span rest = span_of(units->names); rest.data;)
            if (span_equals_any_case(span_split(&rest, ' '), word))
                return units->factor;
    return 0;
}

static bool read_sum(const char *text, const struct quantity_unit *units, int64_t bare_factor, int64_t *result)
{
    double sum = 0;
    for (bool is_first = true; is_first || *text; is_first = false) {
        double number;
        if (!parse_number(&text, &number))
            return false;
        int64_t factor = is_first && !*text ? bare_factor : parse_unit(&text, units);
        sum += number * (double)factor;
        if (!factor || sum >= MAX_QUANTITY)
            return false;
    }
    *result = llround(sum);
    return true;
}

bool quantity_read_duration(const char *text, int64_t *ms)
{
    return read_sum(text, time_units, SECOND_MS, ms);
}

bool quantity_read_size(const char *text, int64_t *bytes)
{
    return read_sum(text, size_units, 1, bytes);
}

bool quantity_read_rate(const char *text, double *per_second)
{
    if (!parse_number(&text, per_second))
        return false;
    if (*text != '/')
        return !*text;
    text += 1 + strspn(text + 1, " ");
    int64_t period_ms = 0;
    if (!quantity_read_duration(text, &period_ms)) {
        period_ms = parse_unit(&text, time_units);
        if (*text)
            return false;
    }
    if (period_ms)
        *per_second *= (double)SECOND_MS / (double)period_ms;
    return period_ms != 0;
}

static void add_in_unit(struct buffer *out, int64_t number, const struct quantity_unit *units)
{
    while (units->factor > 1 && (number < units->factor || number % units->factor))
        units++;
    buffer_format(out, "%" PRId64 "%.*s", number / units->factor, (int)strcspn(units->names, " "), units->names);
}

void quantity_add_duration(struct buffer *out, int64_t ms)
{
    add_in_unit(out, ms, time_units);
}

void quantity_add_size(struct buffer *out, int64_t bytes)
{
    add_in_unit(out, bytes, size_units);
}
