#include "common/lib/amqp/frame.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/base/vector.h"

enum { HEAD_SIZE = 7, CONTENT_HEAD_SIZE = 12, MAX_METHOD_SIZE = 4096, TYPICAL_HEADER_COUNT = 16 };

static uint64_t read_number(const char *bytes, size_t size)
{
    uint64_t number = 0;
    for (size_t i = 0; i < size; i++)
        number = number << 8 | (unsigned char)bytes[i];
    return number;
}

static void write_number(char *bytes, size_t size, uint64_t number)
{
    for (; size > 0; number >>= 8)
        bytes[--size] = (char)number;
}

enum frame_status frame_read(struct span *bytes, struct frame *frame)
{
    if (bytes->size < HEAD_SIZE)
        return FRAME_PARTIAL;
    size_t size = read_number(bytes->data + 3, 4);
    if (size > FRAME_MAX_SIZE)
        return FRAME_MALFORMED;
    if (bytes->size < size + FRAME_OVERHEAD)
        return FRAME_PARTIAL;
    if ((unsigned char)bytes->data[HEAD_SIZE + size] != AMQP_FRAME_END)
        return FRAME_MALFORMED;
    *frame = (struct frame){
        (uint8_t)bytes->data[0], (uint16_t)read_number(bytes->data + 1, 2), {bytes->data + HEAD_SIZE, size}};
    *bytes = span_after(*bytes, size + FRAME_OVERHEAD);
    return FRAME_COMPLETE;
}

bool frame_read_method(struct span payload, amqp_pool_t *pool, amqp_method_t *method)
{
    if (payload.size < 4)
        return false;
    method->id = (amqp_method_number_t)read_number(payload.data, 4);
    return amqp_decode_method(method->id, pool, frame_bytes(span_after(payload, 4)), &method->decoded) >= 0;
}

bool frame_read_body_size(struct span payload, uint64_t *size)
{
    *size = payload.size >= CONTENT_HEAD_SIZE ? read_number(payload.data + 4, 8) : 0;
    return payload.size >= CONTENT_HEAD_SIZE;
}

static bool read_integer(const amqp_field_value_t *field, int64_t *number)
{
    switch (field->kind) {
    case AMQP_FIELD_KIND_I8:
        *number = (int64_t)field->value.i8;
        return true;
    case AMQP_FIELD_KIND_U8:
        *number = field->value.u8;
        return true;
    case AMQP_FIELD_KIND_I16:
        *number = field->value.i16;
        return true;
    case AMQP_FIELD_KIND_I32:
        *number = field->value.i32;
        return true;
    case AMQP_FIELD_KIND_I64:
    case AMQP_FIELD_KIND_U64:
    case AMQP_FIELD_KIND_TIMESTAMP:
        *number = field->value.i64;
        return true;
    default:
        return false;
    }
}

static void read_header(const amqp_table_entry_t *entry, struct buffer *headers)
{
    const amqp_field_value_t *field = &entry->value;
    char digits[24];
    int64_t number;
    if (field->kind == AMQP_FIELD_KIND_UTF8 || field->kind == AMQP_FIELD_KIND_BYTES) {
        headers_add(headers, frame_span(entry->key), frame_span(field->value.bytes));
    } else if (field->kind == AMQP_FIELD_KIND_BOOLEAN) {
        headers_add(headers, frame_span(entry->key), span_of(field->value.boolean ? "true" : "false"));
    } else if (read_integer(field, &number)) {
        snprintf(digits, sizeof digits, "%" PRId64, number);
        headers_add(headers, frame_span(entry->key), span_of(digits));
    }
}

static struct span get_property(const amqp_basic_properties_t *properties, amqp_flags_t flag, const amqp_bytes_t *value)
{
    return properties->_flags & flag ? frame_span(*value) : SPAN("");
}

