/* commit_waiters.h: callbacks that wait for submitted events to be committed, oldest first. No I/O and no clock. */
#pragma once

#include <stdint.h>
#include <sys/queue.h>

struct commit_waiter {
    STAILQ_ENTRY(commit_waiter) link;
    uint64_t first_sequence, last_sequence;
    int64_t submitted_ms;
    const char *refusal; /* a literal, or NULL */
    void (*done)(void *context, const char *refusal, uint64_t first_sequence);
    void *context;
};

STAILQ_HEAD(commit_waiters, commit_waiter);

/* Copies `waiter`, unless its `done` is NULL. */
void commit_waiters_add(struct commit_waiters *waiters, const struct commit_waiter *waiter);
/* Marks as refused the waiters that have an event after `committed_through`. */
void commit_waiters_refuse(struct commit_waiters *waiters, uint64_t committed_through, const char *refusal);
/* The waiter whose range includes `sequence`, or NULL. */
struct commit_waiter *commit_waiters_find(const struct commit_waiters *waiters, uint64_t sequence);
/* Calls the waiters in order, up to the first that is neither committed nor refused. A callback may add waiters. */
void commit_waiters_notify(struct commit_waiters *waiters, uint64_t committed_through);
/* Frees the waiters without calling them. */
void commit_waiters_clear(struct commit_waiters *waiters);
