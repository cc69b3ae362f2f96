/* dial.h: Resolves a host and connects to the first of its addresses that accepts, without blocking. */
#pragma once

#include <stdint.h>
#include <uv.h>

struct dial;

/* `socket` is connected, non-blocking and owned by the callback. On failure it is -1, and `problem` is the cause. */
typedef void dial_callback(void *context, int socket, const char *problem);

/* `done` is called once, asynchronously, after the dial has been freed. `timeout_ms` applies to each address. */
struct dial *dial_start(uv_loop_t *loop, const char *host, int port, int64_t timeout_ms, dial_callback *done,
                        void *context);
/* Accepts NULL. Cancels a pending dial without calling `done`. */
void dial_cancel(struct dial *dial);
