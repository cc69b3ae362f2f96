#include "webr-dispatch/recorder/eraser.h"

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/sqlite/database.h"

/* A damaged file cannot be searched reliably, so every file recent enough to contain the event is deleted. */
static bool delete_quarantined_files(const struct erase_request *request, size_t *count, struct error *error)
{
    static const char *const names[] = {"history.db", "dead.db"};
    int64_t since_ms = request->accepted_ms - HOUR_MS; /* allows for clock skew */
    bool is_ok = true;
    for (size_t i = 0; is_ok && i < COUNT_OF(names); i++)
        is_ok = database_delete_quarantined(request->directory, names[i], since_ms, count, error);
    return is_ok;
}

static void on_history_erased(void *context, const char *failure)
{
    AUTO_FREE struct erase_request *request = context;
    AUTO_FREE char *event_id = (char *)request->event_id.data;
    struct error error;
    size_t count = 0;
    if (!failure &&
        (!dead_index_scrub(request->dead_index, &error) || !delete_quarantined_files(request, &count, &error)))
        failure = error.text;
    if (failure)
        log_error("cannot erase event %s: %s; run `webrctl erase` again", event_id, failure);
    else
        log_info("erased event %s from the history, and deleted %zu quarantined files", event_id, count);
    if (request->done)
        request->done(request->context, failure, count);
}

void eraser_start(const struct erase_request *request)
{
    struct erase_request *copy = memory_new(sizeof *copy);
    *copy = *request;
    copy->event_id.data = span_copy(request->event_id);
    history_erase(copy->history, copy->event_id, on_history_erased, copy);
}
