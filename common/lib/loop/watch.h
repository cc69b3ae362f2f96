/* watch.h: Calls back while a descriptor is ready. A watch does not own its descriptor, and must be destroyed before
 * the descriptor is closed. It may be changed or destroyed from its own callback. */
#pragma once

#include <uv.h>

struct watch;

/* `events` holds UV_READABLE and UV_WRITABLE. An error on the descriptor is reported as both. */
struct watch *watch_create(uv_loop_t *loop, int descriptor, void (*ready)(void *context, int events), void *context);
/* Accepts NULL. */
void watch_destroy(struct watch *watch);
/* Makes no system call if `events` is unchanged. 0 pauses the watch. */
void watch_set_events(struct watch *watch, int events);
