/* routing_tables.c: Setting tables for the entries that can also be registered through the API. */
#include "common/core/config/address_types.h"
#include "common/core/config/decoder.h"
#include "common/core/config/number_types.h"
#include "common/core/config/parsed_entries.h"
#include "common/core/config/text_types.h"
#include "common/lib/base/clock.h"

enum { MAX_BATCH_EVENTS = 5000, DEFAULT_BATCH_SIZE = 64 << 10, MAX_BATCH_SIZE = 8 << 20 };

#define NAME FIELD(struct config_entry, identity.name)
#define EVENT(member) FIELD(struct parsed_event_type, event.member)
#define PUBLISHER(member) FIELD(struct parsed_publisher, publisher.member)
#define SUBSCRIBER(member) FIELD(struct parsed_subscriber, subscriber.member)
#define SUBSCRIPTION(member) FIELD(struct parsed_subscription, subscription.member)
#define ENDPOINT(member) FIELD(struct parsed_endpoint, endpoint.member)
// clang-format off
#define DESCRIPTION {"description", &type_text, FIELD(struct config_entry, identity.description), \
                     .help = "Free text, as documentation"}
#define MAPPED(name, field) \
    {name, &type_section, EVENT(input_mapping[field]), \
     "The source of the envelope's `" name "`", .table = &field_table}
// clang-format on

static const struct setting field_settings[] = {
    {"sourceField", &type_line, FIELD(struct field_mapping, source_field),
     .help = "The JSON member of the published event, as a name or a dotted path"},
    {"defaultValue", &type_line, FIELD(struct field_mapping, default_value),
     .help = "The value for an event that lacks `sourceField`"},
    {},
};
static const struct setting_table field_table = {"a mapped field", .settings = field_settings};

static const struct setting mapping_settings[] = {
    MAPPED("id", MAPPED_ID),
    MAPPED("topic", MAPPED_TOPIC),
    MAPPED("eventTime", MAPPED_EVENT_TIME),
    MAPPED("eventType", MAPPED_EVENT_TYPE),
    MAPPED("subject", MAPPED_SUBJECT),
    MAPPED("dataVersion", MAPPED_DATA_VERSION),
    {},
};
static const struct setting_table mapping_table = {"input_mapping", .settings = mapping_settings};

static bool finish_event(const struct setting_decoder *decoder, const struct node *node, void *fields)
{
    const struct parsed_event_type *parsed = fields;
    const struct event_type *event = &parsed->event;
    if (event->kind != EVENT_TOPIC && event_name_has_gerrit_prefix(span_of(parsed->entry.identity.name)))
        return node_fail(node_get_member_or_map(node, "type"), decoder->error,
                         "Gerrit's events are always topics; remove this");
    if (event->kind == EVENT_SYNC && event->input_schema != SCHEMA_NONE)
        return node_fail(node_get_member_or_map(node, "input_schema"), decoder->error,
                         "Event Grid has no SYNC events; remove this, or the type");
    for (size_t i = 0; i < MAPPED_FIELD_COUNT; i++)
        if ((event->input_mapping[i].source_field || event->input_mapping[i].default_value) &&
            event->input_schema != SCHEMA_CUSTOM)
            return node_fail(node_get_member_or_map(node, "input_mapping"), decoder->error,
                             "only custom events are mapped; add input_schema: CustomEventSchema");
    return true;
}

static const struct setting event_settings[] = {
    {"name", &type_event_name, NAME, "The event name, which is case-insensitive and must be unique",
     .flags = SETTING_REQUIRED},
    DESCRIPTION,
    {"type", &type_choice, EVENT(kind),
     "`topic` goes to every matching subscription, `queue` to one member of each matching group, and `sync` to one "
     "subscription, whose response the publisher waits for",
     .default_value = "topic", CHOICES("topic", "queue", "sync")},
    {"content_type", &type_line, EVENT(content_type), "The content type of a request that has no `Content-Type` header",
     .default_value = "application/json", .max = 255},
    {"format", &type_json, EVENT(format),
     .help = "A sample body, as documentation. Events are not validated against it"},
    {"input_schema", &type_choice, EVENT(input_schema),
     "Any value but `none` makes the event type an Event Grid topic that accepts this schema", .default_value = "none",
     CHOICES("none", "EventGridSchema", "CloudEventSchemaV1_0", "CustomEventSchema")},
    {"input_mapping", &type_section, SAME_STRUCT,
     "For `CustomEventSchema`, the sources of the Event Grid envelope's fields", .table = &mapping_table},
    {},
};
const struct setting_table event_table = {"an event", event_settings, sizeof(struct parsed_event_type), finish_event};

