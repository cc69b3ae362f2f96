/* active_replays.h: tells a destination's worker, through the journal, while its replay queue may still grow. The
 * worker defers the destination's other deliveries meanwhile, so that none is sent between two batches of a replay. */
#pragma once

#include "webr-dispatch/routing/destination_publishers.h"

struct active_replays;

struct active_replays *active_replays_create(struct daemon *daemon, const struct destination_publishers *publishers);
void active_replays_destroy(struct active_replays *replays);

/* Call before each batch of a replay. */
void active_replays_add(struct active_replays *replays, struct span destination);
/* Call after the last batch. Each replay ends once the broker has confirmed all its deliveries. */
void active_replays_finish(struct active_replays *replays);
