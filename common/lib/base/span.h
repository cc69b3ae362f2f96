/* span.h: borrowed bytes, not NUL-terminated. A span whose data is NULL is absent, which is not the same as empty. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct span {
    const char *data;
    size_t size;
};

#define SPAN(literal) ((struct span){"" literal, sizeof(literal) - 1})
#define SPAN_ABSENT ((struct span){nullptr, 0})
/* The arguments for "%.*s". */
#define SPAN_PRINT(span) (int)(span).size, (span).data ? (span).data : ""

/* NULL gives an absent span. */
static inline struct span span_of(const char *text)
{
    return (struct span){text, text ? strlen(text) : 0};
}

static inline struct span span_between(const char *start, const char *end)
{
    return (struct span){start, (size_t)(end - start)};
}

static inline bool span_equals(struct span a, struct span b)
{
    return a.size == b.size && (a.size == 0 || memcmp(a.data, b.data, a.size) == 0);
}

/* The "any_case" functions ignore ASCII letter case. */
bool span_equals_any_case(struct span a, struct span b);
bool span_starts_with(struct span text, struct span prefix);
bool span_starts_with_any_case(struct span text, struct span prefix);
bool span_ends_with(struct span text, struct span suffix);

/* span_head returns at most the first `size` bytes, and span_after the bytes that follow them. */
struct span span_head(struct span text, size_t size);
struct span span_after(struct span text, size_t size);
/* Removes leading and trailing ASCII white space. */
struct span span_trim(struct span text);
/* Returns the bytes before the first separator. `rest` becomes the bytes after it, or absent if there is none. */
struct span span_split(struct span *rest, char separator);

/* Returns false unless `text` is only decimal digits and the value fits. */
bool span_to_unsigned(struct span text, uint64_t *number);
/* A NUL-terminated copy that the caller frees. */
[[gnu::returns_nonnull]] char *span_copy(struct span text);
