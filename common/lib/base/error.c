#include "common/lib/base/error.h"

#include <stdarg.h>
#include <stdio.h>

#include "common/lib/base/buffer.h"

bool error_set_code(struct error *error, enum error_code code, const char *format, ...)
{
    if (!error)
        return false;
    /* Format into a copy, because an argument may point to error->text. */
    struct error formatted;
    formatted.code = code;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(formatted.text, sizeof formatted.text, format, arguments);
    va_end(arguments);
    *error = formatted;
    return false;
}

bool error_prefix(struct error *error, const char *format, ...)
{
    if (!error)
        return false;
    AUTO_BUFFER context = {};
    BUFFER_FORMAT_VARARGS(&context, format);
    return error_set_code(error, error->code, "%s: %s", buffer_text(&context), error->text);
}
