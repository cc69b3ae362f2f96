/* options.h: Settings of listeners and clients. Paths are absolute; unset values are NULL. */
#pragma once

#include <stddef.h>
#include <stdint.h>

struct tls_options {
    const char *ca; /* trusted instead of the system's authorities */
    const char *cert, *key;
    bool is_unverified;
    const char *pinned_key; /* sha256//BASE64 of the public key that the server must have, even if is_unverified */
};

struct listener_options {
    const char *host;
    int port;
    const char *tls_cert, *tls_key;
    size_t max_body;
    int max_connections;
    int64_t request_timeout_ms;  /* from a request's first byte to its last */
    const char *trusted_proxies; /* addresses and CIDR ranges, separated by commas */
};

struct proxy_options {
    const char *url;      /* NULL: the usual environment variables */
    const char *no_proxy; /* separated by commas */
};
