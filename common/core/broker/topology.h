/* topology.h: The suite's exchanges and queues. gerouter publishes each event twice: singly to its topic exchange, for
 * any consumer, and in a pack to TOPOLOGY_DISPATCH. TOPOLOGY_PACKED_HEADER keeps the single message out of that queue;
 * other clients' messages lack the header, and are routed there. */
#pragma once

#include "common/core/config/model.h"
#include "common/lib/amqp/channel.h"

#define TOPOLOGY_EVENT_EXCHANGE "webr.event"
#define TOPOLOGY_PACKED_HEADER "webr-packed"
#define TOPOLOGY_DISPATCH "webr.dispatch"
#define TOPOLOGY_DEAD "webr.dead"
#define TOPOLOGY_SYNC "webr.sync"
#define TOPOLOGY_SYNC_SPARE "webr.sync.spare" /* used while the only node with TOPOLOGY_SYNC is down */
#define TOPOLOGY_JOURNAL "webr.journal"
#define TOPOLOGY_REGISTRY "webr.registry"

/* Whether events enter the suite through this broker: it is the first broker, or a Gerrit publishes to it. */
bool topology_is_ingress(const struct model *model, const struct broker *broker);
/* Declares everything that events need to enter through this broker; outside a suite, only its exchange. The queues
 * below are declared by their users, so that a queue whose node is down does not block ingest. */
void topology_declare(struct channel *channel, const struct model *model, const struct broker *broker);

/* The name of a destination's queue, which the caller frees. */
char *topology_format_queue_name(const char *destination);
void topology_declare_destination(struct channel *channel, const char *destination);

extern const struct queue topology_dispatch, topology_journal, topology_registry, topology_dead, topology_sync;