bool frame_read_properties(struct span payload, amqp_pool_t *pool, struct message *message, struct buffer *headers)
{
    void *decoded;
    if (amqp_decode_properties(AMQP_BASIC_CLASS, pool, frame_bytes(span_after(payload, CONTENT_HEAD_SIZE)), &decoded) <
        0)
        return false;
    const amqp_basic_properties_t *all = decoded;
    message->content_type = get_property(all, AMQP_BASIC_CONTENT_TYPE_FLAG, &all->content_type);
    message->message_id = get_property(all, AMQP_BASIC_MESSAGE_ID_FLAG, &all->message_id);
    message->app_id = get_property(all, AMQP_BASIC_APP_ID_FLAG, &all->app_id);
    message->user_id = get_property(all, AMQP_BASIC_USER_ID_FLAG, &all->user_id);
    message->reply_to = get_property(all, AMQP_BASIC_REPLY_TO_FLAG, &all->reply_to);
    message->correlation_id = get_property(all, AMQP_BASIC_CORRELATION_ID_FLAG, &all->correlation_id);
    message->timestamp_s = all->_flags & AMQP_BASIC_TIMESTAMP_FLAG ? (int64_t)all->timestamp : 0;
    for (int i = 0; (all->_flags & AMQP_BASIC_HEADERS_FLAG) && i < all->headers.num_entries; i++)
        read_header(&all->headers.entries[i], headers);
    message->headers = buffer_span(headers);
    return true;
}

/* Returns the address for a payload of up to `capacity` bytes. */
static char *begin_frame(struct buffer *out, size_t capacity)
{
    return buffer_reserve(out, capacity + FRAME_OVERHEAD) + HEAD_SIZE;
}

static void end_frame(struct buffer *out, uint8_t type, uint16_t channel, size_t size)
{
    char *head = out->data + out->size;
    write_number(head, 1, type);
    write_number(head + 1, 2, channel);
    write_number(head + 3, 4, size);
    write_number(head + HEAD_SIZE + size, 1, AMQP_FRAME_END);
    out->size += size + FRAME_OVERHEAD;
}

void frame_add_heartbeat(struct buffer *out)
{
    begin_frame(out, 0);
    end_frame(out, AMQP_FRAME_HEARTBEAT, 0, 0);
}

bool frame_add_method(struct buffer *out, uint16_t channel, amqp_method_number_t id, void *fields)
{
    char *payload = begin_frame(out, 4 + MAX_METHOD_SIZE);
    write_number(payload, 4, id);
    int size = amqp_encode_method(id, fields, (amqp_bytes_t){MAX_METHOD_SIZE, payload + 4});
    if (size >= 0)
        end_frame(out, AMQP_FRAME_METHOD, channel, 4 + (size_t)size);
    return size >= 0;
}

amqp_table_entry_t frame_make_text_entry(struct span name, struct span text)
{
    return (amqp_table_entry_t){frame_bytes(name), {AMQP_FIELD_KIND_UTF8, {.bytes = frame_bytes(text)}}};
}

amqp_table_entry_t frame_make_number_entry(struct span name, int64_t number)
{
    return (amqp_table_entry_t){frame_bytes(name), {AMQP_FIELD_KIND_I64, {.i64 = number}}};
}

amqp_table_entry_t frame_make_true_entry(struct span name)
{
    return (amqp_table_entry_t){frame_bytes(name), {AMQP_FIELD_KIND_BOOLEAN, {.boolean = 1}}};
}

static void set_property(amqp_basic_properties_t *properties, amqp_flags_t flag, amqp_bytes_t *field, struct span value)
{
    properties->_flags |= value.size > 0 ? flag : 0;
    *field = frame_bytes(value);
}

typedef VECTOR(amqp_table_entry_t) table_entry_vector;

static bool fill_table(struct span headers, table_entry_vector *entries, amqp_table_t *table)
{
    vector_reserve(entries, TYPICAL_HEADER_COUNT);
    for (struct header header; headers_next(&headers, &header); table->num_entries++) {
        if (header.name.size > MESSAGE_MAX_NAME)
            return false;
        amqp_table_entry_t entry = frame_make_text_entry(header.name, header.value);
        vector_push(entries, entry);
    }
    table->entries = entries->items;
    return true;
}

