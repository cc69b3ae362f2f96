/* server.h: An HTTP listener on the event loop that enforces its options' limits and buffers whole requests. A
 * request's head is limited to HTTP_MAX_HEAD bytes, and all bodies together to MAX(4 * max_body, 32 MiB). */
#pragma once

#include <uv.h>

#include "common/lib/base/error.h"
#include "common/lib/base/span.h"
#include "common/lib/http/options.h"

enum { HTTP_MAX_HEAD = 32 << 10 };

struct http_server;

/* A request and its bytes stay valid until the response, even if the client has disconnected. */
struct http_request {
    struct span method;
    struct span path;    /* as sent, still percent-encoded, without the query */
    struct span query;   /* as sent, without the ?; or absent */
    struct span headers; /* see headers.h */
    struct span body;
    const char *client; /* the client's address; behind a trusted proxy, from X-Forwarded-For */
    bool is_tls;
    struct span response_headers; /* set by a handler: added to any response, and must stay valid until then */
};

struct http_response {
    int status;
    const char *content_type; /* may be NULL */
    struct span headers;
    struct span body;
};

struct http_server_handlers {
    /* Optional. Called before the body is read, and may respond at once, so that an unauthenticated body is never
     * buffered. Otherwise `request` follows. */
    void (*head)(void *context, struct http_request *request);
    /* Must respond exactly once, now or later. */
    void (*request)(void *context, struct http_request *request);
    /* A limit was exceeded (400, 408, 413, 431, 503). Must respond at once, in the request path's error format. */
    void (*refuse)(void *context, struct http_request *request, int status, const char *cause);
};

[[nodiscard]] struct http_server *http_server_create(uv_loop_t *loop, const struct listener_options *options,
                                                     const struct http_server_handlers *handlers, void *context,
                                                     struct error *error);
/* Applies new limits, certificates and trusted proxies. A changed address is an error, because it needs a restart. */
[[nodiscard]] bool http_server_update(struct http_server *server, const struct listener_options *options,
                                      struct error *error);
/* Stops accepting connections and requests, and calls back once every response has been written. */
void http_server_drain(struct http_server *server, void (*drained)(void *context));
/* Accepts NULL. Invalidates the requests that have no response yet. Must not be called from a handler. */
void http_server_destroy(struct http_server *server);

/* Copies the response. `request` is invalid once this function returns. */
void http_respond(struct http_request *request, const struct http_response *response);
/* Whether the client of a pending request has disconnected. Costs a system call. */
bool http_request_is_abandoned(const struct http_request *request);
