/* waiters.h: callbacks that wait until their key is woken or their timeout expires. */
#pragma once

#include <stdint.h>
#include <uv.h>

struct waiters;

struct waiters *waiters_create(uv_loop_t *loop);
/* Pending callbacks are not called. */
void waiters_destroy(struct waiters *waiters);

/* Calls `resume` once, asynchronously. `is_woken` is false after a timeout. */
void waiters_add(struct waiters *waiters, uint64_t key, int64_t timeout_ms,
                 void (*resume)(void *context, bool is_woken), void *context);
/* Wakes the current waiters that have `key`. Their callbacks run from the event loop, oldest first. */
void waiters_wake(struct waiters *waiters, uint64_t key);
