#include "gerouter/gerrit/catch_up.h"

#include <inttypes.h>
#include <stdckdint.h>
#include <sys/param.h>

#include "common/lib/base/backoff.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "gerouter/gerrit/events_log_reader.h"

enum { BYTES_PER_STEP = 256 << 10 };

constexpr int64_t PLUGIN_DELAY_MS = 2500; /* the plugin stores a row about 2 s late */
constexpr int64_t HOLD_TIMEOUT_MS = 30 * SECOND_MS;
constexpr int64_t CLOCK_TOLERANCE_S = 2; /* a Date header is rounded, and takes time to arrive */
constexpr int64_t OVERLAP_S = 120;       /* events are not emitted quite in the order of their times */

static const int64_t RECHECK_DELAYS_MS[] = {3 * SECOND_MS, 7 * SECOND_MS, 20 * SECOND_MS, 90 * SECOND_MS};

static constexpr struct backoff retry_backoff = {.first_ms = 500, .max_ms = MINUTE_MS};

struct catch_up {
    struct catch_up_dependencies deps;
    const struct gerrit *gerrit;
    struct http_client *client;
    struct events_log_reader *reader;
    struct timer *pass_timer, *idle_timer, *step_timer;
    bool is_streaming, is_holding;
    int64_t latest_s;        /* time of the last event from the stream or the log */
    int64_t first_opened_ms; /* steady time of the first connection, if this run made it */
    int64_t clock_offset_s;  /* the server's clock minus this machine's, if that was measured */

    struct gap gap; /* gap.cause is NULL if there is no gap */
    uint64_t recovered_count;
    size_t rechecks_left;
    int64_t failing_since_ms, retry_ms;

    /* The pass in progress. */
    bool is_reading, is_outdated, is_idle_check, has_row;
    struct gerrit_event row;
    int64_t reached_s;
};

static bool has_log(const struct catch_up *catch_up)
{
    return catch_up->gerrit->events_log.base.url != nullptr;
}

static void set_holding(struct catch_up *catch_up, bool is_holding)
{
    if (is_holding != catch_up->is_holding)
        event_merger_set_holding(catch_up->deps.merger, is_holding);
    catch_up->is_holding = is_holding;
    if (!is_holding)
        catch_up_resume(catch_up);
}

static int64_t get_pass_start(const struct catch_up *catch_up)
{
    const struct gerrit_position *position = event_merger_get_position(catch_up->deps.merger);
    int64_t from_s = position->resume_s - OVERLAP_S;
    return MAX(from_s, position->first_s);
}

void catch_up_save(struct catch_up *catch_up)
{
    bool is_pass_pending = catch_up->gap.cause || catch_up->rechecks_left > 0 || catch_up->is_reading;
    int64_t now_s = clock_get_wall_ms() / SECOND_MS + catch_up->clock_offset_s;
    if (!is_pass_pending && catch_up->latest_s != 0) /* an event dated in the future must not hide the next gap */
        event_merger_get_position(catch_up->deps.merger)->resume_s = MIN(catch_up->latest_s, now_s);
    int64_t unread_s = catch_up->is_reading ? catch_up->reached_s : get_pass_start(catch_up);
    event_merger_save(catch_up->deps.merger, catch_up->is_holding ? unread_s : INT64_MAX);
}

static void start_pass(struct catch_up *catch_up, bool is_idle_check)
{
    catch_up->is_reading = true;
    catch_up->is_outdated = false;
    catch_up->is_idle_check = is_idle_check;
    catch_up->reached_s = get_pass_start(catch_up);
    events_log_reader_start(catch_up->reader, catch_up->reached_s);
}

static void on_next_pass(void *context)
{
    start_pass(context, false);
}

static void restart_idle_timer(struct catch_up *catch_up)
{
    if (catch_up->is_streaming && has_log(catch_up) && catch_up->gerrit->events_log.check_after_ms > 0)
        timer_start(catch_up->idle_timer, catch_up->gerrit->events_log.check_after_ms);
    else
        timer_stop(catch_up->idle_timer);
}

static void on_idle_timer(void *context)
{
    struct catch_up *catch_up = context;
    restart_idle_timer(catch_up);
    bool is_busy = catch_up->is_reading || catch_up->gap.cause || catch_up_is_failing(catch_up);
    if (is_busy || outbox_is_full(catch_up->deps.outbox))
        return;
    timer_stop(catch_up->pass_timer);
    start_pass(catch_up, true);
}

/* Forwards one event and returns its size, or 0 if no event can be forwarded. */
static size_t forward_next_event(struct catch_up *catch_up)
{
    struct event_merger *merger = catch_up->deps.merger;
    if (!catch_up->has_row)
        catch_up->has_row = events_log_reader_next(catch_up->reader, &catch_up->row);
    int64_t row_s = catch_up->has_row ? catch_up->row.key.created_s : 0;
    size_t released = event_merger_release(merger, catch_up->is_holding ? row_s : INT64_MAX);
    if (released > 0 || !catch_up->has_row)
        return released;
    catch_up->has_row = false;
    catch_up->reached_s = row_s;
    if (event_merger_add_row(merger, &catch_up->row)) {
        catch_up->recovered_count++;
        catch_up->latest_s = MAX(row_s, catch_up->latest_s);
        set_holding(catch_up, true);
    }
    return catch_up->row.text.size;
}

