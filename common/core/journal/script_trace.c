#include "common/core/journal/script_trace.h"

#include <limits.h>

enum { MAX_PATH_SIZE = 500 };

void script_trace_free(struct script_trace *trace)
{
    buffer_free(&trace->entries);
    *trace = (struct script_trace){};
}

static void write_entry(struct buffer *out, struct script_trace_entry entry)
{
    wire_add_bytes(out, entry.endpoint);
    wire_add_bytes(out, entry.method);
    wire_add_bytes(out, entry.text);
    wire_add_number(out, (uint64_t)entry.status);
}

static void add_entry(struct script_trace *trace, struct script_trace_entry entry, size_t *size, size_t max_size,
                      const char *notice)
{
    if (*size == SIZE_MAX)
        return;
    size_t size_before = trace->entries.size;
    bool is_full = *size >= max_size;
    write_entry(&trace->entries, is_full ? (struct script_trace_entry){.text = span_of(notice)} : entry);
    *size = is_full ? SIZE_MAX : *size + trace->entries.size - size_before;
}

void script_trace_add_call(struct script_trace *trace, struct script_trace_entry call)
{
    struct span rest = call.text;
    call.text = span_head(span_split(&rest, '?'), MAX_PATH_SIZE);
    trace->call_count++;
    trace->refused_count += call.status >= 400;
    add_entry(trace, call, &trace->call_size, SCRIPT_TRACE_MAX_CALL_BYTES, "(further calls are left out)");
}

void script_trace_add_line(struct script_trace *trace, struct span line)
{
    add_entry(trace, (struct script_trace_entry){.text = line}, &trace->log_size, SCRIPT_TRACE_MAX_LOG_BYTES,
              "(further lines are only in the worker's log)");
}

bool script_trace_read_entry(struct wire_reader *reader, struct script_trace_entry *entry)
{
    entry->endpoint = wire_read_bytes(reader);
    entry->method = wire_read_bytes(reader);
    entry->text = wire_read_bytes(reader);
    entry->status = (int)(wire_read_number(reader) & INT_MAX);
    return !reader->has_failed;
}
