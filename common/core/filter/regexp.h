/* regexp.h: PostgreSQL's regular expressions, run by PCRE2 with a bound on work and memory. All text is valid UTF-8. */
#pragma once

#include "common/lib/base/error.h"
#include "common/lib/base/span.h"

struct regexp;

[[nodiscard]] struct regexp *regexp_compile(struct span pattern, bool is_any_case, struct error *error);
/* Accepts NULL. */
void regexp_destroy(struct regexp *regexp);

/* Working memory for one search at a time. */
struct regexp_searcher;

struct regexp_searcher *regexp_searcher_create(void);
/* Accepts NULL. */
void regexp_searcher_destroy(struct regexp_searcher *searcher);
/* Fails if the work exceeds a limit proportional to the size of `text`, or `quota` (see work_budget.h). */
[[nodiscard]] bool regexp_search(struct regexp_searcher *searcher, const struct regexp *regexp, struct span text,
                                 bool *is_found, int64_t *quota, struct error *error);
