#include "common/lib/amqp/login.h"

#include <errno.h>

#include "common/lib/base/memory.h"

void login_add_credentials(struct buffer *out, const struct broker_node *node, const struct connection_options *options)
{
    AUTO_BUFFER name = {}, response = {};
    buffer_format(&name, "%s: %s", program_invocation_short_name, options->purpose);
    buffer_format(&response, "%c%s%c%s", 0, node->user, 0, node->password);
    amqp_table_entry_t capabilities[] = {frame_make_true_entry(SPAN("connection.blocked")),
                                         frame_make_true_entry(SPAN("consumer_cancel_notify")),
                                         frame_make_true_entry(SPAN("authentication_failure_close"))};
    amqp_table_entry_t properties[] = {
        frame_make_text_entry(SPAN("product"), span_of(options->client->product)),
        frame_make_text_entry(SPAN("version"), span_of(options->client->version)),
        frame_make_text_entry(SPAN("connection_name"), buffer_span(&name)),
        {frame_bytes(SPAN("capabilities")), {AMQP_FIELD_KIND_TABLE, {.table = {COUNT_OF(capabilities), capabilities}}}},
    };
    frame_add_method(out, 0, AMQP_CONNECTION_START_OK_METHOD,
                     &(amqp_connection_start_ok_t){{COUNT_OF(properties), properties},
                                                   frame_bytes(SPAN("PLAIN")),
                                                   frame_bytes(buffer_span(&response)),
                                                   frame_bytes(SPAN("en_US"))});
}

struct tuning login_add_tuning(struct buffer *out, const struct broker_node *node, int heartbeat_s,
                               const amqp_connection_tune_t *offer)
{
    bool accepts_frame_max = offer->frame_max >= AMQP_FRAME_MIN_SIZE && offer->frame_max < FRAME_MAX_SIZE;
    struct tuning tuning = {offer->channel_max ? offer->channel_max : UINT16_MAX,
                            accepts_frame_max ? offer->frame_max : FRAME_MAX_SIZE};
    frame_add_method(
        out, 0, AMQP_CONNECTION_TUNE_OK_METHOD,
        &(amqp_connection_tune_ok_t){tuning.channel_count, (uint32_t)tuning.max_frame_size, (uint16_t)heartbeat_s});
    frame_add_method(out, 0, AMQP_CONNECTION_OPEN_METHOD,
                     &(amqp_connection_open_t){frame_bytes(span_of(node->vhost)), frame_bytes(SPAN("")), 0});
    return tuning;
}
