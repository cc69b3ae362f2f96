#include "common/core/delivery/pull_queue.h"

#include "common/lib/base/headers.h"
#include "common/lib/base/memory.h"

#define DESTINATION_HEADER SPAN("webr-destination")
#define SUBSCRIPTION_HEADER SPAN("webr-subscription")
#define EPOCH_HEADER SPAN("webr-epoch")
#define NUMBER_HEADER SPAN("webr-number")
#define CREATED_HEADER SPAN("webr-subscription-created")

struct span pull_queue_get_destination(const struct subscription *subscription, const struct delivery *delivery)
{
    /* A job that was routed before its event became a TOPIC has its group's name as its route. */
    return span_equals(delivery->route, span_of(subscription->label)) ? span_of(subscription->subscriber->identity.name)
                                                                      : delivery->route;
}

static void add_number_header(struct buffer *headers, struct span name, uint64_t number)
{
    AUTO_FREE char *text = memory_format("%ju", (uintmax_t)number);
    headers_add(headers, name, span_of(text));
}

struct message pull_queue_encode(const struct pull_message *pulled, struct buffer *headers, struct buffer *body)
{
    buffer_clear(headers);
    headers_add(headers, DESTINATION_HEADER, pulled->destination);
    headers_add(headers, SUBSCRIPTION_HEADER, pulled->subscription_label);
    add_number_header(headers, CREATED_HEADER, pulled->subscription_created_ms);
    add_number_header(headers, EPOCH_HEADER, pulled->delivery.number.epoch);
    add_number_header(headers, NUMBER_HEADER, pulled->delivery.number.value);
    /* The original is included for the dead letter that a rejection creates. */
    struct delivery converted = pulled->delivery;
    converted.event.body = pulled->cloud_event;
    pack_start(body, pulled->registry_version);
    pack_add(body, &pulled->delivery);
    pack_add(body, &converted);
    return (struct message){
        .content_type = SPAN(PACK_CONTENT_TYPE), .headers = buffer_span(headers), .body = buffer_span(body)};
}

bool pull_queue_decode(struct span headers, struct span body, struct span subscriber, struct pull_message *pulled)
{
    struct pack_reader reader;
    struct delivery converted;
    *pulled = (struct pull_message){};
    if (!pack_open(&reader, body, nullptr) || !pack_next(&reader, &pulled->delivery, nullptr) ||
        !pack_next(&reader, &converted, nullptr))
        return false;
    pulled->cloud_event = converted.event.body;
    pulled->registry_version = reader.registry_version;
    bool has_headers = span_to_unsigned(headers_get(headers, CREATED_HEADER), &pulled->subscription_created_ms) &&
                       span_to_unsigned(headers_get(headers, NUMBER_HEADER), &pulled->delivery.number.value) &&
                       span_to_unsigned(headers_get(headers, EPOCH_HEADER), &pulled->delivery.number.epoch);
    pulled->destination = has_headers ? headers_get(headers, DESTINATION_HEADER) : subscriber;
    pulled->subscription_label = has_headers ? headers_get(headers, SUBSCRIPTION_HEADER) : pulled->delivery.route;
    return true;
}

struct dead_letter pull_queue_make_unreadable_letter(struct span body, struct span subscriber, struct occurrence_id *id)
{
    return dead_letter_make_unreadable(body, subscriber, "a message in a pull queue is not a worker's", id);
}

bool pull_queue_is_orphaned(const struct pull_message *pulled, const struct model *model)
{
    if (model->registry_version < pulled->registry_version)
        return false;
    const struct subscription *subscription = model_find_subscription(model, pulled->subscription_label);
    if (!subscription || subscription->target != TARGET_PULL)
        return true;
    if (pulled->delivery.number.epoch == 0)
        return pulled->delivery.replay_generation == 0 &&
               pulled->delivery.event.accepted_ms < subscription->identity.created_ms;
    return pulled->subscription_created_ms != (uint64_t)subscription->identity.created_ms;
}
