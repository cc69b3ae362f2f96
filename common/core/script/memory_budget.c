#include "common/core/script/memory_budget.h"

#include <assert.h>

/* In multiples of the limit of one run. */
enum { OWNER_SHARE = 2, TOTAL = 8, RESERVED_FOR_FIRST_RUNS = 2 };

void memory_budget_init(struct memory_budget *budget)
{
    *budget = (struct memory_budget){};
    TAILQ_INIT(&budget->reservations);
}

void memory_budget_request(struct memory_budget *budget, struct memory_reservation *reservation, const void *owner,
                           size_t run_limit)
{
    if (!reservation->budget)
        TAILQ_INSERT_TAIL(&budget->reservations, reservation, link);
    reservation->budget = budget;
    reservation->owner = owner;
    reservation->requested_size = run_limit;
}

static bool can_grant(const struct memory_budget *budget, const struct memory_reservation *reservation)
{
    size_t run_limit = reservation->requested_size, owner_size = run_limit;
    if (reservation == TAILQ_FIRST(&budget->reservations))
        return true;
    size_t total_size = budget->granted_size - reservation->size + run_limit;
    if (total_size > TOTAL * run_limit)
        return false;
    const struct memory_reservation *other, *owner_oldest = nullptr;
    TAILQ_FOREACH (other, &budget->reservations, link) {
        if (other->owner != reservation->owner)
            continue;
        owner_oldest = owner_oldest ? owner_oldest : other;
        owner_size += other == reservation ? 0 : other->size;
    }
    return owner_oldest == reservation ||
           (owner_size <= OWNER_SHARE * run_limit && total_size <= (TOTAL - RESERVED_FOR_FIRST_RUNS) * run_limit);
}

struct memory_reservation *memory_budget_grant_next(struct memory_budget *budget)
{
    struct memory_reservation *reservation = TAILQ_FIRST(&budget->reservations);
    while (reservation && !(reservation->requested_size > 0 && can_grant(budget, reservation)))
        reservation = TAILQ_NEXT(reservation, link);
    if (reservation) {
        budget->granted_size += reservation->requested_size - reservation->size;
        reservation->size = reservation->requested_size;
        reservation->requested_size = 0;
    }
    return reservation;
}

void memory_reservation_shrink(struct memory_reservation *reservation, size_t size)
{
    if (size >= reservation->size)
        return;
    assert(reservation->size <= reservation->budget->granted_size);
    reservation->budget->granted_size -= reservation->size - size;
    reservation->size = size;
}

void memory_reservation_release(struct memory_reservation *reservation)
{
    if (!reservation->budget)
        return;
    memory_reservation_shrink(reservation, 0);
    TAILQ_REMOVE(&reservation->budget->reservations, reservation, link);
    reservation->budget = nullptr;
    reservation->requested_size = 0;
}
