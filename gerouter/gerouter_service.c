#include "gerouter/gerouter_service.h"

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "gerouter/http/ingest_listener.h"
#include "gerouter/outbox/outbox_paths.h"

enum {
    CHECK_INTERVAL_MS = 10,
    SHUTDOWN_SEND_MS = 3000, /* after TERM; a longer backlog stays in the outbox */
    DRAIN_TIMEOUT_MS = 30000 /* for --drain, while the broker accepts nothing */
};

struct gerouter_state {
    struct daemon *daemon;
    struct sources *sources;
    struct ingest_listener *listener;
    struct timer *check_timer; /* runs only while stopping or draining */
    bool is_stopping;
    int64_t deadline_ms;
    uint64_t sent_count;
};

static void finish_service(struct gerouter_state *state, int exit_status)
{
    sources_flush_journal(state->sources);
    if (state->listener)
        ingest_listener_flush_journal(state->listener);
    daemon_finish(state->daemon, exit_status);
}

static void check_stop(struct gerouter_state *state)
{
    if (clock_get_steady_ms() >= state->deadline_ms)
        sources_stop_outbox_reads(state->sources);
    bool is_timed_out = clock_get_steady_ms() >= state->deadline_ms + SHUTDOWN_SEND_MS;
    if ((!state->listener || ingest_listener_is_drained(state->listener)) &&
        (sources_get_status(state->sources).is_idle || is_timed_out))
        finish_service(state, 0);
}

static void check_drain(struct gerouter_state *state)
{
    struct outbox_status status = sources_get_status(state->sources);
    if (status.sent_count > state->sent_count)
        state->deadline_ms = clock_get_steady_ms() + DRAIN_TIMEOUT_MS;
    state->sent_count = status.sent_count;
    if (status.is_empty) {
        log_info("the outboxes are empty; %ju events were sent", (uintmax_t)status.sent_count);
    } else if (clock_get_steady_ms() >= state->deadline_ms) {
        log_error("the broker has taken nothing for %d s; %ju events stay in the outboxes", DRAIN_TIMEOUT_MS / 1000,
                  (uintmax_t)status.stored_count);
    } else {
        return;
    }
    timer_stop(state->check_timer);
    finish_service(state, status.is_empty ? 0 : 1);
}

static void on_check(void *context)
{
    struct gerouter_state *state = context;
    timer_start(state->check_timer, CHECK_INTERVAL_MS);
    (state->is_stopping ? check_stop : check_drain)(state);
}

static void stop_service(void *context)
{
    AUTO_FREE struct gerouter_state *state = context;
    ingest_listener_destroy(state->listener);
    sources_destroy(state->sources);
    timer_free(state->check_timer);
}

static void *start_service(struct daemon *daemon, void *arguments, struct error *error)
{
    const struct gerouter_options *options = arguments;
    const struct model *model = live_config_get_model(daemon->live_config);
    if (options->mode == MODE_HTTP && !model->is_suite) {
        error_set(error, "%s has only brokers and Gerrits; add `ingest` and `publishers` to take events over HTTP",
                  model->path);
        return nullptr;
    }
    struct sources_options source_options = {.has_listener = model->is_suite && !options->gerrit,
                                             .has_gerrits = options->mode != MODE_HTTP,
                                             .gerrit = options->gerrit,
                                             .app_id = options->app_id,
                                             .only_drains = options->mode == MODE_DRAIN};
    struct gerouter_state *state = memory_new(sizeof *state);
    *state = (struct gerouter_state){.daemon = daemon,
                                     .sources = sources_create(daemon, &source_options, error),
                                     .check_timer = timer_new(daemon->loop, on_check, state),
                                     .deadline_ms = clock_get_steady_ms() + DRAIN_TIMEOUT_MS};
    bool listens = source_options.has_listener && !source_options.only_drains;
    if (state->sources && listens)
        state->listener = ingest_listener_create(daemon, state->sources, error);
    if (!state->sources || (listens && !state->listener)) {
        stop_service(state);
        return nullptr;
    }
    if (source_options.only_drains)
        timer_start(state->check_timer, 0);
    return state;
}

static void on_model_changed(void *context)
{
    struct gerouter_state *state = context;
    sources_apply_model(state->sources);
    if (state->listener)
        ingest_listener_apply_model(state->listener);
}

static void drain_service(void *context)
{
    struct gerouter_state *state = context;
    state->is_stopping = true;
    state->deadline_ms = clock_get_steady_ms() + SHUTDOWN_SEND_MS;
    sources_close_streams(state->sources);
    if (state->listener)
        ingest_listener_drain(state->listener);
    timer_start(state->check_timer, 0);
}

static void fill_report(void *context, struct service_report *report)
{
    const struct gerouter_state *state = context;
    sources_fill_report(state->sources, report);
}

/* Processes that may run concurrently have separate directories. The outboxes' locks exclude the other combinations. */
static char *get_directory_name(const struct gerouter_options *options)
{
    if (options->mode == MODE_DRAIN)
        return memory_copy_text("gerouter-drain");
    if (options->mode != MODE_GERRIT)
        return memory_copy_text("gerouter");
    char *gerrit = outbox_paths_escape_name(options->gerrit), *name = memory_format("gerouter@%s", gerrit);
    free(gerrit);
    return name;
}

int gerouter_service_run(const char *config_path, struct gerouter_options *options)
{
    AUTO_FREE char *name = get_directory_name(options);
    struct service service = {.directory_name = name,
                              .start_process = start_service,
                              .model_changed = on_model_changed,
                              .drain = drain_service,
                              .stop_process = stop_service,
                              .fill_report = fill_report,
                              .is_one_shot = options->mode == MODE_DRAIN};
    return daemon_run(&service, config_path, options);
}
