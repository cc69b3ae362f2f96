/* event_lookup.h: finds one event's trace in the history, for an API call. */
#pragma once

#include "webr-dispatch/admin/admin_call.h"
#include "webr-dispatch/history/event_trace.h"

/* `found` must respond, and may take ownership of the trace's event_outcome. A failed lookup responds itself. */
void event_lookup_start(struct admin_call *call, struct span name,
                        void (*found)(struct admin_call *call, struct event_trace *trace));
