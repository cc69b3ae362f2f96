/* recorder.h: maintains the history, the status table and the dead-letter index from routed events and the journal. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "webr-dispatch/accounting/accounting.h"
#include "webr-dispatch/dead/dead_index.h"
#include "webr-dispatch/history/history.h"
#include "webr-dispatch/recorder/worker_requests.h"
#include "webr-dispatch/status/key_usage.h"
#include "webr-dispatch/status/status_table.h"

struct recorder;

struct recorder_handlers {
    /* A queue poll or a sync of the dead-letter index has finished. */
    void (*refreshed)(void *context);
    /* The history has new outcomes. */
    void (*outcomes_recorded)(void *context);
    void *context;
};

[[nodiscard]] struct recorder *recorder_create(struct daemon *daemon, const struct recorder_handlers *handlers,
                                               struct error *error);
void recorder_destroy(struct recorder *recorder);

/* Create the dispatcher with this observer, then attach it, before the event loop runs. */
struct dispatcher_observer recorder_create_observer(struct recorder *recorder);
void recorder_attach(struct recorder *recorder, struct dispatcher *dispatcher);

/* Owned by the recorder. */
struct recorder_parts {
    struct history *history;
    struct accounting *accounting;
    struct status_table *status_table;
    struct dead_index *dead_index;
    struct worker_requests *worker_requests;
    const struct key_usage *key_usage;
};

struct recorder_parts recorder_get_parts(struct recorder *recorder);
/* Both fill an empty `status_table`, from the current state or from `bookmark`. The second may run on any thread. */
void recorder_copy_status_table(struct recorder *recorder, struct status_table *status_table);
void recorder_read_status_table(struct span bookmark, struct status_table *status_table);

/* Tells all dispatchers, this one synchronously, of a dead letter's replay or discard. Then call dead_index_commit. */
void recorder_announce_dead_letter(struct recorder *recorder, enum record_kind kind, const struct record *dead_letter);

enum refresh_scope { REFRESH_DEAD_LETTERS, REFRESH_STATUS /* also the status table */, REFRESH_SCOPE_COUNT };

/* Reconciles the data that `scope` selects with the broker. */
void recorder_refresh(struct recorder *recorder, enum refresh_scope scope);
bool recorder_is_refreshing(const struct recorder *recorder, enum refresh_scope scope);
