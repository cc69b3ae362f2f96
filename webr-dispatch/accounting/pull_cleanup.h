/* pull_cleanup.h: drains, one at a time, the pull queues whose subscription was deleted or given another url. Accounts
 * identify the queues with open numbers. For unnumbered messages, the file `pull-queues` lists every undrained queue
 * that any model has had; without that file, the history's routes are tried. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "webr-dispatch/history/history.h"
#include "webr-dispatch/status/status_table.h"

struct pull_cleanup;

struct pull_cleanup *pull_cleanup_create(struct daemon *daemon, struct status_table *status_table,
                                         struct history *history);
/* Destroy the history first. */
void pull_cleanup_destroy(struct pull_cleanup *cleanup);
