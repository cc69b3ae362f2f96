#include "common/core/broker/connect.h"

struct broker_connection *connect_to_broker(uv_loop_t *loop, const struct broker *broker, const char *purpose)
{
    static const struct client_identity client = {
        "webr", WEBR_VERSION, "raise the broker's channel_max, or divide the subscribers with --shard"};
    struct connection_options options = {.client = &client,
                                         .broker_name = broker->name,
                                         .purpose = purpose,
                                         .nodes = broker->nodes,
                                         .node_count = broker->node_count,
                                         .tls = broker->tls,
                                         .heartbeat_s = broker->heartbeat_s};
    return broker_connection_create(loop, &options);
}
