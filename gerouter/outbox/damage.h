/* damage.h: reports that an outbox or a catch-up database was rebuilt. The broker is often unavailable then, so the
 * report is kept in the outbox's directory until the journal has it, and the next run sends any that remains. */
#pragma once

#include "common/core/journal/journal.h"
#include "common/lib/base/error.h"

struct damage {
    struct error description; /* empty if there is nothing to report */
    uint64_t lost_count;
    int64_t lost_from_ms, lost_until_ms;
};

struct damage_reporter;

/* `directory` must be locked. The arguments must outlive the reporter. `journal` may be NULL. */
struct damage_reporter *damage_create_reporter(uv_loop_t *loop, struct journal *journal, const char *outbox_name,
                                               const char *directory);
void damage_destroy_reporter(struct damage_reporter *reporter);
/* Logs `damage`, and raises an incident of kind `damaged`, and another of kind `lost` if events were lost. */
void damage_report(struct damage_reporter *reporter, const struct damage *damage);
