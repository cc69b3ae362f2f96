/* work_budget.h: The work limit of one filter operation: its own limit, or the remainder of the filter's quota if that
 * is less. One unit of work is about the cost of reading a byte. */
#pragma once

#include <stdint.h>
#include <sys/param.h>

struct work_budget {
    int64_t remaining; /* negative: exhausted, and results are invalid */
    int64_t granted, *quota;
};

static inline struct work_budget work_budget_open(int64_t *quota, int64_t limit)
{
    int64_t granted = MIN(limit, *quota);
    return (struct work_budget){granted, granted, quota};
}

/* Subtracts the work done from the quota. Returns false if the budget was exceeded. */
static inline bool work_budget_close(const struct work_budget *budget)
{
    *budget->quota -= budget->granted - budget->remaining;
    return budget->remaining >= 0;
}
