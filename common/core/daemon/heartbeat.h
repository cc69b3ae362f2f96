/* heartbeat.h: Writes a daemon's report to the journal every few seconds, and on request. Each function accepts a NULL
 * heartbeat, which is the case outside a suite. */
#pragma once

#include "common/core/daemon/report.h"
#include "common/core/journal/journal.h"
#include "common/core/registry/live_config.h"

struct heartbeat;

/* Every member must outlive the heartbeat. */
struct heartbeat_options {
    uv_loop_t *loop;
    struct journal *journal;
    const struct live_config *live_config;
    const char *name, *directory;
    void (*fill_report)(void *context, struct service_report *report);
    void *context;
};

/* Writes nothing before the first heartbeat_schedule. */
struct heartbeat *heartbeat_create(const struct heartbeat_options *options);
void heartbeat_destroy(struct heartbeat *heartbeat);

/* Schedules a heartbeat at once, because the report has changed. */
void heartbeat_schedule(struct heartbeat *heartbeat);
/* Recomputes the digest of the configuration file, which may have been reloaded. */
void heartbeat_update_config(struct heartbeat *heartbeat);
/* Records a reload, which has succeeded unless heartbeat_fail_reload follows. */
void heartbeat_begin_reload(struct heartbeat *heartbeat);
/* Also for a new setting that a service could not apply. `cause` is reported until the next reload. */
void heartbeat_fail_reload(struct heartbeat *heartbeat, const char *cause);
/* Writes the final heartbeat, which distinguishes a clean stop from a timeout. */
void heartbeat_finish(struct heartbeat *heartbeat);

/* Appends the current report in the format of report_encode. */
void heartbeat_encode_report(const struct heartbeat *heartbeat, struct buffer *out);
