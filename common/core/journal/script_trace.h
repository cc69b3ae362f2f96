/* script_trace.h: the calls that an attempt's scripts made and the lines that they logged, as the `detail` of a
 * RECORD_SCRIPT_TRACE. No I/O. A zeroed trace is empty. */
#pragma once

#include "common/lib/base/wire.h"

enum { SCRIPT_TRACE_MAX_CALL_BYTES = 4 << 10, SCRIPT_TRACE_MAX_LOG_BYTES = 4 << 10 };

struct script_trace {
    struct buffer entries;
    size_t call_size, log_size;
    size_t call_count; /* including omitted calls */
    int refused_count; /* those with status 400 or above */
};

/* A log line has only `text`. */
struct script_trace_entry {
    struct span endpoint, method, text; /* a call's `text` is its path, without the query, which may hold a secret */
    int status;                         /* 0 for no response */
};

void script_trace_free(struct script_trace *trace);
/* Entries beyond a limit are omitted, and one log entry reports the omission. */
void script_trace_add_call(struct script_trace *trace, struct script_trace_entry call);
void script_trace_add_line(struct script_trace *trace, struct span line);
/* False at the end. */
bool script_trace_read_entry(struct wire_reader *reader, struct script_trace_entry *entry);
