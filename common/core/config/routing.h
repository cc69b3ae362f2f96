/* routing.h: The part of the model that defines events, who may publish them and who receives them. */
#pragma once

#include "common/core/config/values.h"
#include "common/lib/base/span.h"
#include "common/lib/http/options.h"

struct filter;
struct script;

enum event_kind { EVENT_TOPIC, EVENT_QUEUE, EVENT_SYNC };

enum schema { SCHEMA_NONE, SCHEMA_EVENT_GRID, SCHEMA_CLOUD_EVENTS, SCHEMA_CUSTOM };

enum mapped_field {
    MAPPED_ID,
    MAPPED_TOPIC,
    MAPPED_EVENT_TIME,
    MAPPED_EVENT_TYPE,
    MAPPED_SUBJECT,
    MAPPED_DATA_VERSION,
    MAPPED_FIELD_COUNT
};

struct field_mapping {
    const char *source_field, *default_value;
};

struct event_type {
    struct identity identity;
    enum event_kind kind;
    const char *content_type; /* default application/json */
    const char *format;       /* a sample body, for documentation */
    enum schema input_schema; /* other than SCHEMA_NONE: an Event Grid topic */
    struct field_mapping input_mapping[MAPPED_FIELD_COUNT];
};

/* Events named Gerrit.TYPE need no registration. */
bool event_name_has_gerrit_prefix(struct span name);

enum publisher_auth { AUTH_KEY, AUTH_GITHUB, AUTH_GITLAB, AUTH_STANDARD_WEBHOOKS, AUTH_NONE };

/* A publisher with callback_urls has an implicit subscriber, subscription and destination for callback results, all
 * named this prefix plus the publisher's name. They are unordered, have no URL and never hold their backlog.
 * model_find_* returns all three, but of the model's arrays only `destinations` includes them. */
#define CALLBACKS_PREFIX "callbacks@"

struct publisher {
    struct identity identity;
    enum publisher_auth auth;
    struct string_list keys;
    struct string_list events; /* patterns; empty: anything but Gerrit.* */
    struct string_list callback_urls;
};

/* Whether the allow-list matches. Gerrit events need a pattern starting with "Gerrit."; # alone does not match. */
bool publisher_may_send(const struct publisher *publisher, struct span event_name);

struct retry_policy {
    const int64_t *delays_ms; /* the last repeats; empty: 1 s doubling to 5 min, with jitter */
    size_t delay_count;
    int max_attempts; /* 0: depends on the kind of failure */
    int64_t ttl_ms;   /* from acceptance; 0: none */
    int hold_after;   /* consecutive dead letters caused by the endpoint; default 3, 0: never hold */
};

enum target {
    TARGET_HTTP,
    TARGET_RESPONSE_SCRIPT, /* webr:// */
    TARGET_ORCHESTRATION,   /* orch://NAME */
    TARGET_QUEUE,           /* queue://NAME */
    TARGET_PULL,            /* pull:// */
};

enum array_form { ARRAY_BY_SCHEMA, ARRAY_ALWAYS, ARRAY_NEVER };

struct subscription {
    struct identity identity;
    const char *label; /* SUBSCRIBER/SUBSCRIPTION: unique; used in deliveries and logs */
    const struct subscriber *subscriber;
    /* The destination for QUEUE events, or NULL; TOPIC events go to the subscriber's destination. A subscription
     * receives a QUEUE or SYNC event only if it names exactly that one event, never through a pattern. */
    const struct destination *group;
    enum event_kind kind;
    bool is_active; /* both the subscription and its subscriber are active */

    struct string_list events; /* patterns */
    struct string_list publishers;
    const char *header_filter;
    const struct filter *filter;
    const struct filter *grid_filter;
    const struct filter *success_filter; /* evaluated on the response */

    const struct script *script;        /* transforms the event; for webr://, produces the response */
    const struct script *orchestration; /* for orch:// */

    enum target target;
    const char *method;     /* default POST */
    struct address address; /* without the METHOD: prefix */
    const char *queue;      /* the AMQP queue of queue:// and pull:// */
    struct string_list allow_urls;
    struct span headers; /* the subscriber's, overridden by its own; see headers.h. Values may be secrets. */
    struct string_list forward_headers;
    int64_t timeout_ms;
    struct retry_policy retry;

    enum schema delivery_schema; /* SCHEMA_NONE: the default for the event's input schema */
    enum array_form array;
    size_t batch_max_events; /* 0: no batches */
    size_t batch_preferred_size;
    bool must_validate;
};

/* Returns `subscription`'s group name for the QUEUE event `event_name`; subscriptions that select the same events get
 * the same name. Queue names derive from it, so the algorithm must never change. The caller frees it. */
char *subscription_format_group_name(const struct subscription *subscription, const char *event_name);

enum signing { SIGN_STANDARD_WEBHOOKS, SIGN_GITHUB };

struct subscriber {
    struct identity identity;
    const char *display_name;
    bool is_active;
    bool is_paused; /* events are queued but not delivered */
    const struct destination *destination;
    struct string_list secrets; /* empty: requests are not signed */
    enum signing signing;
    struct string_list keys; /* for pull:// */
    double rate_limit;       /* requests per second; 0: unlimited */
    struct tls_options tls;
    const struct subscription *subscriptions;
    size_t subscription_count;
};

/* A delivery queue: a subscriber's, or that of the group of subscriptions to one QUEUE event with equal filters. */
struct destination {
    /* The subscriber's name, or EVENT@HASH. The hash covers the filters, so the name is stable as members change. */
    const char *name;
    const struct subscriber *subscriber;       /* NULL for a group */
    const struct subscription *const *members; /* of a group, active or not */
    size_t member_count;
    int concurrency; /* for a group, the sum over its members' subscribers */
    bool is_ordered;
    const struct filter *order_by; /* NULL with is_ordered: a single lane */
};

struct named_script {
    struct identity identity;
    const char *source;
};

struct endpoint {
    struct identity identity;
    struct address address;
    const char *user, *password;
    struct span headers;
    struct tls_options tls;
    int64_t timeout_ms;
};
