/* Helpers shared by the tests of HTTP, signatures, schemas and requests. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"

#define assert_contains(text, part) assert_non_null(strstr(text, part))

/* Valid until the next call. */
static inline const char *copy_to_string(struct span span)
{
    static struct buffer text;
    buffer_clear(&text);
    buffer_add(&text, span.data ? span : SPAN("(absent)"));
    return buffer_text(&text);
}

/* From lines of `Name: value`. Valid until the next call. */
static inline struct span parse_headers(const char *lines)
{
    static struct buffer headers;
    buffer_clear(&headers);
    for (struct span rest = span_of(lines); rest.size > 0;) {
        struct span value = span_split(&rest, '\n'), name = span_split(&value, ':');
        headers_add(&headers, name, span_trim(value));
    }
    return buffer_span(&headers);
}
