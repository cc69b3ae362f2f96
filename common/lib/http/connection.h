/* connection.h: The connections of one listener. Each reads a request, waits for the handler's response and writes it.
 * These are libmicrohttpd's callbacks; only server.c uses them. */
#pragma once

#include <microhttpd.h>

#include "common/lib/http/certificate.h"
#include "common/lib/http/linger.h"
#include "common/lib/http/server.h"
#include "common/lib/loop/timer.h"

struct http_connections {
    /* The server sets these. */
    uv_loop_t *loop;
    struct http_server_handlers handlers;
    void *context;
    size_t max_body, max_count;
    int64_t request_timeout_ms;
    char *trusted_proxies;
    struct certificate *certificate; /* NULL without TLS */
    struct timer *run_timer;         /* started when libmicrohttpd has work */

    LIST_HEAD(, http_connection) all;
    size_t count, request_count, body_bytes;
    struct lingering_sockets lingering;
    struct timer *timeout_timer;
    int64_t next_check_ms;
    bool is_draining;
};

void http_connections_start(struct http_connections *connections);
/* Abandons the requests that await a response, which libmicrohttpd requires before it stops. */
void http_connections_abandon(struct http_connections *connections);
/* Call after libmicrohttpd has stopped. */
void http_connections_stop(struct http_connections *connections);

enum MHD_Result http_connection_admit(void *connections, const struct sockaddr *address, socklen_t size);
void http_connection_notify(void *connections, struct MHD_Connection *handle, void **state,
                            enum MHD_ConnectionNotificationCode code);
void *http_connection_begin_request(void *connections, const char *target, struct MHD_Connection *handle);
enum MHD_Result http_connection_advance(void *connections, struct MHD_Connection *handle, const char *path,
                                        const char *method, const char *version, const char *bytes, size_t *size,
                                        void **state);
void http_connection_end_request(void *connections, struct MHD_Connection *handle, void **state,
                                 enum MHD_RequestTerminationCode code);
