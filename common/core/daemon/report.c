#include "common/core/daemon/report.h"

void report_encode(struct buffer *out, const struct daemon_report *report)
{
    wire_add_bytes(out, report->name);
    wire_add_bytes(out, report->host);
    wire_add_bytes(out, report->directory);
    wire_add_bytes(out, report->version);
    wire_add_number(out, report->pid);
    wire_add_number(out, (uint64_t)report->started_ms);
    wire_add_number(out, report->is_stopped);
    wire_add_bytes(out, report->config_digest);
    wire_add_number(out, (uint64_t)report->reloaded_ms);
    wire_add_bytes(out, report->reload_error);
    wire_add_bytes(out, report->problems);
    wire_add_bytes(out, report->gerrits);
}

bool report_decode(struct span bytes, struct daemon_report *report)
{
    struct wire_reader reader = {bytes, false};
    report->name = wire_read_bytes(&reader);
    report->host = wire_read_bytes(&reader);
    report->directory = wire_read_bytes(&reader);
    report->version = wire_read_bytes(&reader);
    report->pid = wire_read_number(&reader);
    report->started_ms = wire_read_time(&reader);
    report->is_stopped = wire_read_number(&reader) != 0;
    report->config_digest = wire_read_bytes(&reader);
    report->reloaded_ms = wire_read_time(&reader);
    report->reload_error = wire_read_bytes(&reader);
    report->problems = wire_read_bytes(&reader);
    report->gerrits = wire_read_bytes(&reader);
    return !reader.has_failed;
}

void report_add_problem(struct service_report *report, const char *kind, const char *format, ...)
{
    AUTO_BUFFER detail = {};
    BUFFER_FORMAT_VARARGS(&detail, format);
    wire_add_bytes(&report->problems, span_of(kind));
    wire_add_bytes(&report->problems, buffer_span(&detail));
}

bool report_read_problem(struct wire_reader *problems, struct daemon_problem *problem)
{
    problem->kind = wire_read_bytes(problems);
    problem->detail = wire_read_bytes(problems);
    return !problems->has_failed;
}

void report_add_gerrit(struct service_report *report, const struct gerrit_state *state)
{
    wire_add_bytes(&report->gerrits, state->name);
    wire_add_number(&report->gerrits, state->is_streaming);
    wire_add_number(&report->gerrits, (uint64_t)state->since_ms);
    wire_add_bytes(&report->gerrits, state->detail);
}

bool report_read_gerrit(struct wire_reader *gerrits, struct gerrit_state *state)
{
    state->name = wire_read_bytes(gerrits);
    state->is_streaming = wire_read_number(gerrits) != 0;
    state->since_ms = wire_read_time(gerrits);
    state->detail = wire_read_bytes(gerrits);
    return !gerrits->has_failed;
}
