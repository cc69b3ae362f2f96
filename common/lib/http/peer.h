/* peer.h: Determines a request's client address, using X-Forwarded-For only from trusted proxies. No I/O. */
#pragma once

#include <arpa/inet.h>

#include "common/lib/base/error.h"
#include "common/lib/base/span.h"

struct peer_name {
    char text[INET6_ADDRSTRLEN];
};

/* `ranges` is addresses and CIDR ranges, separated by commas, or NULL. */
[[nodiscard]] bool peer_check_ranges(const char *ranges, struct error *error);
struct peer_name peer_format_address(const struct sockaddr *address);
/* Returns the nearest address in the request's proxy chain that is not a trusted proxy. */
struct peer_name peer_resolve_client(struct peer_name nearest, struct span headers, const char *ranges);
