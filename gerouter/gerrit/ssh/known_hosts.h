/* known_hosts.h: reads the text of a known_hosts file as OpenSSH does. No I/O.
 * libssh2's own reader ignores @revoked, and fails on CRLF, wildcards and a single bad line. */
#pragma once

#include "common/lib/base/buffer.h"

struct host_address {
    const char *host;
    int port;
};

/* If several lines match, the highest value wins. */
enum host_status {
    HOST_UNKNOWN,
    HOST_HAS_AUTHORITY,  /* only a @cert-authority line names the host */
    HOST_HAS_OTHER_TYPE, /* the host is listed, but with no key of this type */
    HOST_CHANGED,
    HOST_KNOWN,
    HOST_REVOKED,
};

struct host_match {
    enum host_status status;
    size_t line; /* from 1 */
};

/* `key` is in SSH wire format. Returns its type, such as ssh-ed25519, or an empty span if it is malformed. */
struct span known_hosts_get_key_type(struct span key);
/* The type of key that a signature algorithm uses. */
struct span known_hosts_get_algorithm_key_type(struct span algorithm);

/* As in OpenSSH, a host line without a port can accept or revoke a key on any port, but cannot report it as changed. */
struct host_match known_hosts_match_key(struct span text, struct host_address address, struct span key);
/* Whether `text` lists a key of `type` for the host. */
bool known_hosts_has_type(struct span text, struct host_address address, struct span type);

/* Appends the host in known_hosts format: [host]:port, or only the host for port 22. */
void known_hosts_add_name(struct buffer *out, struct host_address address);
void known_hosts_add_line(struct buffer *out, struct host_address address, struct span key);
