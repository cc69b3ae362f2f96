/* frame.h: Encodes and decodes AMQP frames, with rabbitmq-c as the codec. No I/O. Private to this directory. */
#pragma once

#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#else
#include <amqp.h>
#endif

#include "common/lib/amqp/message.h"
#include "common/lib/base/buffer.h"

enum { FRAME_MAX_SIZE = 128 << 10, FRAME_OVERHEAD = 8 };

struct frame {
    uint8_t type;
    uint16_t channel;
    struct span payload;
};

enum frame_status { FRAME_COMPLETE, FRAME_PARTIAL, FRAME_MALFORMED };

/* Reads one complete frame and advances `bytes` past it. */
enum frame_status frame_read(struct span *bytes, struct frame *frame);
/* The decoded values point into `payload` and `pool`. */
bool frame_read_method(struct span payload, amqp_pool_t *pool, amqp_method_t *method);
bool frame_read_body_size(struct span payload, uint64_t *size);
bool frame_read_properties(struct span payload, amqp_pool_t *pool, struct message *message, struct buffer *headers);

void frame_add_heartbeat(struct buffer *out);
/* These two add nothing and return false if a name or the headers do not fit. */
bool frame_add_method(struct buffer *out, uint16_t channel, amqp_method_number_t id, void *fields);
bool frame_add_publish(struct buffer *out, uint16_t channel, size_t max_frame_size, const struct message *message);

static inline amqp_bytes_t frame_bytes(struct span span)
{
    return (amqp_bytes_t){span.size, (void *)(span.data ? span.data : "")};
}

static inline amqp_bytes_t frame_text(const char *text)
{
    return frame_bytes(span_of(text));
}

static inline struct span frame_span(amqp_bytes_t bytes)
{
    return (struct span){bytes.bytes ? bytes.bytes : "", bytes.len};
}

amqp_table_entry_t frame_make_text_entry(struct span name, struct span text);
amqp_table_entry_t frame_make_number_entry(struct span name, int64_t number);
amqp_table_entry_t frame_make_true_entry(struct span name);
