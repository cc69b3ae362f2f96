#include "webr-worker/backlog/lanes.h"

#include <assert.h>

#include "common/lib/base/memory.h"

struct suspended_delivery {
    struct lane *lane;
    struct delivery_ref *ref;
};

void lanes_init(struct lanes *lanes, bool is_ordered)
{
    *lanes = (struct lanes){.is_ordered = is_ordered};
    STAILQ_INIT(&lanes->ready);
}

void lanes_free(struct lanes *lanes)
{
    assert(lanes->suspended.count == 0);
    fifo_free(&lanes->suspended);
    map_free(&lanes->by_key, free);
}

/* Appends `lane` to the ready list if it can be taken, or frees it if it is empty and has no taker. */
static void update_lane_state(struct lanes *lanes, struct lane *lane)
{
    if (lane->is_ready)
        return;
    if (lane->count > 0 && (lane->taker_count == 0 || !lanes->is_ordered)) {
        lane->is_ready = true;
        STAILQ_INSERT_TAIL(&lanes->ready, lane, ready_entries);
    } else if (lane->count == 0 && lane->taker_count == 0) {
        free(map_remove(&lanes->by_key, (struct span){lane->key, lane->key_size}));
    }
}

void lanes_add(struct lanes *lanes, struct span key, struct delivery_ref *ref)
{
    struct lane *lane = map_get(&lanes->by_key, key);
    if (!lane) {
        lane = memory_new(sizeof *lane + key.size);
        STAILQ_INIT(&lane->refs);
        lane->key_size = key.size;
        memcpy(lane->key, key.data, key.size);
        map_put(&lanes->by_key, key, lane);
    }
    STAILQ_INSERT_TAIL(&lane->refs, ref, entries);
    lane->count++;
    update_lane_state(lanes, lane);
}

void lanes_clear(struct lanes *lanes, void (*discard)(struct delivery_ref *ref))
{
    while (lanes->suspended.count > 0)
        lanes_resume_oldest(lanes);
    STAILQ_INIT(&lanes->ready);
    MAP_FOREACH (struct lane, lane, &lanes->by_key) {
        while (lane->count > 0)
            discard(lanes_pop(lane));
        lane->is_ready = false;
        update_lane_state(lanes, lane);
    }
}

struct delivery_ref *lanes_peek(const struct lanes *lanes)
{
    const struct lane *lane = STAILQ_FIRST(&lanes->ready);
    while (lane && lane->count == 0)
        lane = STAILQ_NEXT(lane, ready_entries);
    return lane ? STAILQ_FIRST(&lane->refs) : nullptr;
}

struct lane *lanes_take(struct lanes *lanes)
{
    for (struct lane *lane; (lane = STAILQ_FIRST(&lanes->ready));) {
        STAILQ_REMOVE_HEAD(&lanes->ready, ready_entries);
        lane->is_ready = false;
        /* An unordered lane stays ready while it is taken, so its taker may have emptied it. */
        bool has_refs = lane->count > 0;
        lane->taker_count += has_refs;
        update_lane_state(lanes, lane);
        if (has_refs)
            return lane;
    }
    return nullptr;
}

struct delivery_ref *lanes_pop(struct lane *lane)
{
    struct delivery_ref *ref = STAILQ_FIRST(&lane->refs);
    STAILQ_REMOVE_HEAD(&lane->refs, entries);
    lane->count--;
    return ref;
}

void lanes_push_front(struct lane *lane, struct delivery_ref *ref)
{
    STAILQ_INSERT_HEAD(&lane->refs, ref, entries);
    lane->count++;
}

void lanes_release(struct lanes *lanes, struct lane *lane)
{
    assert(lane->taker_count > 0);
    lane->taker_count--;
    update_lane_state(lanes, lane);
}

void lanes_suspend_next(struct lanes *lanes)
{
    struct lane *lane = lanes_take(lanes);
    assert(lane);
    *fifo_push(&lanes->suspended) = (struct suspended_delivery){lane, lanes_pop(lane)};
}

struct delivery_ref *lanes_peek_suspended(const struct lanes *lanes)
{
    const struct suspended_delivery *oldest = fifo_at(&lanes->suspended, 0);
    return oldest ? oldest->ref : nullptr;
}

void lanes_resume_oldest(struct lanes *lanes)
{
    const struct suspended_delivery *oldest = fifo_at(&lanes->suspended, 0);
    assert(oldest);
    lanes_push_front(oldest->lane, oldest->ref);
    lanes_release(lanes, oldest->lane);
    fifo_pop(&lanes->suspended);
}
