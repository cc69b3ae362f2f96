/* parsed_entries.h: Entries as decoded: each is valid in isolation, but nothing is compiled or resolved yet. */
#pragma once

#include "common/core/config/model.h"
#include "common/core/config/setting.h"

struct parsed_broker {
    struct config_entry entry;
    struct broker broker;
    int64_t heartbeat_ms;
};

struct parsed_gerrit {
    struct config_entry entry;
    struct gerrit gerrit;
    const char *broker;
    struct address weburl;
};

struct parsed_event_type {
    struct config_entry entry;
    struct event_type event;
};

struct parsed_publisher {
    struct config_entry entry;
    struct publisher publisher;
};

struct parsed_subscriber {
    struct config_entry entry;
    struct subscriber subscriber;
    int concurrency;
    const char *order_by;
    struct span headers;
    struct setting_list subscriptions;
};

struct parsed_subscription {
    struct config_entry entry;
    struct subscription subscription;
    const char *subscriber;
    const char *filter, *grid_filter, *success_filter, *script;
};

struct parsed_script {
    struct config_entry entry;
    const char *source;
};

struct parsed_endpoint {
    struct config_entry entry;
    struct endpoint endpoint;
};

struct parsed_viewer {
    struct config_entry entry;
    struct account account;
};

struct parsed_listener {
    struct listener_options options;
    struct string_list trusted_proxies;
};

/* The lists contain the parsed_* structs above. */
struct parsed_file {
    struct settings settings;
    struct parsed_listener ingest, admin, worker;
    struct account administrator;
    struct string_list no_proxy;
    const char *init_script;
    struct setting_list viewers, brokers, gerrits, events, publishers, subscribers, scripts, endpoints;
};

extern const struct setting_table file_table, broker_table, gerrit_table, tls_table;
extern const struct setting_table event_table, publisher_table, subscriber_table, subscription_table, script_table,
    endpoint_table, pause_table;
