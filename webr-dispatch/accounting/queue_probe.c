#include "webr-dispatch/accounting/queue_probe.h"

#include "common/lib/amqp/channel.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

enum { TIMEOUT_MS = 10000 };

struct queue_probe {
    char *queue;
    struct channel *channel;
    struct timer *timer;
    struct queue_probe_result result;
    void (*done)(void *context, struct queue_probe_result result);
    void *context;
    size_t marker_count, confirmed_count;
    struct delivery_number markers[];
};

void queue_probe_cancel(struct queue_probe *probe)
{
    if (!probe)
        return;
    channel_destroy(probe->channel);
    timer_free(probe->timer);
    free(probe->queue);
    free(probe);
}

static void finish_probe(void *context)
{
    struct queue_probe *probe = context, finished = *probe;
    queue_probe_cancel(probe);
    finished.done(finished.context, finished.result);
}

static void store_count(struct queue_probe *probe, uint32_t messages, uint32_t consumers)
{
    probe->result.is_counted = messages > 0 || consumers > 0;
    probe->result.consumer_count = consumers;
}

static void on_counted_again(void *context, uint32_t messages, uint32_t consumers)
{
    struct queue_probe *probe = context;
    store_count(probe, messages, consumers);
    probe->result.has_only_markers = messages > 0 && messages <= probe->marker_count;
    finish_probe(probe);
}

static void on_marker_outcome(void *context, enum publish_outcome outcome)
{
    struct queue_probe *probe = context;
    if (outcome != PUBLISH_CONFIRMED) {
        finish_probe(probe);
    } else if (++probe->confirmed_count == probe->marker_count) {
        probe->result.has_markers = true;
        channel_count_messages(probe->channel, probe->queue, on_counted_again, probe);
    }
}

static void on_counted(void *context, uint32_t messages, uint32_t consumers)
{
    struct queue_probe *probe = context;
    store_count(probe, messages, consumers);
    if (messages > 0 || probe->marker_count == 0) {
        finish_probe(probe);
        return;
    }
    AUTO_BUFFER pack = {};
    probe->confirmed_count = 0;
    for (size_t i = 0; i < probe->marker_count; i++) {
        pack_start_numbered(&pack, 0, probe->markers[i]);
        struct message message = {.routing_key = span_of(probe->queue),
                                  .content_type = SPAN(PACK_CONTENT_TYPE),
                                  .body = buffer_span(&pack),
                                  .is_mandatory = true};
        channel_publish(probe->channel, &message, on_marker_outcome, probe);
    }
}

static void on_prepare(void *context, struct channel *channel)
{
    const struct queue_probe *probe = context;
    channel_declare_queue(channel, &(struct queue){.name = probe->queue, .kind = QUEUE_ORDERED});
}

static void on_ready(void *context)
{
    struct queue_probe *probe = context;
    channel_count_messages(probe->channel, probe->queue, on_counted, probe);
}

struct queue_probe *queue_probe_start(uv_loop_t *loop, struct broker_connection *connection, const char *queue,
                                      const struct delivery_number *markers, size_t marker_count,
                                      void (*done)(void *context, struct queue_probe_result result), void *context)
{
    static const struct channel_handlers handlers = {.prepare = on_prepare, .ready = on_ready};
    struct queue_probe *probe = memory_new(sizeof *probe + marker_count * sizeof *markers);
    *probe = (struct queue_probe){.queue = memory_copy_text(queue),
                                  .channel = channel_create(connection, &handlers, probe),
                                  .timer = timer_new(loop, finish_probe, probe),
                                  .done = done,
                                  .context = context,
                                  .marker_count = marker_count};
    for (size_t i = 0; i < marker_count; i++)
        probe->markers[i] = markers[i];
    timer_start(probe->timer, TIMEOUT_MS);
    return probe;
}
