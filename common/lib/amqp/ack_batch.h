/* ack_batch.h: Coalesces a channel's acknowledgements into the fewest frames. No I/O. Private to this directory. */
#pragma once

#include "common/lib/base/buffer.h"
#include "common/lib/base/fifo.h"

struct ack_batch {
    uint64_t acked_through; /* every tag up to and including this value was added */
    FIFO(bool) is_acked;    /* whether each later tag was added */
    FIFO(uint64_t) unsent;
};

struct ack_batch ack_batch_new(void);
void ack_batch_free(struct ack_batch *acks);

void ack_batch_add(struct ack_batch *acks, uint64_t tag);
/* Appends the frames for all tags that were added since the previous call. */
void ack_batch_write(struct ack_batch *acks, struct buffer *out, uint16_t channel);
