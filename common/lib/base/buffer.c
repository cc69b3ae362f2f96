#include "common/lib/base/buffer.h"

#include <assert.h>
#include <ctype.h>
#include <stdio.h>
#include <sys/param.h>

#include "common/lib/base/memory.h"

enum { MIN_CAPACITY = 128, MAX_RETAINED_CAPACITY = 1 << 20 };

void buffer_free(struct buffer *buffer)
{
    free(buffer->data);
    *buffer = (struct buffer){};
}

void buffer_clear(struct buffer *buffer)
{
    if (buffer->capacity > MAX_RETAINED_CAPACITY)
        buffer_free(buffer);
    buffer->size = 0;
}

char *buffer_reserve(struct buffer *buffer, size_t size)
{
    assert(buffer->size <= buffer->capacity);
    if (!buffer->data || size > buffer->capacity - buffer->size) {
        size_t grown = buffer->capacity + buffer->capacity / 2 + MIN_CAPACITY;
        buffer->capacity = MAX(grown, buffer->size + size);
        buffer->data = memory_resize(buffer->data, buffer->capacity);
    }
    return buffer->data + buffer->size;
}

void buffer_add(struct buffer *buffer, struct span bytes)
{
    if (bytes.size == 0)
        return;
    memcpy(buffer_reserve(buffer, bytes.size), bytes.data, bytes.size);
    buffer->size += bytes.size;
}

void buffer_set(struct buffer *buffer, struct span bytes)
{
    buffer_clear(buffer);
    buffer_add(buffer, bytes);
}

void buffer_add_text(struct buffer *buffer, const char *text)
{
    buffer_add(buffer, span_of(text));
}

void buffer_add_byte(struct buffer *buffer, char byte)
{
    *buffer_reserve(buffer, 1) = byte;
    buffer->size++;
}

void buffer_add_lower_case(struct buffer *buffer, struct span text)
{
    char *out = buffer_reserve(buffer, text.size);
    for (size_t i = 0; i < text.size; i++)
        out[i] = (char)tolower((unsigned char)text.data[i]);
    buffer->size += text.size;
}

void buffer_format(struct buffer *buffer, const char *format, ...)
{
    BUFFER_FORMAT_VARARGS(buffer, format);
}

void buffer_vformat(struct buffer *buffer, const char *format, va_list arguments)
{
    va_list arguments_copy;
    va_copy(arguments_copy, arguments);
    char *out = buffer_reserve(buffer, MIN_CAPACITY);
    size_t capacity = buffer->capacity - buffer->size;
    int length = vsnprintf(out, capacity, format, arguments);
    if (length > 0 && (size_t)length >= capacity)
        vsnprintf(buffer_reserve(buffer, (size_t)length + 1), (size_t)length + 1, format, arguments_copy);
    va_end(arguments_copy);
    if (length > 0)
        buffer->size += (size_t)length;
}

void buffer_drop(struct buffer *buffer, size_t size)
{
    if (size >= buffer->size) {
        buffer_clear(buffer);
    } else if (size > 0) {
        buffer->size -= size;
        memmove(buffer->data, buffer->data + size, buffer->size);
    }
}

const char *buffer_text(struct buffer *buffer)
{
    *buffer_reserve(buffer, 1) = '\0';
    return buffer->data;
}
