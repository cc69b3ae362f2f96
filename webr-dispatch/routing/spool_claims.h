/* spool_claims.h: preserves a destination's order when one dispatcher takes over while another has packs spooled for
 * it. Each dispatcher broadcasts its spool's epochs through a fanout exchange, and a later epoch waits for an earlier
 * epoch. The claims of a dispatcher that sends nothing for 15 s expire: its packs then arrive late, when it returns. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "webr-dispatch/routing/spool.h"

struct spool_claims;

/* The epochs that other dispatchers have spooled for a destination; 0 for none. */
struct spool_claim {
    uint64_t first_epoch, last_epoch;
};

/* `spool` must outlive the result. `changed` is called when the other dispatchers' claims change. */
struct spool_claims *spool_claims_create(struct daemon *daemon, const struct spool *spool,
                                         void (*changed)(void *context), void *context);
/* Accepts NULL. */
void spool_claims_destroy(struct spool_claims *claims);

/* Call after the spool changes. */
void spool_claims_update(struct spool_claims *claims);
struct spool_claim spool_claims_get(const struct spool_claims *claims, struct span destination);