static bool add_properties(struct buffer *out, uint16_t channel, size_t max_payload_size, const struct message *message)
{
    char expiration[24] = "";
    if (message->expiration_ms > 0)
        snprintf(expiration, sizeof expiration, "%" PRId64, message->expiration_ms);
    amqp_basic_properties_t all = {
        ._flags = AMQP_BASIC_DELIVERY_MODE_FLAG | (message->timestamp_s ? AMQP_BASIC_TIMESTAMP_FLAG : 0) |
                  (message->headers.size ? AMQP_BASIC_HEADERS_FLAG : 0),
        .delivery_mode = message->is_transient ? AMQP_DELIVERY_NONPERSISTENT : AMQP_DELIVERY_PERSISTENT,
        .timestamp = (uint64_t)message->timestamp_s};
    set_property(&all, AMQP_BASIC_CONTENT_TYPE_FLAG, &all.content_type, message->content_type);
    set_property(&all, AMQP_BASIC_MESSAGE_ID_FLAG, &all.message_id, message->message_id);
    set_property(&all, AMQP_BASIC_APP_ID_FLAG, &all.app_id, message->app_id);
    set_property(&all, AMQP_BASIC_USER_ID_FLAG, &all.user_id, message->user_id);
    set_property(&all, AMQP_BASIC_REPLY_TO_FLAG, &all.reply_to, message->reply_to);
    set_property(&all, AMQP_BASIC_CORRELATION_ID_FLAG, &all.correlation_id, message->correlation_id);
    set_property(&all, AMQP_BASIC_EXPIRATION_FLAG, &all.expiration, span_of(expiration));

    /* A table entry is at most 4 bytes longer than the encoded header, which has at least 2, so triple the size. */
    size_t capacity = MAX_METHOD_SIZE + 3 * message->headers.size;
    capacity = MIN(capacity, max_payload_size);
    char *payload = begin_frame(out, capacity);
    table_entry_vector entries = {};
    int size = -1;
    if (fill_table(message->headers, &entries, &all.headers))
        size = amqp_encode_properties(AMQP_BASIC_CLASS, &all,
                                      (amqp_bytes_t){capacity - CONTENT_HEAD_SIZE, payload + CONTENT_HEAD_SIZE});
    vector_free(&entries);
    if (size < 0)
        return false;
    write_number(payload, 4, (uint64_t)AMQP_BASIC_CLASS << 16);
    write_number(payload + 4, 8, message->body.size + message->splice.size);
    end_frame(out, AMQP_FRAME_HEADER, channel, CONTENT_HEAD_SIZE + (size_t)size);
    return true;
}

static void add_body(struct buffer *out, uint16_t channel, size_t max_payload_size, const struct message *message)
{
    struct span parts[] = {span_head(message->body, message->splice_at), message->splice,
                           span_after(message->body, message->splice_at)};
    size_t remaining = message->body.size + message->splice.size;
    buffer_reserve(out, remaining + (remaining / max_payload_size + 1) * FRAME_OVERHEAD);
    while (remaining > 0) {
        size_t size = MIN(remaining, max_payload_size), filled = 0;
        char *payload = begin_frame(out, size);
        for (struct span *part = parts; part < parts + COUNT_OF(parts); part++) {
            struct span piece = span_head(*part, size - filled);
            if (piece.size > 0)
                memcpy(payload + filled, piece.data, piece.size);
            filled += piece.size;
            *part = span_after(*part, piece.size);
        }
        end_frame(out, AMQP_FRAME_BODY, channel, size);
        remaining -= size;
    }
}

bool frame_add_publish(struct buffer *out, uint16_t channel, size_t max_frame_size, const struct message *message)
{
    size_t start = out->size;
    amqp_basic_publish_t publish = {.exchange = frame_bytes(message->exchange),
                                    .routing_key = frame_bytes(message->routing_key),
                                    .mandatory = message->is_mandatory};
    if (!frame_add_method(out, channel, AMQP_BASIC_PUBLISH_METHOD, &publish) ||
        !add_properties(out, channel, max_frame_size - FRAME_OVERHEAD, message)) {
        out->size = start;
        return false;
    }
    add_body(out, channel, max_frame_size - FRAME_OVERHEAD, message);
    return true;
}
