#include "webr-worker/backlog/pack_numbers.h"

#include <sys/param.h>

#include "common/lib/base/memory.h"

void pack_numbers_clear(struct pack_numbers *numbers)
{
    map_free(&numbers->by_tag, free);
    map_free(&numbers->last_numbers, free);
}

void pack_numbers_add(struct pack_numbers *numbers, uint64_t tag, struct delivery_number first, size_t count)
{
    uint64_t *last = map_get_or_create(&numbers->last_numbers, MAP_KEY(first.epoch), sizeof *last);
    struct numbered_pack *pack = memory_new(sizeof *pack);
    *pack = (struct numbered_pack){first.epoch, {0, UINT64_MAX}, first.value <= *last};
    if (first.epoch) {
        pack->numbers = (struct range){first.value - 1, first.value - 1 + count};
        *last = MAX(*last, pack->numbers.through);
    }
    free(map_put(&numbers->by_tag, MAP_KEY(tag), pack));
}

struct numbered_pack pack_numbers_finish(struct pack_numbers *numbers, uint64_t tag)
{
    AUTO_FREE struct numbered_pack *found = map_remove(&numbers->by_tag, MAP_KEY(tag));
    return *found;
}

void pack_numbers_get_held(const struct pack_numbers *numbers, uint64_t epoch, struct ranges *held)
{
    MAP_FOREACH (const struct numbered_pack, pack, &numbers->by_tag)
        if (pack->epoch == epoch)
            ranges_add(held, pack->numbers);
}
