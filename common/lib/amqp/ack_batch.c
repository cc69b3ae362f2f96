#include "common/lib/amqp/ack_batch.h"

#include "common/lib/amqp/frame.h"

struct ack_batch ack_batch_new(void)
{
    return (struct ack_batch){};
}

void ack_batch_free(struct ack_batch *acks)
{
    fifo_free(&acks->is_acked);
    fifo_free(&acks->unsent);
}

void ack_batch_add(struct ack_batch *acks, uint64_t tag)
{
    *fifo_push(&acks->unsent) = tag;
    while (acks->acked_through + acks->is_acked.count < tag)
        *fifo_push(&acks->is_acked) = false;
    bool *is_acked = fifo_at(&acks->is_acked, tag - acks->acked_through - 1);
    if (is_acked)
        *is_acked = true;
    for (; (is_acked = fifo_at(&acks->is_acked, 0)) && *is_acked; acks->acked_through++)
        fifo_pop(&acks->is_acked);
}

void ack_batch_write(struct ack_batch *acks, struct buffer *out, uint16_t channel)
{
    uint64_t last_contiguous_tag = 0;
    for (const uint64_t *tag; (tag = fifo_at(&acks->unsent, 0)); fifo_pop(&acks->unsent)) {
        if (*tag > acks->acked_through)
            frame_add_method(out, channel, AMQP_BASIC_ACK_METHOD, &(amqp_basic_ack_t){*tag, false});
        else if (*tag > last_contiguous_tag)
            last_contiguous_tag = *tag;
    }
    if (last_contiguous_tag > 0)
        frame_add_method(out, channel, AMQP_BASIC_ACK_METHOD, &(amqp_basic_ack_t){last_contiguous_tag, true});
}
