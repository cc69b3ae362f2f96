/* lanes.h: Preserves order. Deliveries with the same key share a lane, which has one taker at a time. No I/O. */
#pragma once

#include <sys/queue.h>

#include "common/lib/base/fifo.h"
#include "common/lib/base/map.h"

/* A waiting delivery. It holds only the position of its record, because a stuck lane may have very many. */
struct delivery_ref {
    STAILQ_ENTRY(delivery_ref) entries;
    struct held_pack *pack;
    uint32_t offset, size;
    uint32_t index;           /* within the pack */
    struct delivery_job *job; /* NULL until the delivery is decoded, possibly by read-ahead */
};

struct lane {
    STAILQ_HEAD(, delivery_ref) refs;
    size_t count;
    size_t taker_count;
    bool is_ready;
    STAILQ_ENTRY(lane) ready_entries;
    size_t key_size;
    char key[];
};

struct lanes {
    bool is_ordered; /* if false, a lane may have any number of takers */
    struct map by_key;
    STAILQ_HEAD(, lane) ready;
    FIFO(struct suspended_delivery) suspended; /* see lanes_suspend_next */
};

void lanes_init(struct lanes *lanes, bool is_ordered);
/* Requires that no lane is taken and that all lanes are empty. */
void lanes_free(struct lanes *lanes);

void lanes_add(struct lanes *lanes, struct span key, struct delivery_ref *ref);
/* Removes every delivery_ref, including suspended ones, and passes it to `discard`. */
void lanes_clear(struct lanes *lanes, void (*discard)(struct delivery_ref *ref));

/* Returns the first delivery of lanes_take's next lane, or NULL. Stable until that lane is taken or cleared. */
struct delivery_ref *lanes_peek(const struct lanes *lanes);
/* Takes the longest-ready lane, or returns NULL. The caller pops deliveries, and releases it once they are settled. */
struct lane *lanes_take(struct lanes *lanes);
struct delivery_ref *lanes_pop(struct lane *lane);
/* Undoes lanes_pop. */
void lanes_push_front(struct lane *lane, struct delivery_ref *ref);
void lanes_release(struct lanes *lanes, struct lane *lane);

/* Suspends the delivery that lanes_peek returns, which must exist. Its lane counts as taken until it is resumed. */
void lanes_suspend_next(struct lanes *lanes);
/* Returns the delivery that has been suspended longest, or NULL. */
struct delivery_ref *lanes_peek_suspended(const struct lanes *lanes);
/* Returns that delivery, which must exist, to the front of its lane. */
void lanes_resume_oldest(struct lanes *lanes);
