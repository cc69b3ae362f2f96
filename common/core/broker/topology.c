#include "common/core/broker/topology.h"

#include "common/lib/base/memory.h"

/* AMQP cannot bind on the absence of a header. So the public exchanges forward everything to SORTER, which routes
 * packed messages to an exchange with no queue, and all others to its alternate exchange. */
#define SORTER "webr.sorter"
#define PACKED "webr.sorter.packed"
#define UNPACKED "webr.sorter.unpacked"

const struct queue topology_dispatch = {.name = TOPOLOGY_DISPATCH, .kind = QUEUE_ORDERED};
const struct queue topology_journal = {TOPOLOGY_JOURNAL, QUEUE_STREAM, "25h", INT64_C(256) << 20};
const struct queue topology_registry = {.name = TOPOLOGY_REGISTRY, .kind = QUEUE_STREAM};
const struct queue topology_dead = {.name = TOPOLOGY_DEAD, .kind = QUEUE_SHARED};
const struct queue topology_sync = {.name = TOPOLOGY_SYNC, .kind = QUEUE_CLASSIC};

static bool has_gerrit(const struct model *model, const struct broker *broker)
{
    for (size_t i = 0; i < model->gerrit_count; i++)
        if (model->gerrits[i].broker == broker)
            return true;
    return false;
}

bool topology_is_ingress(const struct model *model, const struct broker *broker)
{
    return broker == &model->brokers[0] || has_gerrit(model, broker);
}

static void declare_ingress(struct channel *channel, const struct model *model, const struct broker *broker)
{
    channel_declare_queue(channel, &topology_dispatch);
    channel_declare_exchange(channel, UNPACKED, "fanout", nullptr);
    channel_bind_queue(channel, TOPOLOGY_DISPATCH, UNPACKED, "");
    channel_declare_exchange(channel, PACKED, "fanout", nullptr);
    channel_declare_exchange(channel, SORTER, "headers", UNPACKED);
    channel_bind_exchange(channel, PACKED, SORTER, "", TOPOLOGY_PACKED_HEADER);
    if (strcmp(broker->exchange_type, "direct") != 0) {
        channel_bind_exchange(channel, SORTER, broker->exchange_name, "#", nullptr);
        return;
    }
    for (const struct gerrit *gerrit = model->gerrits; gerrit < model->gerrits + model->gerrit_count; gerrit++)
        if (gerrit->broker == broker)
            channel_bind_exchange(channel, SORTER, broker->exchange_name, gerrit->routing_key, nullptr);
}

void topology_declare(struct channel *channel, const struct model *model, const struct broker *broker)
{
    channel_declare_exchange(channel, broker->exchange_name, broker->exchange_type, nullptr);
    if (!model->is_suite || !topology_is_ingress(model, broker))
        return;
    declare_ingress(channel, model, broker);
    if (broker != &model->brokers[0])
        return;
    channel_declare_exchange(channel, TOPOLOGY_EVENT_EXCHANGE, "topic", nullptr);
    channel_bind_exchange(channel, SORTER, TOPOLOGY_EVENT_EXCHANGE, "#", nullptr);
}

char *topology_format_queue_name(const char *destination)
{
    return memory_format("webr.deliver.%s", destination);
}

void topology_declare_destination(struct channel *channel, const char *destination)
{
    AUTO_FREE char *name = topology_format_queue_name(destination);
    channel_declare_queue(channel, &(struct queue){.name = name, .kind = QUEUE_ORDERED});
}
