#include "common/core/request/deferred_filter.h"

#include "common/core/daemon/crash_guard.h"
#include "common/core/match/match_result.h"
#include "common/lib/base/memory.h"

struct deferred_filter {
    uv_work_t work;
    deferred_filter_callback *done; /* NULL once cancelled */
    void *context;

    /* The pool thread owns these members until it has finished. */
    const struct model *model;
    struct buffer record;
    struct delivery delivery; /* borrows from the record */
    struct filter_input *input;
    enum filter_result result;
    struct error error;
};

static void evaluate_filters(uv_work_t *work)
{
    struct deferred_filter *filter = work->data;
    const struct event *event = &filter->delivery.event;
    if (!crash_guard_enter(event->id)) {
        filter->result = FILTER_FAILED;
        error_set(&filter->error, CRASH_GUARD_REASON);
        return;
    }
    AUTO_BUFFER envelope = {};
    filter_input_set(filter->input, event->headers, event->body);
    match_result_set_envelope(filter->input, model_find_event_type(filter->model, event->name), event, &envelope);
    filter->result = match_result_evaluate_deferred(filter->delivery.deferred_filters, filter->input, &filter->error);
    crash_guard_leave();
}

static void on_work_done(uv_work_t *work, int)
{
    struct deferred_filter *filter = work->data;
    filter_input_destroy(filter->input);
    buffer_free(&filter->record);
    model_release(filter->model);
    if (filter->done)
        filter->done(filter->context, filter->result, filter->error.text);
    free(filter);
}

struct deferred_filter *deferred_filter_start(const struct pipeline *pipeline, const struct model *model,
                                              const struct delivery *delivery, deferred_filter_callback *done,
                                              void *context)
{
    struct deferred_filter *filter = memory_new(sizeof *filter);
    *filter = (struct deferred_filter){.work.data = filter,
                                       .done = done,
                                       .context = context,
                                       .model = model_retain(model),
                                       .input = filter_input_create()};
    pack_add(&filter->record, delivery);
    pack_read_record(buffer_span(&filter->record), &filter->delivery);
    uv_queue_work(pipeline->loop, &filter->work, evaluate_filters, on_work_done);
    return filter;
}

void deferred_filter_cancel(struct deferred_filter *filter)
{
    if (!filter)
        return;
    filter->done = nullptr;
    filter_input_interrupt(filter->input);
    uv_cancel((uv_req_t *)&filter->work);
}
