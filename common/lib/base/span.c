#include "common/lib/base/span.h"

#include <assert.h>
#include <ctype.h>
#include <stdckdint.h>
#include <sys/param.h>

#include "common/lib/base/memory.h"

bool span_equals_any_case(struct span a, struct span b)
{
    if (a.size != b.size)
        return false;
    for (size_t i = 0; i < a.size; i++)
        if (tolower((unsigned char)a.data[i]) != tolower((unsigned char)b.data[i]))
            return false;
    return true;
}

bool span_starts_with(struct span text, struct span prefix)
{
    return span_equals(span_head(text, prefix.size), prefix);
}

bool span_starts_with_any_case(struct span text, struct span prefix)
{
    return span_equals_any_case(span_head(text, prefix.size), prefix);
}

bool span_ends_with(struct span text, struct span suffix)
{
    return text.size >= suffix.size && span_equals(span_after(text, text.size - suffix.size), suffix);
}

struct span span_head(struct span text, size_t size)
{
    return (struct span){text.data, MIN(size, text.size)};
}

struct span span_after(struct span text, size_t size)
{
    size = span_head(text, size).size;
    return size ? (struct span){text.data + size, text.size - size} : text;
}

struct span span_trim(struct span text)
{
    while (text.size && isspace((unsigned char)text.data[text.size - 1]))
        text.size--;
    while (text.size && isspace((unsigned char)text.data[0]))
        text.data++, text.size--;
    return text;
}

struct span span_split(struct span *rest, char separator)
{
    struct span all = *rest;
    const char *found = all.size ? memchr(all.data, separator, all.size) : nullptr;
    *rest = found ? span_between(found + 1, all.data + all.size) : SPAN_ABSENT;
    return found ? span_between(all.data, found) : all;
}

bool span_to_unsigned(struct span text, uint64_t *number)
{
    uint64_t value = 0;
    for (size_t i = 0; i < text.size; i++)
        if (!isdigit((unsigned char)text.data[i]) || ckd_mul(&value, value, 10) ||
            ckd_add(&value, value, text.data[i] - '0'))
            return false;
    *number = value;
    return text.size > 0;
}

char *span_copy(struct span text)
{
    assert(text.data || text.size == 0);
    char *copy = memory_resize(nullptr, text.size + 1);
    if (text.size)
        memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    return copy;
}
