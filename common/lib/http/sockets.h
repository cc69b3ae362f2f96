/* sockets.h: Watches libcurl's sockets on the event loop. A persistent connection stays watched between requests, which
 * saves system calls and detects at once when the server closes it. */
#pragma once

#include <curl/curl.h>
#include <uv.h>

struct sockets;

/* The connect state of one easy handle. */
struct connector {
    struct sockets *sockets;
    CURL *easy;
    void *context;              /* the owner's */
    int64_t address_timeout_ms; /* for the TCP handshake with each address; then the host's next address is tried */
    bool has_timed_out;         /* set when that timeout expires; the owner clears it */
};

/* `ready` gets CURL_CSELECT_ flags. */
struct sockets *sockets_create(uv_loop_t *loop, CURLM *multi, void (*ready)(void *context, int descriptor, int flags),
                               void *context);
/* Calls curl_multi_socket_action(), with the arguments of `ready` or with CURL_SOCKET_TIMEOUT. */
void sockets_run_action(struct sockets *sockets, int descriptor, int flags);
/* Call after the multi handle is cleaned up. */
void sockets_destroy(struct sockets *sockets);
/* Call once for each easy handle of the multi handle. `connector` must live as long as `easy`. */
void sockets_attach_handle(struct sockets *sockets, CURL *easy, struct connector *connector);
struct connector *sockets_get_connector(CURL *easy);
