#include "webr-dispatch/api/event_lookup.h"

#include "webr-dispatch/api/drained_destinations.h"
#include "webr-dispatch/api/operations_api.h"

struct event_lookup {
    struct admin_call *call;
    void (*found)(struct admin_call *call, struct event_trace *trace);
    struct span name;
    struct event_trace trace;
    struct drained_destinations drained;
};

static bool find_trace(void *context, struct history_db *db, int64_t)
{
    struct event_lookup *lookup = context;
    event_trace_find(&lookup->trace, db, lookup->name);
    if (lookup->trace.outcome)
        drained_destinations_apply(&lookup->drained, lookup->trace.outcome);
    return true;
}

static void on_query_done(void *context, bool is_complete)
{
    struct event_lookup lookup = *(struct event_lookup *)context;
    if (!is_complete)
        operations_reply_to_query(lookup.call, false, &(struct buffer){});
    else if (!lookup.trace.outcome)
        admin_call_fail(lookup.call, 404, "the history has no event with the id, digest, number or webhook-id \"%.*s\"",
                        SPAN_PRINT(lookup.name));
    else
        lookup.found(lookup.call, &lookup.trace);
    event_trace_free(&lookup.trace);
    drained_destinations_free(&lookup.drained);
}

void event_lookup_start(struct admin_call *call, struct span name,
                        void (*found)(struct admin_call *call, struct event_trace *trace))
{
    struct operations *ops = call->context;
    if (!operations_require_history(call))
        return;
    AUTO_BUFFER normalized = {}, event_id = {};
    buffer_add_lower_case(&normalized, span_trim(name));
    struct error error;
    bool is_read = dead_index_find_event(ops->dead_index, buffer_span(&normalized), &event_id, &error);
    name = buffer_span(event_id.size > 0 ? &event_id : &normalized);
    struct event_lookup *lookup = arena_new(&call->arena, sizeof *lookup);
    *lookup = (struct event_lookup){call, found, .name = arena_copy_span(&call->arena, name)};
    if (!is_read) {
        admin_call_fail(call, 503, "%s", error.text);
        return;
    }
    drained_destinations_collect(&lookup->drained, ops);
    history_run_query(ops->history, &(struct history_query){find_trace, on_query_done, lookup});
}
