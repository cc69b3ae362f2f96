/* memory_budget.h: Shares script memory among owners. No I/O. To exceed MEMORY_ALLOWANCE, a run waits to reserve the
 * whole per-run limit within its owner's share and the total; during a call it reserves only what it uses. To rule out
 * deadlock, an owner's oldest reservation may exceed the share, and the oldest of all, the total. */
#pragma once

#include <stddef.h>
#include <sys/queue.h>

enum { MEMORY_ALLOWANCE = 2 << 20 };

/* Initialize with zeros, and set `context`. */
struct memory_reservation {
    TAILQ_ENTRY(memory_reservation) link;
    struct memory_budget *budget; /* NULL until the first request */
    const void *owner;
    size_t size;           /* granted bytes */
    size_t requested_size; /* 0 unless a request is pending */
    void *context;
};

struct memory_budget {
    TAILQ_HEAD(, memory_reservation) reservations; /* oldest first: at most one for each child process */
    size_t granted_size;
};

void memory_budget_init(struct memory_budget *budget);
/* `run_limit` is the memory limit of one run, in bytes. The share and the total are multiples of it. */
void memory_budget_request(struct memory_budget *budget, struct memory_reservation *reservation, const void *owner,
                           size_t run_limit);
/* Grants one waiting request and returns its reservation; or NULL if none fits. */
struct memory_reservation *memory_budget_grant_next(struct memory_budget *budget);

/* Both accept a reservation that has made no request. */
void memory_reservation_shrink(struct memory_reservation *reservation, size_t size);
void memory_reservation_release(struct memory_reservation *reservation);
