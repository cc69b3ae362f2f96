#include "gerouter/outbox/size_limit.h"

#include "common/lib/amqp/channel.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"

enum { PROBE_INTERVAL_MS = 3000 };

struct size_limit {
    struct broker_connection *connection;
    size_t max_size;
    int64_t updated_ms;
    struct channel *probe; /* new each time, since a channel keeps the limit that it was opened with */
};

static void end_probe(struct size_limit *limit)
{
    channel_destroy(limit->probe);
    limit->probe = nullptr;
}

static void on_probe_outcome(void *context, enum publish_outcome outcome)
{
    struct size_limit *limit = context;
    if (outcome == PUBLISH_LOST || outcome == PUBLISH_TOO_LARGE)
        return;
    if (outcome == PUBLISH_CONFIRMED) {
        log_info("the broker's max_message_size is no longer %zu bytes", limit->max_size);
        limit->max_size = SIZE_MAX;
    }
    end_probe(limit);
}

static void on_probe_ready(void *context)
{
    struct size_limit *limit = context;
    AUTO_FREE char *zeros = memory_new(limit->max_size + 1);
    channel_publish(limit->probe, &(struct message){.body = {zeros, limit->max_size + 1}}, on_probe_outcome, limit);
}

static void on_probe_lost(void *context, int code, const char *reason)
{
    if (code != 0 && !size_limit_parse_refusal(context, reason))
        end_probe(context);
}

struct size_limit *size_limit_create(struct broker_connection *connection)
{
    return MEMORY_COPY((struct size_limit){.connection = connection, .max_size = SIZE_MAX});
}

void size_limit_destroy(struct size_limit *limit)
{
    end_probe(limit);
    free(limit);
}

size_t size_limit_get(const struct size_limit *limit)
{
    return limit->max_size;
}

/* RabbitMQ says "message size 60012 is larger than configured max size 50000", or the same without "configured". */
bool size_limit_parse_refusal(struct size_limit *limit, const char *reason)
{
    const char *label = strstr(reason, "message size ") ? strstr(reason, "max size ") : nullptr;
    size_t max_size = label ? strtoull(label + strlen("max size "), nullptr, 10) : 0;
    if (max_size == 0)
        return false;
    limit->max_size = max_size;
    limit->updated_ms = clock_get_steady_ms();
    end_probe(limit);
    return true;
}

void size_limit_verify(struct size_limit *limit, bool is_forced)
{
    static const struct channel_handlers handlers = {.ready = on_probe_ready, .lost = on_probe_lost};
    bool is_due = is_forced || clock_get_steady_ms() - limit->updated_ms >= PROBE_INTERVAL_MS;
    if (limit->max_size != SIZE_MAX && !limit->probe && is_due)
        limit->probe = channel_create(limit->connection, &handlers, limit);
}
