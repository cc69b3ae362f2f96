/* peer.h: One end of a keep-alive HTTP connection on loopback, whose messages all have a Content-Length. */
#pragma once

#include <uv.h>

#include "tests/bench/tool/cipher.h"
#include "tests/bench/tool/options.h"

struct load_peer;

/* `head` is followed by the body and a NUL. `received` must call peer_resume, and `resumed` sends the next message. */
struct peer_handler {
    void (*received)(void *context, struct load_peer *peer, const char *head, struct span body);
    void (*resumed)(void *context, struct load_peer *peer);
    void *context;
};

/* A peer frees itself when the other end closes. `tls` may be NULL. */
struct load_peer *peer_connect(uv_loop_t *loop, size_t port, SSL_CTX *tls, struct peer_handler handler);
/* Creates a peer for each accepted connection, until the process exits. */
void peer_listen(uv_loop_t *loop, size_t port, SSL_CTX *tls, struct peer_handler handler);

void peer_send(struct load_peer *peer, struct span head, struct span body);
/* Sends a request with the options' header, to their path followed by `suffix`. */
void peer_post(struct load_peer *peer, const struct load_options *options, const char *suffix, struct span body);
void peer_require_200(const char *head);
/* Calls `resumed` after the delay, or at once if there is none. */
void peer_resume(struct load_peer *peer, size_t delay_ms);