static void on_step_timer(void *context)
{
    struct catch_up *catch_up = context;
    size_t moved = 0;
    for (size_t size = 1; size > 0 && moved < BYTES_PER_STEP && !outbox_is_full(catch_up->deps.outbox);) {
        size = forward_next_event(catch_up);
        moved += size;
    }
    if (moved >= BYTES_PER_STEP)
        catch_up_resume(catch_up);
    catch_up_save(catch_up);
    catch_up->deps.progressed(catch_up->deps.context);
}

static void on_page(void *context)
{
    struct catch_up *catch_up = context;
    event_merger_start_page(catch_up->deps.merger);
    catch_up_resume(catch_up);
}

static void on_overflow(void *context, int64_t second)
{
    struct catch_up *catch_up = context;
    const struct gap gap = {second * SECOND_MS, (second + 1) * SECOND_MS, "that second fills a whole reply"};
    if (catch_up->gap.cause && second >= event_merger_get_position(catch_up->deps.merger)->resume_s)
        gaps_report_open(catch_up->deps.gaps, &gap, "raise the events-log plugin's returnLimit");
}

static void end_failed_pass(struct catch_up *catch_up, const struct events_log_failure *failure)
{
    if (!catch_up_is_failing(catch_up))
        catch_up->failing_since_ms = clock_get_steady_ms();
    catch_up->retry_ms = backoff_get_next_ms(retry_backoff, catch_up->retry_ms);
    log_warning("gerrit %s: cannot read the events-log: %s. Trying again in %.1f s", catch_up->gerrit->name,
                failure->cause.text, (double)catch_up->retry_ms / SECOND_MS);
    timer_start(catch_up->pass_timer, catch_up->retry_ms);
    if (!failure->is_permanent && clock_get_steady_ms() - catch_up->failing_since_ms < HOLD_TIMEOUT_MS)
        return;
    if (catch_up->is_holding && catch_up->gap.cause)
        gaps_report_open(catch_up->deps.gaps, &catch_up->gap,
                         "the events-log cannot be read. Live events go ahead, and the rest follow once it can");
    set_holding(catch_up, false);
}

static void end_successful_pass(struct catch_up *catch_up)
{
    uint64_t recovered_count = catch_up->recovered_count;
    if (catch_up->gap.cause) {
        gaps_report_closed(catch_up->deps.gaps, &catch_up->gap, recovered_count);
        catch_up->rechecks_left = COUNT_OF(RECHECK_DELAYS_MS);
    } else if (recovered_count > 0) {
        log_info("gerrit %s: %" PRIu64 " more events came from the events-log", catch_up->gerrit->name,
                 recovered_count);
    }
    if (!catch_up->gap.cause && !catch_up->is_idle_check && catch_up->rechecks_left > 0)
        catch_up->rechecks_left--;
    if (catch_up->rechecks_left > 0)
        timer_start(catch_up->pass_timer, RECHECK_DELAYS_MS[COUNT_OF(RECHECK_DELAYS_MS) - catch_up->rechecks_left]);
    catch_up->gap = (struct gap){};
    catch_up->recovered_count = 0;
    set_holding(catch_up, false);
    if (catch_up->is_idle_check && recovered_count > 0)
        catch_up->deps.stream_stalled(catch_up->deps.context);
}

static void on_pass_ended(void *context, const struct events_log_failure *failure)
{
    struct catch_up *catch_up = context;
    catch_up->is_reading = false;
    if (failure) {
        end_failed_pass(catch_up, failure);
        return;
    }
    catch_up->retry_ms = 0;
    if (catch_up->is_outdated)
        timer_start(catch_up->pass_timer, PLUGIN_DELAY_MS);
    else
        end_successful_pass(catch_up);
}

/* The initial position came from the local clock. If that leads the server's, catch-up would start after the gap. */
static void on_clock_read(void *context, int64_t server_s)
{
    struct catch_up *catch_up = context;
    struct gerrit_position *position = event_merger_get_position(catch_up->deps.merger);
    int64_t offset_s = server_s - clock_get_wall_ms() / SECOND_MS;
    if (llabs(offset_s) <= CLOCK_TOLERANCE_S)
        return;
    catch_up->clock_offset_s = offset_s;
    int64_t opened_s = server_s - (clock_get_steady_ms() - catch_up->first_opened_ms) / SECOND_MS - 1;
    position->first_s = position->resume_s = position->has_read ? MIN(opened_s, catch_up->latest_s) : opened_s;
    catch_up_save(catch_up);
}

