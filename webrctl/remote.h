/* remote.h: blocking requests to one of the suite's listeners, over a persistent connection and never through a proxy.
 * Over TLS the server's key is pinned to the listener's configured certificate, regardless of names and issuer. If that
 * file is unreadable, the server's certificate is verified for its address against the system's authorities. */
#pragma once

#include "common/core/config/settings.h"
#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"
#include "common/lib/http/client.h"

struct remote;

enum remote_failure { REMOTE_NO_FAILURE, REMOTE_UNREACHABLE, REMOTE_DENIED };

/* `program` names the expected server in errors. `account` may be NULL. All arguments must outlive the result. */
struct remote *remote_create(const struct listener_options *listener, const char *program,
                             const struct account *account);
/* Accepts NULL. */
void remote_destroy(struct remote *remote);

/* request.url is a path with an optional query. The login, tls and reply_limit are filled in, and the timeout if it is
 * 0. `reply` is replaced with the response body. No response, or a status other than 2xx, sets `error`. */
[[nodiscard]] bool remote_call(struct remote *remote, struct http_outgoing request, struct buffer *reply,
                               struct error *error);
/* The kind of failure of the last call. */
enum remote_failure remote_get_failure(const struct remote *remote);
