/* buffer.h: An owned, growable byte buffer. A zeroed buffer is empty and ready. */
#pragma once

#include <stdarg.h>

#include "common/lib/base/span.h"

struct buffer {
    char *data;
    size_t size;
    size_t capacity;
};

/* The type of a local buffer that is freed when it goes out of scope. */
#define AUTO_BUFFER [[gnu::cleanup(buffer_free)]] struct buffer

/* Leaves an empty buffer. */
void buffer_free(struct buffer *buffer);
/* Empties the buffer for reuse, and frees its memory if the capacity exceeds 1 MiB. */
void buffer_clear(struct buffer *buffer);
/* Reserves `size` more bytes and returns their address. The caller adds the count written to `buffer->size`. */
[[gnu::returns_nonnull]] char *buffer_reserve(struct buffer *buffer, size_t size);

/* Replaces the contents with `bytes`, which must lie outside the buffer. */
void buffer_set(struct buffer *buffer, struct span bytes);
void buffer_add(struct buffer *buffer, struct span bytes);
void buffer_add_text(struct buffer *buffer, const char *text);
void buffer_add_byte(struct buffer *buffer, char byte);
void buffer_add_lower_case(struct buffer *buffer, struct span text);
[[gnu::format(printf, 2, 3)]] void buffer_format(struct buffer *buffer, const char *format, ...);
[[gnu::format(printf, 2, 0)]] void buffer_vformat(struct buffer *buffer, const char *format, va_list arguments);
/* In a variadic function whose last named parameter is `format`, appends the formatted arguments. */
#define BUFFER_FORMAT_VARARGS(buffer, format)                                                                          \
    do {                                                                                                               \
        va_list arguments;                                                                                             \
        va_start(arguments, format);                                                                                   \
        buffer_vformat(buffer, format, arguments);                                                                     \
        va_end(arguments);                                                                                             \
    } while (false)
/* Removes the first `size` bytes. */
void buffer_drop(struct buffer *buffer, size_t size);

/* Returns the contents, NUL-terminated and valid until the buffer changes. */
[[gnu::returns_nonnull]] const char *buffer_text(struct buffer *buffer);

/* The result is never an absent span. */
static inline struct span buffer_span(const struct buffer *buffer)
{
    return (struct span){buffer->data ? buffer->data : "", buffer->size};
}
