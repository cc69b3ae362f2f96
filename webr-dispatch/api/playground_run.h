/* playground_run.h: one playground request: the state that playground.c collects for playground_report.c's reply. */
#pragma once

#include <sys/queue.h>

#include "common/core/filter/filter.h"
#include "common/core/request/dry_run.h"
#include "webr-dispatch/admin/admin_call.h"
#include "webr-dispatch/history/event_outcome.h"

struct playground_run {
    struct admin_call *call;
    const struct model *model; /* retained */
    struct event_outcome *outcome;

    /* A copy of the model's subscription, or a temporary one with only a URL, with the request's filter and script. */
    struct subscription subscription;
    struct subscriber temporary_subscriber;
    struct filter *filter; /* owned, if the request has one */
    struct script *script; /* likewise */

    struct error filter_error, script_error; /* why the request's code does not compile, or empty */
    const char *skip_reason;                 /* why the delivery was not run, or NULL */
    bool lacks_init_script;                  /* the request's script runs without the init script */

    enum filter_result routing_result;
    struct buffer routing_explanation;
    struct dry_run dry_run;         /* zeroed if not started */
    struct buffer calls, log_lines; /* JSON arrays, not yet closed */
    LIST_ENTRY(playground_run) entries;
};

void playground_run_add_report(struct buffer *out, struct playground_run *run);
