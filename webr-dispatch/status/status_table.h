/* status_table.h: the status of every destination and Gerrit, derived from routed events and the journal. No I/O. */
#pragma once

#include "common/lib/base/map.h"
#include "webr-dispatch/status/daemon_table.h"
#include "webr-dispatch/status/destination_status.h"
#include "webr-dispatch/status/time_series.h"

struct gerrit_status {
    uint64_t gap_count; /* gaps that catch-up did not fill */
    int64_t last_gap_ms, last_event_ms;
};

/* A zeroed table is empty and ready to use. */
struct status_table {
    struct map destinations, gerrits; /* by name */
    uint64_t backlog;
    struct time_series time_series;
    struct daemon_table daemons; /* also has the state of each Gerrit's stream */
    /* Totals of the incidents that no operator has acknowledged. */
    uint64_t lost_event_count, damaged_file_count;
};

void status_table_free(struct status_table *table);

/* Both create an entry for an unknown name. */
struct destination_status *status_table_get_destination(struct status_table *table, struct span destination);
struct gerrit_status *status_table_get_gerrit(struct status_table *table, struct span name);

void status_table_count_event(struct status_table *table, const struct model *model, const struct event *event,
                              int64_t now_ms);
/* Call after changing one of the accounts of `status`. */
void status_table_update_backlog(struct status_table *table, struct destination_status *status);
void status_table_apply_record(struct status_table *table, const struct record *record, int64_t now_ms,
                               int64_t steady_ms);
/* Restarts non-flowing destinations' stall timeouts: a new model may start or end a reason for a worker's silence. */
void status_table_handle_model_change(struct status_table *table);

/* Returns one of: flowing, stalled, retrying, holding, paused, validating, needs_reload, inactive or no_worker. */
const char *status_table_get_state_name(struct status_table *table, const struct destination *destination);

/* Omits entries that `model` no longer has and that have no backlog. */
void status_table_save(struct buffer *out, struct status_table *table, const struct model *model);
void status_table_restore(struct wire_reader *reader, struct status_table *table, uint64_t format_version);
