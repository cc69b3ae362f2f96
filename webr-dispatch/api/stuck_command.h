/* stuck_command.h: executes a retry or skip command, from the operator's call to the worker's reply. */
#pragma once

#include "webr-dispatch/api/operations_api.h"

/* The spans must last for the call. With neither `id` nor `is_all`, a skip targets the delivery in the status. */
struct stuck_command {
    enum record_kind kind; /* RECORD_RETRY_NOW or RECORD_SKIP */
    struct span id;        /* an event's id or a webhook-id */
    struct span route;     /* or absent */
    struct extent times;
    bool is_all, is_dry_run;
};

/* Applies to the destination in the call's path. Refresh the status table first. Responds now or later. */
void stuck_command_run(struct admin_call *call, const struct stuck_command *command);