/* Accepts the standard and URL-safe alphabets, with or without padding, as the signing code does. */
static bool is_base64(const char *text)
{
    size_t size = strspn(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/-_");
    return size && size % 4 != 1 && !text[size + strspn(text + size, "=")];
}

static bool check_signing_secrets(const struct setting_decoder *decoder, const struct node *list,
                                  struct string_list secrets)
{
    for (size_t i = 0; i < secrets.count; i++)
        if (span_starts_with(span_of(secrets.items[i]), SPAN("whsec_")) &&
            !is_base64(secrets.items[i] + strlen("whsec_")))
            return node_fail(node_get_item(list, i), decoder->error,
                             "what follows whsec_ is not base64; make it with `openssl rand -base64 32`");
    return true;
}

static bool finish_publisher(const struct setting_decoder *decoder, const struct node *node, void *fields)
{
    const struct publisher *publisher = &((const struct parsed_publisher *)fields)->publisher;
    const struct node *key = node_get_member_or_map(node, "key");
    if (publisher->auth != AUTH_NONE && !publisher->keys.count)
        return node_fail(key, decoder->error,
                         "a publisher needs a key; add one, or disable authentication with auth: none");
    if (publisher->auth == AUTH_NONE && publisher->keys.count)
        return node_fail(key, decoder->error, "auth: none would never check this key; remove one of them");
    return publisher->auth != AUTH_STANDARD_WEBHOOKS || check_signing_secrets(decoder, key, publisher->keys);
}

static const struct setting publisher_settings[] = {
    {"name", &type_name, NAME, "The publisher's name, which is part of its inbox URL", .flags = SETTING_REQUIRED},
    {"id", &type_integer, FIELD(struct config_entry, identity.id),
     "A number that may replace the name in the inbox URL; by default, derived from the name", .min = 1,
     .max = INT32_MAX},
    DESCRIPTION,
    {"auth", &type_choice, PUBLISHER(auth), "The authentication scheme of the publisher's requests",
     .default_value = "key", CHOICES("key", "github", "gitlab", "standard-webhooks", "none")},
    {"key", &type_line, PUBLISHER(keys), "The publisher's key or signing secret. List several to rotate them",
     .flags = SETTING_LIST | SETTING_SECRET},
    {"events", &type_pattern, PUBLISHER(events),
     "The event types that the publisher may send; by default, all but `Gerrit.*`",
     .flags = SETTING_LIST | SETTING_NOT_EMPTY},
    {"callback_urls", &type_url_text, PUBLISHER(callback_urls),
     "The URL prefixes that the publisher's `CallbackURL` header may have", .flags = SETTING_LIST},
    {},
};
const struct setting_table publisher_table = {"a publisher", publisher_settings, sizeof(struct parsed_publisher),
                                              finish_publisher};

static const struct setting retry_settings[] = {
    {"delays", &type_duration, SUBSCRIPTION(retry.delays_ms),
     "The delays between attempts, of which the last repeats; by default, 1s doubling to 5m, with jitter", SETTING_LIST,
     .max = DAY_MS},
    {"max_attempts", &type_integer, SUBSCRIPTION(retry.max_attempts),
     "The number of attempts before a delivery becomes a dead letter; by default, it depends on the failure", .min = 1,
     .max = 1000000},
    {"ttl", &type_duration, SUBSCRIPTION(retry.ttl_ms), "The age at which an undelivered event becomes a dead letter",
     .min = 1, .max = 3650 * DAY_MS},
    {"hold_after", &type_integer, SUBSCRIPTION(retry.hold_after),
     "After this many consecutive dead letters caused by the endpoint, the subscription holds its backlog and retries "
     "without limit. 0 disables holding",
     .default_value = "3", .max = 1000000},
    {},
};
static const struct setting_table retry_table = {"retry", .settings = retry_settings};

static bool finish_batch(const struct setting_decoder *, const struct node *, void *fields)
{
    struct subscription *subscription = &((struct parsed_subscription *)fields)->subscription;
    if (subscription->batch_preferred_size && !subscription->batch_max_events)
        subscription->batch_max_events = MAX_BATCH_EVENTS;
    if (subscription->batch_max_events && !subscription->batch_preferred_size)
        subscription->batch_preferred_size = DEFAULT_BATCH_SIZE;
    return true;
}

static const struct setting batch_settings[] = {
    {"max_events", &type_integer, SUBSCRIPTION(batch_max_events),
     "The maximum number of events in one request; 5000 if only `preferred_size` is set", SETTING_SHORTHAND, .min = 1,
     .max = MAX_BATCH_EVENTS},
    {"preferred_size", &type_size, SUBSCRIPTION(batch_preferred_size),
     "The size limit of a batch, which only a single event may exceed; 64KiB if only `max_events` is set", .min = 1,
     .max = MAX_BATCH_SIZE},
    {},
};
static const struct setting_table batch_table = {"batch", batch_settings, .finish = finish_batch};

static bool check_one_script(const struct setting_decoder *decoder, const struct node *node)
{
    const struct node *text = node_get_member(node, "script"), *file = node_get_member(node, "script_file");
    return !text || !file || text->kind == NODE_NULL || file->kind == NODE_NULL ||
           node_fail(file, decoder->error, "script is set too; remove one of them");
}

static bool finish_subscription(const struct setting_decoder *decoder, const struct node *node, void *fields)
{
    const struct parsed_subscription *parsed = fields;
    const struct subscription *subscription = &parsed->subscription;
    bool is_http = subscription->target == TARGET_HTTP;
    if (subscription->target == TARGET_RESPONSE_SCRIPT && !parsed->script)
        return node_fail(node_get_member_or_map(node, "url"), decoder->error,
                         "webr:// answers from a script; add script");
    if (subscription->batch_max_events && !is_http)
        return node_fail(node_get_member_or_map(node, "batch"), decoder->error,
                         "only webhooks are batched; remove this");
    if (subscription->batch_max_events > 1 && subscription->array == ARRAY_NEVER)
        return node_fail(node_get_member_or_map(node, "array"), decoder->error,
                         "a batch is always an array; remove one of them");
    if (subscription->must_validate && !is_http)
        return node_fail(node_get_member_or_map(node, "validate"), decoder->error,
                         "only webhooks are validated; remove this");
    return check_one_script(decoder, node);
}

static const struct setting subscription_settings[] = {
    {"name", &type_name, NAME,
     .help = "The subscription's name, unique within its subscriber; by default, the first item of `event`"},
    DESCRIPTION,
    {"subscriber", &type_name, FIELD(struct parsed_subscription, subscriber),
     "The subscriber that owns the subscription", .flags = SETTING_API_ONLY | SETTING_REQUIRED},
    {"active", &type_boolean, SUBSCRIPTION(is_active), "While false, new events are not queued for the subscription",
     .default_value = "true"},
    {"event", &type_pattern, SUBSCRIPTION(events),
     "Event names or patterns. `*` matches one dot-separated word, and `#` any number of words",
     .flags = SETTING_LIST | SETTING_REQUIRED},
    {"publisher", &type_name, SUBSCRIPTION(publishers), "Matches only events from these publishers and Gerrits",
     .flags = SETTING_LIST | SETTING_NOT_EMPTY},
    {"header_filter", &type_line, SUBSCRIPTION(header_filter),
     .help = "Matches only events whose `FILTER_STRING` header has this value"},
    {"filter", &type_code, FIELD(struct parsed_subscription, filter),
     .help = "A condition on the event's headers and body"},
    {"eventgrid_filter", &type_json, FIELD(struct parsed_subscription, grid_filter),
     .help = "A filter object in Event Grid's format"},
    {"success_filter", &type_code, FIELD(struct parsed_subscription, success_filter),
     .help = "A condition on the webhook's response. The attempt fails unless the condition is true"},
    {"script", &type_code, FIELD(struct parsed_subscription, script),
     .help = "A script that transforms the event or, for `webr://`, produces the response"},
    {"script_file", &type_code_file, FIELD(struct parsed_subscription, script),
     "A file that contains the script, instead of `script`", .flags = SETTING_FILE_ONLY},
    {"url", &type_target, FIELD(struct parsed_subscription, subscription),
     "The target: `https://...`, `PATCH:https://...`, `webr://`, `orch://NAME`, `queue://NAME` or `pull://`",
     .flags = SETTING_REQUIRED},
    {"allow_urls", &type_url_text, SUBSCRIPTION(allow_urls),
     "The URL prefixes that a script's `$url` may have, besides the origin of `url`", .flags = SETTING_LIST},
    {"headers", &type_headers, SUBSCRIPTION(headers),
     .help = "Headers for each request, which override the subscriber's `headers`"},
    {"forward_headers", &type_header_name, SUBSCRIPTION(forward_headers),
     "The publisher's request headers to forward, besides the standard ones", .flags = SETTING_LIST},
    {"timeout", &type_duration, SUBSCRIPTION(timeout_ms), "The time limit for each request", .default_value = "30s",
     .min = 1, .max = HOUR_MS},
    {"retry", &type_section, SAME_STRUCT, "The retry policy for failed attempts", .table = &retry_table},
    {"delivery_schema", &type_choice, SUBSCRIPTION(delivery_schema),
     "The output schema for Event Grid topics. `auto` sends CloudEvents as CloudEvents, and other events as "
     "`EventGridSchema`",
     .default_value = "auto", CHOICES("auto", "EventGridSchema", "CloudEventSchemaV1_0", "CustomInputSchema")},
    {"array", &type_boolean, SUBSCRIPTION(array),
     "Whether a single event is wrapped in a JSON array; by default, the schema decides", .min = ARRAY_NEVER,
     .max = ARRAY_ALWAYS},
    {"batch", &type_section, SAME_STRUCT, "Sends the waiting events in one request, as a JSON array",
     .table = &batch_table},
    {"validate", &type_boolean, SUBSCRIPTION(must_validate),
     "Whether the endpoint must pass Event Grid's validation handshake before it receives events",
     .default_value = "false"},
    {},
};
const struct setting_table subscription_table = {"a subscription", subscription_settings,
                                                 sizeof(struct parsed_subscription), finish_subscription};

static bool finish_subscriber(const struct setting_decoder *decoder, const struct node *node, void *fields)
{
    const struct parsed_subscriber *parsed = fields;
    const struct subscriber *subscriber = &parsed->subscriber;
    struct parsed_subscription *subscriptions = parsed->subscriptions.items;
    for (size_t i = 0; i < parsed->subscriptions.count; i++)
        subscriptions[i].subscriber = parsed->entry.identity.name;
    if (parsed->concurrency > 1 && !parsed->order_by)
        return node_fail(node_get_member_or_map(node, "concurrency"), decoder->error,
                         "above 1, events can overtake each other; add order_by with a key, or order_by: none");
    if (subscriber->signing == SIGN_GITHUB)
        return subscriber->secrets.count ||
               node_fail(node_get_member_or_map(node, "sign"), decoder->error, "needs a secret; add one");
    return check_signing_secrets(decoder, node_get_member_or_map(node, "secret"), subscriber->secrets);
}

static const struct setting subscriber_settings[] = {
    {"name", &type_name, NAME,
     "The subscriber's name. Its queue is named after it, so a renamed subscriber does not keep its backlog",
     .flags = SETTING_REQUIRED},
    {"display_name", &type_line, SUBSCRIBER(display_name),
     .help = "The name that WEBR's registration API shows instead of `name`"},
    DESCRIPTION,
    {"active", &type_boolean, SUBSCRIBER(is_active), "While false, new events are not queued for the subscriber",
     .default_value = "true"},
    {"concurrency", &type_integer, FIELD(struct parsed_subscriber, concurrency),
     "The maximum number of concurrent requests. A value above 1 requires `order_by`", .default_value = "1", .min = 1,
     .max = 1024},
    {"order_by", &type_code, FIELD(struct parsed_subscriber, order_by),
     .help = "An expression in the filter language: events with equal values are delivered in order. `none` disables "
             "ordering"},
    {"secret", &type_line, SUBSCRIBER(secrets),
     "The secret that signs each request (`whsec_` followed by base64). List several to rotate them",
     .flags = SETTING_LIST | SETTING_SECRET | SETTING_NOT_EMPTY},
    {"sign", &type_choice, SUBSCRIBER(signing), "The signature scheme", .default_value = "standard-webhooks",
     CHOICES("standard-webhooks", "github")},
    {"key", &type_line, SUBSCRIBER(keys),
     "The key that authenticates the subscriber's `pull://` requests. List several to rotate them",
     .flags = SETTING_LIST | SETTING_SECRET},
    {"headers", &type_headers, FIELD(struct parsed_subscriber, headers), .help = "Headers for each request"},
    {"rate_limit", &type_rate, SUBSCRIBER(rate_limit), .help = "The maximum request rate, such as `10/s` or `600/min`"},
    {"tls", &type_section, SUBSCRIBER(tls), "TLS options for the subscriber's `https://` URLs", .table = &tls_table},
    {"subscriptions", &type_entry, FIELD(struct parsed_subscriber, subscriptions),
     "The events that the subscriber receives, and their target URLs", SETTING_LIST | SETTING_FILE_ONLY,
     .table = &subscription_table},
    {},
};
const struct setting_table subscriber_table = {"a subscriber", subscriber_settings, sizeof(struct parsed_subscriber),
                                               finish_subscriber};

static bool finish_script(const struct setting_decoder *decoder, const struct node *node, void *fields)
{
    struct parsed_script *parsed = fields;
    /* WEBR clients create a script first and upload its source in a second request. */
    if (!parsed->source && !decoder->directory)
        parsed->source = "";
    return parsed->source ? check_one_script(decoder, node)
                          : node_fail(node, decoder->error, "a script needs its text; add script or script_file");
}

static const struct setting script_settings[] = {
    {"name", &type_name, NAME, "The name used in `orch://NAME` and `$include$NAME`", .flags = SETTING_REQUIRED},
    DESCRIPTION,
    {"script", &type_code, FIELD(struct parsed_script, source), .help = "The script's source code"},
    {"script_file", &type_code_file, FIELD(struct parsed_script, source),
     "A file that contains the script, instead of `script`", .flags = SETTING_FILE_ONLY},
    {},
};
const struct setting_table script_table = {"a script", script_settings, sizeof(struct parsed_script), finish_script};

static const struct setting endpoint_settings[] = {
    {"name", &type_name, NAME,
     "The name that scripts pass to `webGet` and the related functions. `ctf_get` uses the name `ctf`",
     .flags = SETTING_REQUIRED},
    DESCRIPTION,
    {"url", &type_url, ENDPOINT(address), "The base URL, to which the path of each call is appended",
     .flags = SETTING_REQUIRED},
    {"user", &type_line, ENDPOINT(user), .help = "The user name for Basic authentication"},
    {"password", &type_line, ENDPOINT(password), "The password for Basic authentication", .flags = SETTING_SECRET},
    {"headers", &type_headers, ENDPOINT(headers), .help = "Headers for each call"},
    {"timeout", &type_duration, ENDPOINT(timeout_ms), "The time limit for each call", .default_value = "30s", .min = 1,
     .max = HOUR_MS},
    {"tls", &type_section, ENDPOINT(tls), "TLS options for an `https://` URL", .table = &tls_table},
    {},
};
const struct setting_table endpoint_table = {"an endpoint", endpoint_settings,
                                             .entry_size = sizeof(struct parsed_endpoint)};

static const struct setting pause_settings[] = {
    {"name", &type_line, NAME, "The paused subscriber", .flags = SETTING_REQUIRED},
    {},
};
const struct setting_table pause_table = {"a pause", pause_settings, .entry_size = sizeof(struct config_entry)};
