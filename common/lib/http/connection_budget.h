/* connection_budget.h: shares a total number of connections among owners. No I/O. An owner's first connection needs
 * only a free slot. A further one needs more free slots than it holds, excluding the quarter reserved for first
 * connections. So one owner holds at most 3/8 of the total, and owners that all want more converge on equal shares. */
#pragma once

#include <sys/queue.h>

#include "common/lib/base/map.h"

struct connection_owner;

struct connection_slot {
    TAILQ_ENTRY(connection_slot) link;
    struct connection_owner *owner; /* NULL unless the slot is granted or waiting */
    bool is_granted;
    void *context;
};

struct connection_budget {
    size_t total, granted_count;
    struct map owners;
    TAILQ_HEAD(, connection_owner) waiting_owners;
};

void connection_budget_init(struct connection_budget *budget, size_t total);
void connection_budget_free(struct connection_budget *budget);

/* Returns true if `slot` is granted at once. Otherwise it waits behind the owner's earlier slots. */
bool connection_budget_acquire(struct connection_budget *budget, struct connection_slot *slot, const char *owner_name);
/* Accepts a slot that is granted, waiting or neither. */
void connection_budget_release(struct connection_budget *budget, struct connection_slot *slot);
/* Returns the waiting slot to grant next, that of the owner that holds the fewest; or NULL if none can be granted. */
struct connection_slot *connection_budget_find_grantable(const struct connection_budget *budget);
void connection_budget_grant(struct connection_budget *budget, struct connection_slot *slot);
