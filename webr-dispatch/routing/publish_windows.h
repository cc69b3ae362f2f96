/* publish_windows.h: decides when each destination sends its next pack. Limits the unconfirmed bytes, and delays packs
 * under load so that they collect more deliveries. No I/O and no clock. Private to destination_publishers.c. */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <sys/queue.h>

/* Each kind of pack has its own budget of unconfirmed bytes, so ordinary packs never wait for the other kinds. */
enum publish_window_kind { WINDOW_ORDINARY, WINDOW_LARGE, WINDOW_ISOLATED, WINDOW_COUNT };

/* One for each destination; initially zeroed, except for `owner`. */
struct window_entry {
    void *owner;
    struct publish_window *window; /* NULL unless a pack is due or unconfirmed */
    bool is_sent;
    size_t counted_bytes;
    int64_t due_ms, next_send_ms;
    TAILQ_ENTRY(window_entry) link;
};

struct publish_window {
    enum publish_window_kind kind;
    TAILQ_HEAD(, window_entry) due;
    size_t due_count, unconfirmed_bytes, unconfirmed_count;
};

void publish_window_init(struct publish_window *window, enum publish_window_kind kind);
/* Queues `entry`, which is in no window, for its next pack. */
void publish_window_add(struct publish_window *window, struct window_entry *entry, int64_t now_ms);
/* Counts the pack of `entry`, which is due, as unconfirmed. `expanded_size` is its size before compression. */
void publish_window_mark_sent(struct window_entry *entry, size_t size, size_t expanded_size, uint64_t delivery_count,
                              int64_t now_ms);
/* Does nothing if `entry` is in no window. */
void publish_window_remove(struct window_entry *entry);

/* Calls `send` with the owner of each entry that may send now; `send` marks that entry as sent or removes it. Returns
 * the milliseconds until the next batching delay ends, or INT64_MAX if no entry waits for one. */
int64_t publish_window_fill(struct publish_window *window, int64_t now_ms, void (*send)(void *owner));
