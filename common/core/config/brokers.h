/* brokers.h: Brokers and Gerrit servers: the part of the model that the original gerouter's file also has. */
#pragma once

#include "common/core/config/values.h"
#include "common/lib/amqp/connection_options.h"

struct broker {
    const char *name;
    const struct broker_node *nodes; /* at least one */
    size_t node_count;
    struct tls_options tls;
    int heartbeat_s;
    bool is_raw;
    const char *exchange_name, *exchange_type; /* default gerrit.event and topic */
};

struct events_log {
    struct address base; /* base.url is NULL if catch-up is disabled */
    const char *user, *password;
    struct tls_options tls;
    int64_t check_after_ms; /* idle time of the stream before the log is checked */
};

struct gerrit {
    const char *name;
    const char *host, *user;
    int port;
    struct string_list redacted_words; /* see redact.h */
    const char *weburl;
    struct string_list ssh_keys; /* absolute paths; empty: use the agent and the default keys */
    const char *passphrase;
    const char *known_hosts; /* absolute path; NULL for the user's default file */
    int64_t receive_timeout_ms;
    const struct broker *broker;
    const char *routing_key; /* may contain {type}, {project} and {branch} */
    const char *app_id;
    struct string_list event_types; /* empty: all types */
    struct events_log events_log;
};
