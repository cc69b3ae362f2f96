#include "common/core/script/protocol.h"

size_t protocol_begin_frame(struct buffer *out)
{
    buffer_reserve(out, sizeof(struct script_frame_header));
    out->size += sizeof(struct script_frame_header);
    return out->size;
}

void protocol_end_frame(struct buffer *out, size_t start, enum script_frame_type type)
{
    struct script_frame_header header = {type, out->size - start};
    memcpy(out->data + start - sizeof header, &header, sizeof header);
}

bool protocol_read_frame(struct span *rest, struct script_frame *frame)
{
    struct script_frame_header header;
    if (rest->size < sizeof header)
        return false;
    memcpy(&header, rest->data, sizeof header);
    if (rest->size - sizeof header < header.size)
        return false;
    *frame = (struct script_frame){header.type, {rest->data + sizeof header, header.size}};
    *rest = span_after(*rest, sizeof header + header.size);
    return true;
}

static void add_optional(struct buffer *out, struct span bytes)
{
    wire_add_number(out, bytes.data != nullptr);
    if (bytes.data)
        wire_add_bytes(out, bytes);
}

static struct span read_optional(struct wire_reader *reader)
{
    return wire_read_number(reader) ? wire_read_bytes(reader) : SPAN_ABSENT;
}

void protocol_add_run(struct buffer *out, const struct script_program *program, const struct event *event)
{
    wire_add_number(out, program != nullptr);
    if (program) {
        wire_add_bytes(out, program->init);
        wire_add_bytes(out, program->main);
        wire_add_number(out, program->calls_out);
        wire_add_number(out, program->fills_message);
    }
    event_encode(out, event);
}

void protocol_read_run(struct wire_reader *batch, struct script_program *program, struct event *event)
{
    if (wire_read_number(batch)) {
        program->init = wire_read_bytes(batch);
        program->main = wire_read_bytes(batch);
        program->calls_out = wire_read_number(batch);
        program->fills_message = wire_read_number(batch);
    }
    event_decode(batch, event);
}

void protocol_add_outcome(struct buffer *out, const struct engine_outcome *outcome)
{
    const struct script_result *result = &outcome->result;
    add_optional(out, result->failure ? (struct span){result->failure, strlen(result->failure) + 1} : SPAN_ABSENT);
    wire_add_number(out, outcome->line);
    wire_add_number(out, result->is_dropped);
    wire_add_number(out, result->message_is_json);
    wire_add_number(out, (uint64_t)result->status);
    add_optional(out, result->message);
    add_optional(out, result->headers);
    add_optional(out, result->url);
    add_optional(out, result->method);
    add_optional(out, result->param);
    add_optional(out, result->drop_reason);
}

struct engine_outcome protocol_read_outcome(struct span payload)
{
    struct wire_reader reader = {payload, false};
    struct engine_outcome outcome = {};
    struct script_result *result = &outcome.result;
    result->failure = read_optional(&reader).data;
    outcome.line = wire_read_number(&reader);
    result->is_dropped = wire_read_number(&reader);
    result->message_is_json = wire_read_number(&reader);
    result->status = (int)wire_read_number(&reader);
    result->message = read_optional(&reader);
    result->headers = read_optional(&reader);
    result->url = read_optional(&reader);
    result->method = read_optional(&reader);
    result->param = read_optional(&reader);
    result->drop_reason = read_optional(&reader);
    return outcome;
}

void protocol_add_call(struct buffer *out, const struct script_call *call)
{
    wire_add_number(out, (uint64_t)call->number);
    wire_add_bytes(out, call->endpoint);
    wire_add_bytes(out, call->method);
    wire_add_bytes(out, call->path);
    add_optional(out, call->body);
    wire_add_number(out, call->body_is_json);
}

struct script_call protocol_read_call(struct span payload)
{
    struct wire_reader reader = {payload, false};
    struct script_call call = {.number = (int)wire_read_number(&reader)};
    call.endpoint = wire_read_bytes(&reader);
    call.method = wire_read_bytes(&reader);
    call.path = wire_read_bytes(&reader);
    call.body = read_optional(&reader);
    call.body_is_json = wire_read_number(&reader);
    return call;
}

void protocol_add_reply(struct buffer *out, const struct script_reply *reply)
{
    wire_add_number(out, (uint64_t)reply->status);
    wire_add_bytes(out, reply->body);
    wire_add_bytes(out, reply->error);
    wire_add_number(out, reply->is_thrown);
}

struct script_reply protocol_read_reply(struct span payload)
{
    struct wire_reader reader = {payload, false};
    struct script_reply reply = {.status = (int)wire_read_number(&reader)};
    reply.body = wire_read_bytes(&reader);
    reply.error = wire_read_bytes(&reader);
    reply.is_thrown = wire_read_number(&reader);
    return reply;
}
