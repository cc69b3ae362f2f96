/* pack_numbers.h: Delivery numbers received from a queue since its channel opened. No I/O. A zeroed struct is empty. */
#pragma once

#include "common/core/event/pack.h"
#include "common/lib/base/map.h"
#include "common/lib/base/ranges.h"

struct numbered_pack {
    uint64_t epoch;
    struct range numbers;
    bool is_repeat; /* an earlier pack has some of these numbers, and may be settled later */
};

struct pack_numbers {
    struct map by_tag;       /* unfinished packs */
    struct map last_numbers; /* by epoch; the queue is in order, so no lower number is still to come */
};

void pack_numbers_clear(struct pack_numbers *numbers);
void pack_numbers_add(struct pack_numbers *numbers, uint64_t tag, struct delivery_number first, size_t count);
struct numbered_pack pack_numbers_finish(struct pack_numbers *numbers, uint64_t tag);
/* Adds the numbers of the epoch's unfinished packs. A pack with no numbers counts as all of epoch 0. */
void pack_numbers_get_held(const struct pack_numbers *numbers, uint64_t epoch, struct ranges *held);
