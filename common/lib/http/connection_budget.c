#include "common/lib/http/connection_budget.h"

#include "common/lib/base/memory.h"

enum { RESERVE_DIVISOR = 4 };

struct connection_owner {
    TAILQ_ENTRY(connection_owner) link; /* while `waiting_slots` is not empty */
    TAILQ_HEAD(, connection_slot) waiting_slots;
    size_t granted_count;
};

void connection_budget_init(struct connection_budget *budget, size_t total)
{
    *budget = (struct connection_budget){.total = total};
    TAILQ_INIT(&budget->waiting_owners);
}

void connection_budget_free(struct connection_budget *budget)
{
    map_free(&budget->owners, free);
}

/* Owners are kept, so that a request allocates nothing. There are only as many as have been configured. */
static struct connection_owner *get_owner(struct connection_budget *budget, struct span name)
{
    struct connection_owner *owner = map_get(&budget->owners, name);
    if (!owner) {
        owner = memory_new(sizeof *owner);
        TAILQ_INIT(&owner->waiting_slots);
        map_put(&budget->owners, name, owner);
    }
    return owner;
}

static bool can_grant(const struct connection_budget *budget, const struct connection_owner *owner)
{
    size_t free_count = budget->total - budget->granted_count;
    return free_count > (owner->granted_count == 0 ? 0 : owner->granted_count + budget->total / RESERVE_DIVISOR);
}

static void mark_granted(struct connection_budget *budget, struct connection_slot *slot)
{
    slot->is_granted = true;
    slot->owner->granted_count++;
    budget->granted_count++;
}

/* An owner with more waiting slots moves to the end of the list. */
static void dequeue_slot(struct connection_budget *budget, struct connection_slot *slot)
{
    struct connection_owner *owner = slot->owner;
    TAILQ_REMOVE(&owner->waiting_slots, slot, link);
    TAILQ_REMOVE(&budget->waiting_owners, owner, link);
    if (!TAILQ_EMPTY(&owner->waiting_slots))
        TAILQ_INSERT_TAIL(&budget->waiting_owners, owner, link);
}

bool connection_budget_acquire(struct connection_budget *budget, struct connection_slot *slot, const char *owner_name)
{
    struct connection_owner *owner = slot->owner = get_owner(budget, span_of(owner_name));
    if (TAILQ_EMPTY(&owner->waiting_slots)) {
        if (can_grant(budget, owner)) {
            mark_granted(budget, slot);
            return true;
        }
        TAILQ_INSERT_TAIL(&budget->waiting_owners, owner, link);
    }
    TAILQ_INSERT_TAIL(&owner->waiting_slots, slot, link);
    return false;
}

void connection_budget_release(struct connection_budget *budget, struct connection_slot *slot)
{
    if (slot->is_granted) {
        slot->owner->granted_count--;
        budget->granted_count--;
    } else if (slot->owner) {
        dequeue_slot(budget, slot);
    }
    slot->owner = nullptr;
    slot->is_granted = false;
}

struct connection_slot *connection_budget_find_grantable(const struct connection_budget *budget)
{
    const struct connection_owner *least_granted = nullptr, *owner;
    TAILQ_FOREACH (owner, &budget->waiting_owners, link)
        if (!least_granted || owner->granted_count < least_granted->granted_count)
            least_granted = owner;
    return least_granted && can_grant(budget, least_granted) ? TAILQ_FIRST(&least_granted->waiting_slots) : nullptr;
}

void connection_budget_grant(struct connection_budget *budget, struct connection_slot *slot)
{
    dequeue_slot(budget, slot);
    mark_granted(budget, slot);
}
