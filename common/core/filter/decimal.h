/* decimal.h: Exact decimal numbers of any length, parsed without copying, with PostgreSQL's numeric semantics. */
#pragma once

#include "common/lib/base/buffer.h"

/* In sort order. */
enum decimal_class { DECIMAL_MINUS_INFINITY, DECIMAL_FINITE, DECIMAL_INFINITY, DECIMAL_NAN };

struct decimal {
    enum decimal_class class;
    int sign;                    /* -1, 0 or 1 */
    struct span whole, fraction; /* the digits as they were written */
    size_t first, end;           /* range of significant digits, indexed across `whole` and `fraction` */
    int64_t point;               /* digits before the decimal point, after applying the exponent */
};

/* Parses the number syntax of JSON and PostgreSQL. `number` borrows from `text`. */
bool decimal_parse(struct span text, struct decimal *number);
/* `text` must be a valid number. */
struct decimal decimal_of(struct span text);
int decimal_compare(struct decimal a, struct decimal b);
/* Whether `number` is within the range of PostgreSQL's numeric. */
bool decimal_fits(struct decimal number);
/* Rounds half away from zero. Returns false if the result does not fit in 64 bits. */
bool decimal_round(struct decimal number, int64_t *rounded);

/* Formats `text` as PostgreSQL does, or returns it unchanged if out of range. `scratch` must be empty. */
struct span decimal_format(struct span text, struct buffer *scratch);
/* Appends a hash key that is equal exactly for equal numbers. */
void decimal_add_key(struct buffer *out, struct decimal number);