struct catch_up *catch_up_create(const struct catch_up_dependencies *deps, const struct model *model,
                                 const struct gerrit *gerrit)
{
    static const struct events_log_listener listener = {on_page, on_overflow, on_pass_ended, on_clock_read};
    struct catch_up *catch_up = memory_new(sizeof *catch_up);
    *catch_up = (struct catch_up){
        .deps = *deps,
        .gerrit = gerrit,
        .client = http_client_create(deps->loop, &model->settings.proxy),
        .pass_timer = timer_new(deps->loop, on_next_pass, catch_up),
        .idle_timer = timer_new(deps->loop, on_idle_timer, catch_up),
        .step_timer = timer_new(deps->loop, on_step_timer, catch_up),
    };
    catch_up->reader = events_log_reader_create(catch_up->client, &listener, catch_up);
    events_log_reader_set_settings(catch_up->reader, &gerrit->events_log);
    if (event_merger_get_waiting_size(deps->merger) > 0) {
        const struct gap gap = {event_merger_get_position(deps->merger)->last_alive_ms, clock_get_wall_ms(),
                                "gerouter was stopped while catching up"};
        catch_up_add_gap(catch_up, &gap);
        catch_up_resume(catch_up);
    }
    return catch_up;
}

void catch_up_destroy(struct catch_up *catch_up)
{
    if (!catch_up)
        return;
    events_log_reader_destroy(catch_up->reader);
    http_client_destroy(catch_up->client);
    timer_free(catch_up->pass_timer);
    timer_free(catch_up->idle_timer);
    timer_free(catch_up->step_timer);
    free(catch_up);
}

void catch_up_set_gerrit(struct catch_up *catch_up, const struct model *model, const struct gerrit *gerrit)
{
    bool is_same_interval = gerrit->events_log.check_after_ms == catch_up->gerrit->events_log.check_after_ms;
    catch_up->gerrit = gerrit;
    http_client_set_proxy(catch_up->client, &model->settings.proxy);
    if (!is_same_interval || !has_log(catch_up) || !timer_is_running(catch_up->idle_timer))
        restart_idle_timer(catch_up);
    if (has_log(catch_up)) {
        events_log_reader_set_settings(catch_up->reader, &gerrit->events_log);
        if (catch_up_is_failing(catch_up) && !catch_up->is_reading)
            timer_start(catch_up->pass_timer, 0);
        return;
    }
    events_log_reader_cancel(catch_up->reader);
    timer_stop(catch_up->pass_timer);
    if (catch_up->gap.cause && catch_up->is_holding)
        gaps_report_open(catch_up->deps.gaps, &catch_up->gap, "events_log was removed before they were fetched");
    catch_up->is_reading = catch_up->has_row = false;
    catch_up->gap = (struct gap){};
    catch_up->rechecks_left = 0;
    catch_up->retry_ms = 0;
    set_holding(catch_up, false);
}

void catch_up_set_streaming(struct catch_up *catch_up, bool is_streaming)
{
    if (is_streaming && has_log(catch_up) && event_merger_get_position(catch_up->deps.merger)->first_s == 0) {
        catch_up->first_opened_ms = clock_get_steady_ms();
        events_log_reader_read_clock(catch_up->reader);
    }
    catch_up->is_streaming = is_streaming;
    catch_up->is_idle_check = false;
    restart_idle_timer(catch_up);
}

void catch_up_add_gap(struct catch_up *catch_up, const struct gap *gap)
{
    if (!has_log(catch_up)) {
        gaps_report_open(catch_up->deps.gaps, gap,
                         "to have them fetched, install the events-log plugin and set events_log");
        return;
    }
    /* A scheduled pass is not postponed, or frequent gaps would starve it. */
    if (!catch_up->is_reading && !(catch_up->gap.cause && catch_up->is_holding))
        timer_start(catch_up->pass_timer, PLUGIN_DELAY_MS);
    if (!catch_up->gap.cause)
        catch_up->gap = *gap;
    catch_up->gap.end_ms = gap->end_ms;
    catch_up->is_outdated = true;
    set_holding(catch_up, true);
}

void catch_up_record_line(struct catch_up *catch_up, int64_t created_s)
{
    struct gerrit_position *position = event_merger_get_position(catch_up->deps.merger);
    catch_up->is_idle_check = false;
    restart_idle_timer(catch_up);
    if (created_s == 0)
        return;
    catch_up->latest_s = created_s;
    /* Until now the position came from this machine's clock, which may be ahead of the server's. */
    if (!position->has_read && created_s < position->first_s)
        position->first_s = position->resume_s = created_s;
    position->has_read = true;
}

void catch_up_resume(struct catch_up *catch_up)
{
    timer_ensure_started(catch_up->step_timer, 0);
}

bool catch_up_is_failing(const struct catch_up *catch_up)
{
    return catch_up->retry_ms > 0;
}
