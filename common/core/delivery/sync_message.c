#include "common/core/delivery/sync_message.h"

enum { SYNC_VERSION = 2 };

void sync_request_encode(struct buffer *out, const struct sync_request *request)
{
    wire_add_number(out, SYNC_VERSION);
    wire_add_number(out, (uint64_t)request->timeout_ms);
    wire_add_number(out, request->registry_version);
    event_encode(out, &request->event);
}

bool sync_request_decode(struct span bytes, struct sync_request *request)
{
    struct wire_reader reader = {bytes, false};
    uint64_t version = wire_read_number(&reader);
    request->timeout_ms = wire_read_time(&reader);
    request->registry_version = wire_read_number(&reader);
    event_decode(&reader, &request->event);
    return version == SYNC_VERSION && !reader.has_failed;
}

void sync_response_encode(struct buffer *out, const struct sync_response *response)
{
    wire_add_number(out, SYNC_VERSION);
    wire_add_number(out, (uint64_t)response->status);
    wire_add_number(out, response->is_failure);
    wire_add_bytes(out, response->content_type);
    wire_add_bytes(out, response->body);
}

bool sync_response_decode(struct span bytes, struct sync_response *response)
{
    struct wire_reader reader = {bytes, false};
    uint64_t version = wire_read_number(&reader), status = wire_read_number(&reader);
    response->status = (int)(status % 1000);
    response->is_failure = wire_read_number(&reader) != 0;
    response->content_type = wire_read_bytes(&reader);
    response->body = wire_read_bytes(&reader);
    return version == SYNC_VERSION && status >= 200 && status <= 599 && !reader.has_failed;
}
