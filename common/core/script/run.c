#include "common/core/script/run.h"

#include "common/core/script/protocol.h"
#include "common/core/script/run_scheduler.h"
#include "common/lib/base/memory.h"

/* Allocates a result followed by a copy of `bytes`. */
static struct script_result *new_result(struct span bytes)
{
    struct script_result *result = memory_resize(nullptr, sizeof *result + bytes.size);
    memcpy(result + 1, bytes.data, bytes.size);
    return result;
}

static void deliver_result(struct script_run *run, struct script_result *result)
{
    const struct script_handlers *handlers = run->handlers;
    void *context = run->context;
    run_scheduler_remove(run);
    if (handlers)
        handlers->done(context, result);
    else
        free(result);
}

void run_fail(struct script_run *run, size_t line, const char *cause, bool is_retryable)
{
    struct error error;
    error_set(&error, "%s", cause);
    if (run->handlers)
        script_add_error_location(run->script, line, &error);
    struct script_result *result = new_result((struct span){error.text, strlen(error.text) + 1});
    *result = (struct script_result){.failure = (const char *)(result + 1), .is_retryable = is_retryable};
    deliver_result(run, result);
}

void run_finish(struct script_run *run, struct span outcome_payload)
{
    struct script_result *result = new_result(outcome_payload);
    struct engine_outcome outcome =
        protocol_read_outcome((struct span){(const char *)(result + 1), outcome_payload.size});
    *result = outcome.result;
    if (result->failure) {
        run_fail(run, outcome.line, result->failure, false);
        free(result);
    } else {
        deliver_result(run, result);
    }
}
