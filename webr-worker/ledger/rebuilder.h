/* rebuilder.h: Reports damage to the ledger, and restores the lost entries from the journal. Uses a separate stream
 * reader, which applies every writer's settlements from the first offset and ignores commands. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "webr-worker/ledger/ledger.h"

struct rebuilder;

struct rebuilder *rebuilder_create(struct daemon *daemon, struct ledger *ledger);
/* Accepts NULL. */
void rebuilder_destroy(struct rebuilder *rebuilder);
