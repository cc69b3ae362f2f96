/* connection_options.h: The settings of an AMQP connection. */
#pragma once

#include "common/lib/base/redact.h"
#include "common/lib/http/options.h"

struct broker_node {
    const char *host;
    int port;
    const char *vhost;           /* "/" when the URI has no path, or only a slash */
    const char *user, *password; /* guest and guest when the URI has none */
    bool has_user;               /* the URI names a user */
    bool is_tls;
    const char *display_url;           /* for logs */
    struct string_list redacted_words; /* see redact.h */
};

/* The application that connects. */
struct client_identity {
    const char *product; /* also the prefix of consumer tags, and of the names used by queue_creation.h */
    const char *version;
    const char *channel_limit_hint; /* logged when all channels are in use */
};

struct connection_options {
    const struct client_identity *client; /* must outlive the connection */
    const char *broker_name, *purpose;    /* name the connection in logs and at the broker */
    const struct broker_node *nodes;      /* at least one */
    size_t node_count;
    struct tls_options tls;
    int heartbeat_s;
};
