/* client.h: An HTTP(S) client on the event loop, with persistent connections. It never follows redirects or retries. */
#pragma once

#include <uv.h>

#include "common/lib/base/span.h"
#include "common/lib/http/options.h"

struct http_client;
struct http_call;

struct http_outgoing {
    const char *method, *url;
    struct span headers; /* see headers.h. A line break or an invalid name makes the request HTTP_INVALID. */
    struct span body;    /* not copied: must stay valid until the call is done or cancelled */
    const char *user, *password;
    const struct tls_options *tls; /* may be NULL */
    int64_t timeout_ms;
    size_t reply_limit; /* bytes of the reply's body to keep; a longer body is truncated, and its status is valid */
    /* The owner whose share of the connection budget is used, or NULL. A request with an owner may wait for a
     * connection before `timeout_ms` starts, so this struct must stay valid until the call is done or cancelled. */
    const char *owner;
    /* May be NULL. Called after a wait for a connection, and may update headers that contain the time. If it returns
     * false, nothing is sent and the outcome is HTTP_INVALID. */
    bool (*after_wait)(void *context);
    void *after_wait_context;
};

enum http_outcome {
    HTTP_ANSWERED,
    HTTP_UNREACHABLE, /* nothing was sent */
    HTTP_UNANSWERED,  /* sent, and the endpoint may have acted on it */
    HTTP_INVALID,     /* the request can never be sent */
};

/* Valid only during the callback. */
struct http_reply {
    enum http_outcome outcome;
    const char *problem; /* set unless HTTP_ANSWERED; never contains the URL */
    int status;
    struct span headers, body;
    bool is_truncated;      /* the body exceeded reply_limit, or was incomplete */
    int64_t retry_after_ms; /* 0 without that header */
    /* The body's start for logs and the history, with echoed request secrets redacted. Absent without an owner. */
    struct span excerpt;
};

struct http_client *http_client_create(uv_loop_t *loop, const struct proxy_options *proxy);
/* Accepts NULL. Calls in progress get no callback. Must not be called from `done`. Until this call, persistent
 * connections keep the loop running. */
void http_client_destroy(struct http_client *client);
void http_client_set_proxy(struct http_client *client, const struct proxy_options *proxy);
/* A request that has waited for a connection is sent only while `may_send` returns true. */
void http_client_set_send_guard(struct http_client *client, bool (*may_send)(void *context), void *context);

/* On a reused connection the request is written before this function returns. `done` is never called from within this
 * function, and may send and cancel requests. */
struct http_call *http_client_send(struct http_client *client, const struct http_outgoing *outgoing,
                                   void (*done)(void *context, const struct http_reply *reply), void *context);
/* Does not call `done`. */
void http_call_cancel(struct http_call *call);
