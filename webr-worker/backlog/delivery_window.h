/* delivery_window.h: The deliveries that one destination has received and not started. A pack stays closed (undecoded)
 * until its deliveries are needed, so a deep backlog costs no memory per delivery. */
#pragma once

#include "common/core/filter/filter.h"
#include "common/lib/base/fifo.h"
#include "webr-worker/backlog/lanes.h"
#include "webr-worker/backlog/pack_numbers.h"
#include "webr-worker/backlog/pack_store.h"

struct delivery_window {
    struct pack_store store;
    struct lanes lanes;
    struct pack_numbers numbers;
    FIFO(struct held_pack *) closed_packs;
};

void delivery_window_init(struct delivery_window *window, struct pack_store_budget *budget,
                          void (*finished)(void *context, uint64_t tag), void *context);
/* Call after delivery_window_clear, once no pack is referenced and no lane is taken. */
void delivery_window_free(struct delivery_window *window);

/* A marker is finished immediately. A `message` that is not a pack becomes one delivery whose `failure` gives the
 * cause. Returns false if the pack store is full. */
bool delivery_window_add(struct delivery_window *window, struct span message, uint64_t tag, int64_t now_ms);
/* Drops all waiting deliveries, and acknowledges no held pack. `discard` must release `ref`. */
void delivery_window_clear(struct delivery_window *window, void (*discard)(struct delivery_ref *ref));

/* Returns the oldest closed pack, or NULL. */
const struct held_pack *delivery_window_peek_pack(const struct delivery_window *window);
/* Adds the oldest closed pack's deliveries to their lanes. Without `order_by` there is one lane; events with no key
 * share a lane. That pack must exist. Returns false if it is damaged, or the store has no capacity to open it. */
[[nodiscard]] bool delivery_window_open_next_pack(struct delivery_window *window, const struct filter *order_by);

/* Adds every held delivery's webhook-id to `ids`. Slow: reads every pack. A damaged pack terminates the process. */
void delivery_window_collect_ids(const struct delivery_window *window, struct map *ids);
