#include "common/core/journal/side_queue.h"

#include <sys/param.h>

#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"

enum { RANDOM_BITS = 20 };

void side_numbers_free(struct side_numbers *numbers)
{
    map_free(&numbers->last_by_queue, free);
}

struct delivery_number side_numbers_allocate(struct side_numbers *numbers, const char *queue, int64_t wall_ms)
{
    struct delivery_number *last = map_get(&numbers->last_by_queue, span_of(queue));
    if (!last) {
        uint64_t epoch_ms = MAX((uint64_t)wall_ms, (numbers->last_epoch >> RANDOM_BITS) + 1);
        numbers->last_epoch = epoch_ms << RANDOM_BITS | crypto_get_random_number() >> (64 - RANDOM_BITS);
        last = memory_new(sizeof *last);
        last->epoch = numbers->last_epoch;
        map_put(&numbers->last_by_queue, span_of(queue), last);
    }
    last->value++;
    return *last;
}

struct record side_queue_make_record(struct span destination, const char *queue, const struct delivery *delivery,
                                     struct delivery_number side_number, struct buffer *detail)
{
    struct delivery moved = *delivery;
    moved.number = side_number;
    moved.event.callback_url = SPAN_ABSENT; /* a secret */
    buffer_clear(detail);
    wire_add_number(detail, side_number.epoch);
    manifest_add(detail, &(struct manifest_cursor){}, &moved);
    struct record record = record_from_delivery(RECORD_MOVED, destination, delivery);
    record.member = span_of(queue);
    record.detail = buffer_span(detail);
    return record;
}

bool side_queue_read_record(const struct record *record, struct manifest_cursor *cursor)
{
    struct wire_reader detail = {record->detail, false};
    uint64_t epoch = wire_read_number(&detail);
    return manifest_read(&detail, epoch, cursor) && epoch != 0 && cursor->delivery.number.value != 0;
}
