/* timer.h: A one-shot timer on the event loop. It may be started, stopped or freed from its own callback. */
#pragma once

#include <stdint.h>
#include <uv.h>

struct timer;

struct timer *timer_new(uv_loop_t *loop, void (*expired)(void *context), void *context);
/* Accepts NULL. */
void timer_free(struct timer *timer);

/* Replaces any earlier start. With delay 0, the callback runs as soon as the loop has handled its pending input. */
void timer_start(struct timer *timer, int64_t delay_ms);
/* As timer_start, but does nothing if the timer is running, so that many calls coalesce into one callback. */
void timer_ensure_started(struct timer *timer, int64_t delay_ms);
void timer_stop(struct timer *timer);
bool timer_is_running(const struct timer *timer);
