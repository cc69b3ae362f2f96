/* daemon_status.h: the daemons in the reply to /status. */
#pragma once

#include "webrctl/api_client.h"
#include "webrctl/command.h"
#include "webrctl/text_table.h"

extern const struct text_table_column daemon_status_columns[];

/* Gets /status. While a daemon's state is unknown, as after webr-dispatch starts, polls until a heartbeat is due. */
[[nodiscard]] bool daemon_status_fetch(struct remote *remote, struct api_client_call *call, struct error *error);
/* Prints the daemons' problems and how to fix them. Returns false if there are none. */
bool daemon_status_print_advice(const struct invocation *invocation, struct span status, struct arena *texts);
