#include "common/lib/base/memory.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void *check_allocation(void *block)
{
    if (!block) {
        fputs("out of memory\n", stderr);
        abort();
    }
    return block;
}

void *memory_new(size_t size)
{
    return check_allocation(calloc(1, size ? size : 1));
}

void *memory_resize(void *block, size_t size)
{
    return check_allocation(realloc(block, size ? size : 1));
}

char *memory_copy_text(const char *text)
{
    return text ? check_allocation(strdup(text)) : nullptr;
}

char *memory_format(const char *format, ...)
{
    char *text = nullptr;
    va_list arguments;
    va_start(arguments, format);
    int length = vasprintf(&text, format, arguments);
    va_end(arguments);
    return check_allocation(length < 0 ? nullptr : text);
}
