/* linger.h: Lingering close, for clients that are still sending. An immediate close would reset the connection, and the
 * client would see a broken pipe instead of the response, so its input is discarded for a few seconds first. */
#pragma once

#include <sys/queue.h>
#include <uv.h>

/* A zeroed list is empty and ready. */
struct lingering_sockets {
    LIST_HEAD(, lingering_socket) all;
    size_t count;
};

/* Takes ownership of `descriptor`. */
void linger_start(struct lingering_sockets *sockets, uv_loop_t *loop, int descriptor);
void linger_close_all(struct lingering_sockets *sockets);
