/* address_types.h: URL and network address setting types. Errors never quote a URL, which may hold a password. */
#pragma once

#include "common/core/config/setting.h"
#include "common/lib/http/options.h"

/* An http or https URL, stored as a struct address (type_url) or, for prefixes and base URLs, as text. */
extern const struct value_type type_url, type_url_text;
/* A proxy URL, stored as text. */
extern const struct value_type type_proxy_url;
/* A subscription's URL. Sets target, method, address and (for queue://) queue in the struct subscription. */
extern const struct value_type type_target;
/* type_amqp_uri fills a struct broker_node; type_ssh_uri sets the host, port and user of a struct gerrit. */
extern const struct value_type type_amqp_uri, type_ssh_uri;
/* HOST:PORT or PORT, as the host and port of a struct listener_options. */
extern const struct value_type type_listen;
/* An IP address or a CIDR range, as text. */
extern const struct value_type type_network;

/* Parses `text` as type_listen does. */
[[nodiscard]] bool address_parse_listener(struct listener_options *listener, const char *text, struct arena *arena,
                                          struct error *error);
