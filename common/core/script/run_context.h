/* run_context.h: State shared by the native functions of a running script. It is the owner of the Duktape heap. */
#pragma once

#include "common/core/script/engine.h"
#include "common/core/script/heap.h"
#include "common/core/script/values.h"

struct run_context {
    const struct engine_host *host;
    const struct script_program *program;
    const struct event *event;
    struct script_values values;
    struct buffer scratch, headers; /* not locals, which a throw would leak */
    int calls, log_lines;
    size_t thrown_line;
    const char *current_output; /* the output variable being read */
    unsigned short random[3];   /* outside the heap, which is restored for every run */
};

static inline struct run_context *run_context_get(duk_context *context)
{
    return heap_get_owner(context);
}
