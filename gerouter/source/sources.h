/* sources.h: the event sources that this process serves: an outbox for each, and a bridge for each Gerrit. Follows the
 * model as Gerrits are added and removed, and reports orphan outboxes. */
#pragma once

#include "gerouter/outbox/outbox.h"

struct sources;

struct sources_options {
    bool has_listener, has_gerrits;
    const char *gerrit; /* serve only this Gerrit; NULL for all */
    const char *app_id; /* may be NULL */
    /* Creates no bridges, and also opens each orphan outbox. */
    bool only_drains;
};

[[nodiscard]] struct sources *sources_create(struct daemon *daemon, const struct sources_options *options,
                                             struct error *error);
/* Accepts NULL. */
void sources_destroy(struct sources *sources);

void sources_apply_model(struct sources *sources);
/* Closes the Gerrits' streams permanently. */
void sources_close_streams(struct sources *sources);
/* See outbox_stop_reading. */
void sources_stop_outbox_reads(struct sources *sources);
/* See outbox_publisher_flush_journal. */
void sources_flush_journal(struct sources *sources);

/* NULL without a listener. */
struct outbox *sources_get_listener_outbox(const struct sources *sources);
/* Counts are summed; `is_empty` and `is_idle` are true if they are for every source. Other members are not set. */
struct outbox_status sources_get_status(const struct sources *sources);
void sources_add_metrics(const struct sources *sources, struct buffer *out);
/* Adds each Gerrit's state, and each outbox's problems. */
void sources_fill_report(const struct sources *sources, struct service_report *report);
