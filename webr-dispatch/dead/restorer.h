/* restorer.h: republishes the index's missing dead letters to the broker, from their copies or else from the history,
 * and reports a `lost` incident for those that are in neither. Backs off if a broker policy keeps removing them. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "webr-dispatch/dead/dead_index.h"
#include "webr-dispatch/history/history.h"

/* A header on each restored dead letter. */
#define RESTORED_HEADER "restored"

struct restorer;

/* `needs_sweep` is called when dead letters were restored, or a loss needs another confirmation. */
struct restorer *restorer_create(struct daemon *daemon, struct dead_index *index, struct history *history,
                                 void (*needs_sweep)(void *context), void *context);
/* Destroy the history first. */
void restorer_destroy(struct restorer *restorer);

/* Call after dead_index_confirm_missing. */
void restorer_start(struct restorer *restorer);
