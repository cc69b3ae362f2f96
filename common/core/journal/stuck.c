#include "common/core/journal/stuck.h"

void stuck_add(struct buffer *list, const struct stuck_delivery *stuck)
{
    wire_add_bytes(list, stuck->occurrence_id);
    wire_add_bytes(list, stuck->route);
    wire_add_number(list, stuck->replay_generation);
    wire_add_number(list, (uint64_t)stuck->accepted_ms);
    wire_add_number(list, (uint64_t)stuck->next_attempt_ms);
    wire_add_number(list, stuck->attempt_count);
    wire_add_number(list, stuck->batch_size);
    wire_add_bytes(list, stuck->detail);
}

bool stuck_read(struct wire_reader *list, struct stuck_delivery *stuck)
{
    stuck->occurrence_id = wire_read_bytes(list);
    stuck->route = wire_read_bytes(list);
    stuck->replay_generation = wire_read_number(list);
    stuck->accepted_ms = wire_read_time(list);
    stuck->next_attempt_ms = wire_read_time(list);
    stuck->attempt_count = wire_read_number(list);
    stuck->batch_size = wire_read_number(list);
    stuck->detail = wire_read_bytes(list);
    return !list->has_failed;
}

struct occurrence_id stuck_get_webhook_id(const struct stuck_delivery *stuck)
{
    return delivery_get_webhook_id(stuck->occurrence_id, stuck->route, stuck->replay_generation);
}

bool stuck_is_same(const struct stuck_delivery *stuck, const struct stuck_delivery *other)
{
    return stuck->accepted_ms == other->accepted_ms && stuck->replay_generation == other->replay_generation &&
           span_equals(stuck->occurrence_id, other->occurrence_id) && span_equals(stuck->route, other->route);
}

bool stuck_list_contains(struct span list, const struct stuck_delivery *stuck)
{
    struct wire_reader reader = {list, false};
    for (struct stuck_delivery listed; stuck_read(&reader, &listed);)
        if (stuck_is_same(&listed, stuck))
            return true;
    return false;
}
