/* transport.h: The byte stream to and from one broker node, over TCP or TLS. Private to this directory. */
#pragma once

#include <uv.h>

#include "common/lib/amqp/connection_options.h"
#include "common/lib/base/buffer.h"

struct transport;

/* Neither handler may destroy the transport. */
struct transport_handlers {
    /* Returns the number of bytes consumed. The rest are passed again when more arrive, or after a pause. */
    size_t (*received)(void *context, struct span bytes);
    /* Nothing is read or written after this call, which may come from within transport_flush. */
    void (*failed)(void *context, const char *problem);
};

/* Output may be added at once. `node` and `tls` outlive the transport. */
struct transport *transport_create(uv_loop_t *loop, const struct broker_node *node, const struct tls_options *tls,
                                   const struct transport_handlers *handlers, void *context);
/* Accepts NULL. */
void transport_destroy(struct transport *transport);

/* Bytes appended to this buffer are written at the end of the loop iteration. */
struct buffer *transport_get_output(struct transport *transport);
void transport_flush(struct transport *transport);
size_t transport_get_unwritten_size(const struct transport *transport);
void transport_pause(struct transport *transport, bool is_paused);
