#include "webr-dispatch/routing/publish_windows.h"

#include <assert.h>
#include <sys/param.h>

#include "common/core/event/pack.h"
#include "common/lib/base/list.h"

/* While a window has UNDELAYED_PACKS unconfirmed packs, further packs wait briefly to collect more deliveries. */
enum { UNDELAYED_PACKS = 8, MAX_BATCH_DELAY_MS = 50 };
/* A pack of BUSY_DELIVERY_COUNT deliveries indicates load. Unless it was half full, the next waits to collect more. */
enum { BUSY_DELIVERY_COUNT = 8, BUSY_INTERVAL_MS = 20 };
/* A pack costs the broker far more than a delivery. While many destinations are due, each waits a millisecond for each
 * of the others before its next pack, which keeps the total near 1,000 packs a second. */
enum { MAX_SHARED_INTERVAL_MS = 100 };
/* Below the broker's per-channel credit of 400 messages, beyond which a blocked channel blocks its whole connection. */
enum { MAX_WINDOW_PACKS = 256 };

static const size_t window_max_bytes[WINDOW_COUNT] = {2 << 20, 4 << 20, 16 << 20};

void publish_window_init(struct publish_window *window, enum publish_window_kind kind)
{
    *window = (struct publish_window){.kind = kind, .due = TAILQ_HEAD_INITIALIZER(window->due)};
}

void publish_window_add(struct publish_window *window, struct window_entry *entry, int64_t now_ms)
{
    assert(!entry->window);
    entry->window = window;
    entry->due_ms = now_ms;
    TAILQ_INSERT_TAIL(&window->due, entry, link);
    window->due_count++;
}

void publish_window_mark_sent(struct window_entry *entry, size_t size, size_t expanded_size, uint64_t delivery_count,
                              int64_t now_ms)
{
    struct publish_window *window = entry->window;
    assert(window && !entry->is_sent);
    int64_t interval_ms = MAX(MIN((int64_t)window->due_count - UNDELAYED_PACKS, MAX_SHARED_INTERVAL_MS),
                              delivery_count >= BUSY_DELIVERY_COUNT ? BUSY_INTERVAL_MS : 0);
    entry->next_send_ms = expanded_size < PACK_FULL_SIZE / 2 ? now_ms + interval_ms : 0;
    TAILQ_REMOVE(&window->due, entry, link);
    window->due_count--;
    entry->is_sent = true;
    /* A large pack is slow to build even if it compresses well, so its expanded size is counted. */
    entry->counted_bytes = window->kind == WINDOW_LARGE ? expanded_size : size;
    window->unconfirmed_bytes += entry->counted_bytes;
    window->unconfirmed_count++;
}

void publish_window_remove(struct window_entry *entry)
{
    if (entry->is_sent) {
        entry->window->unconfirmed_bytes -= entry->counted_bytes;
        entry->window->unconfirmed_count--;
    } else if (entry->window) {
        TAILQ_REMOVE(&entry->window->due, entry, link);
        entry->window->due_count--;
    }
    entry->window = nullptr;
    entry->is_sent = false;
}

int64_t publish_window_fill(struct publish_window *window, int64_t now_ms, void (*send)(void *owner))
{
    int64_t busy_wait_ms = INT64_MAX;
    TAILQ_FOREACH_SAFE (entry, &window->due, link) {
        if (window->unconfirmed_bytes >= window_max_bytes[window->kind] ||
            window->unconfirmed_count >= MAX_WINDOW_PACKS)
            break;
        int64_t wait_ms = entry->due_ms + MAX_BATCH_DELAY_MS - now_ms;
        if (window->unconfirmed_count >= UNDELAYED_PACKS && wait_ms > 0)
            return MIN(wait_ms, busy_wait_ms);
        if (entry->next_send_ms > now_ms)
            busy_wait_ms = MIN(busy_wait_ms, entry->next_send_ms - now_ms);
        else
            send(entry->owner);
    }
    return busy_wait_ms;
}
