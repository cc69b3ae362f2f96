/* work_thread.h: a thread that runs work items serially, so that blocking work does not stall the event loop. */
#pragma once

#include <uv.h>

struct work_thread;

struct work_thread *work_thread_create(uv_loop_t *loop);
/* Runs every pending item and its `done` callback. Those callbacks must not submit more items. */
void work_thread_destroy(struct work_thread *thread);

/* `work` runs on the thread, and then `done` on the loop. */
void work_thread_submit(struct work_thread *thread, void (*work)(void *context), void (*done)(void *context),
                        void *context);
/* Whether any item's `done` has yet to be called. */
bool work_thread_is_busy(const struct work_thread *thread);
/* Blocks until the thread is not busy. Calls each `done`, which may submit more items. */
void work_thread_wait(struct work_thread *thread);
