#include "common/lib/amqp/stream.h"

#include "common/lib/amqp/connection_internal.h"
#include "common/lib/base/checksum.h"
#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"

enum { PREFETCH = 64 };
/* After a network partition, RabbitMQ 4 can stop delivering to a stream's consumer without cancelling it. */
enum { IDLE_TIMEOUT_MS = 15000, EXPECTED_MESSAGE_TIMEOUT_MS = 2000 };

enum stream_phase {
    PHASE_MEASURING, /* reads the last chunk, since an offset beyond the end causes no error */
    PHASE_SWITCHING, /* to another consumer */
    PHASE_VERIFYING, /* the next message must match the stored position */
    PHASE_READING,
};

struct stream {
    struct stream_options options; /* its position advances with each message */
    struct channel *channel;
    struct timer *idle_timer;
    bool is_expecting;
    enum stream_phase phase;
    uint64_t end_offset; /* the highest measured so far */
};

int64_t stream_get_offset(const struct message *message)
{
    uint64_t offset = 0;
    span_to_unsigned(headers_get(message->headers, SPAN("x-stream-offset")), &offset);
    return (int64_t)offset;
}

static void report_break(const struct stream *stream, enum stream_break cause)
{
    if (stream->options.broken)
        stream->options.broken(stream->options.context, cause);
}

static void start_consumer(void *context)
{
    struct stream *stream = context;
    uint64_t next_offset = stream->options.position.next_offset;
    stream->phase = next_offset > 0 ? PHASE_VERIFYING : PHASE_READING;
    channel_consume_stream(stream->channel, stream->options.queue->name, PREFETCH,
                           next_offset > 0 ? (int64_t)next_offset - 1 : STREAM_FIRST);
}

static void switch_consumer(struct stream *stream, bool is_replaced)
{
    stream->phase = PHASE_SWITCHING;
    channel_cancel(stream->channel, start_consumer, stream);
    if (!is_replaced)
        return;
    log_warning("the stream %s lacks message %ju, which was read from it, as after a broker is replaced or restored; "
                "reading it from its start",
                stream->options.queue->name, (uintmax_t)stream->options.position.next_offset - 1);
    stream->options.position = (struct stream_position){};
    report_break(stream, STREAM_REPLACED);
}

static void on_last_chunk_read(void *context, uint32_t, uint32_t)
{
    struct stream *stream = context;
    switch_consumer(stream, stream->end_offset < stream->options.position.next_offset);
}

static void restart_idle_timer(void *context)
{
    struct stream *stream = context;
    stream->is_expecting = false;
    timer_start(stream->idle_timer, IDLE_TIMEOUT_MS);
}

static void on_idle_timeout(void *context)
{
    struct stream *stream = context;
    if (channel_is_ready(stream->channel))
        channel_restart(stream->channel);
}

static void on_prepare(void *context, struct channel *channel)
{
    struct stream *stream = context;
    channel_declare_queue(channel, stream->options.queue);
    if (stream->options.position.next_offset == 0) {
        start_consumer(stream);
        return;
    }
    stream->phase = PHASE_MEASURING;
    stream->end_offset = 0;
    channel_consume_stream(channel, stream->options.queue->name, PREFETCH, STREAM_LAST_CHUNK);
}

static void on_message(void *context, const struct message *message)
{
    struct stream *stream = context;
    struct stream_position *position = &stream->options.position;
    struct stream_position next = {(uint64_t)stream_get_offset(message) + 1, checksum_compute(message->body)};
    restart_idle_timer(stream);
    if (stream->phase == PHASE_MEASURING) {
        /* A chunk has no end marker, but the broker sends the whole chunk before it replies to another request. */
        if (stream->end_offset == 0)
            channel_count_messages(stream->channel, stream->options.queue->name, on_last_chunk_read, stream);
        stream->end_offset = next.next_offset;
    } else if (stream->phase == PHASE_VERIFYING && next.next_offset <= position->next_offset) {
        channel_ack(stream->channel, message->tag, false);
        stream->phase = PHASE_READING;
        if (next.next_offset < position->next_offset || (position->checksum && next.checksum != position->checksum))
            switch_consumer(stream, true);
    } else if (stream->phase != PHASE_SWITCHING) {
        if (stream->phase == PHASE_VERIFYING && next.next_offset > position->next_offset + 1)
            report_break(stream, STREAM_EXPIRED);
        stream->phase = PHASE_READING;
        *position = next;
        channel_ack(stream->channel, message->tag, false);
        stream->options.message(stream->options.context, message, next);
    }
}

struct stream *stream_follow(struct broker_connection *connection, const struct stream_options *options)
{
    static const struct channel_handlers handlers = {
        .prepare = on_prepare, .ready = restart_idle_timer, .message = on_message};
    struct stream *stream = memory_new(sizeof *stream);
    *stream = (struct stream){*options, .channel = channel_create(connection, &handlers, stream),
                              .idle_timer = timer_new(broker_connection_get_loop(connection), on_idle_timeout, stream)};
    return stream;
}

void stream_destroy(struct stream *stream)
{
    if (!stream)
        return;
    channel_destroy(stream->channel);
    timer_free(stream->idle_timer);
    free(stream);
}

void stream_expect_message(struct stream *stream)
{
    if (!stream || stream->is_expecting)
        return;
    stream->is_expecting = true;
    timer_start(stream->idle_timer, EXPECTED_MESSAGE_TIMEOUT_MS);
}
