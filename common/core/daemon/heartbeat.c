#include "common/core/daemon/heartbeat.h"

#include <sys/utsname.h>
#include <unistd.h>

#include "common/core/config/config_digest.h"
#include "common/lib/base/backoff.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

/* The interval starts short and doubles, so that a dispatcher starting at the same time soon has a current report. */
enum { JOURNAL_STALLED_MS = 1000, DIGEST_SIZE = 6 };

static constexpr struct backoff interval_backoff = {.first_ms = 250, .max_ms = HEARTBEAT_INTERVAL_MS};

struct heartbeat {
    struct heartbeat_options options;
    struct timer *timer;
    struct utsname system;
    int64_t interval_ms, started_ms, reloaded_ms;
    struct buffer reload_error;
    struct buffer config_digest; /* empty while the suite's secret is unknown */
    bool is_stopped;
};

/* Keyed, so that a viewer cannot test guesses of the file's secrets against it. */
static void update_digest(struct heartbeat *heartbeat)
{
    struct span key = live_config_get_secret(heartbeat->options.live_config);
    buffer_clear(&heartbeat->config_digest);
    if (!key.data)
        return;
    AUTO_FREE char *checksum = memory_format(
        "config %jx", (uintmax_t)config_digest_compute(live_config_get_file(heartbeat->options.live_config)));
    struct span message = span_of(checksum);
    struct sha256 digest = crypto_hmac_sha256(key, &message, 1);
    crypto_add_hex(&heartbeat->config_digest, span_head(sha256_span(&digest), DIGEST_SIZE));
}

void heartbeat_encode_report(const struct heartbeat *heartbeat, struct buffer *out)
{
    if (!heartbeat)
        return;
    struct service_report lists = {};
    heartbeat->options.fill_report(heartbeat->options.context, &lists);
    report_encode(out, &(struct daemon_report){.name = span_of(heartbeat->options.name),
                                               .host = span_of(heartbeat->system.nodename),
                                               .directory = span_of(heartbeat->options.directory),
                                               .version = SPAN(WEBR_VERSION),
                                               .pid = (uint64_t)getpid(),
                                               .started_ms = heartbeat->started_ms,
                                               .is_stopped = heartbeat->is_stopped,
                                               .config_digest = buffer_span(&heartbeat->config_digest),
                                               .reloaded_ms = heartbeat->reloaded_ms,
                                               .reload_error = buffer_span(&heartbeat->reload_error),
                                               .problems = buffer_span(&lists.problems),
                                               .gerrits = buffer_span(&lists.gerrits)});
    buffer_free(&lists.problems);
    buffer_free(&lists.gerrits);
}

static void write_heartbeat(const struct heartbeat *heartbeat)
{
    AUTO_BUFFER report = {};
    heartbeat_encode_report(heartbeat, &report);
    journal_write(heartbeat->options.journal, &(struct record){RECORD_HEARTBEAT, .detail = buffer_span(&report)});
    journal_flush(heartbeat->options.journal);
}

static void on_timer(void *context)
{
    struct heartbeat *heartbeat = context;
    /* Heartbeats that queued up during an outage would be stale, and would displace outcomes. */
    if (journal_get_wait_ms(heartbeat->options.journal) > JOURNAL_STALLED_MS)
        heartbeat->interval_ms = interval_backoff.first_ms;
    else
        write_heartbeat(heartbeat);
    timer_start(heartbeat->timer, heartbeat->interval_ms);
    heartbeat->interval_ms = backoff_get_next_ms(interval_backoff, heartbeat->interval_ms);
}

struct heartbeat *heartbeat_create(const struct heartbeat_options *options)
{
    struct heartbeat *heartbeat = memory_new(sizeof *heartbeat);
    *heartbeat = (struct heartbeat){*options, timer_new(options->loop, on_timer, heartbeat),
                                    .interval_ms = interval_backoff.first_ms, .started_ms = clock_get_wall_ms()};
    uname(&heartbeat->system);
    return heartbeat;
}

void heartbeat_destroy(struct heartbeat *heartbeat)
{
    if (!heartbeat)
        return;
    timer_free(heartbeat->timer);
    buffer_free(&heartbeat->reload_error);
    buffer_free(&heartbeat->config_digest);
    free(heartbeat);
}

void heartbeat_schedule(struct heartbeat *heartbeat)
{
    if (heartbeat && !heartbeat->is_stopped)
        timer_start(heartbeat->timer, 0);
}

void heartbeat_update_config(struct heartbeat *heartbeat)
{
    if (!heartbeat)
        return;
    AUTO_BUFFER previous = heartbeat->config_digest;
    heartbeat->config_digest = (struct buffer){};
    update_digest(heartbeat);
    if (!span_equals(buffer_span(&previous), buffer_span(&heartbeat->config_digest)))
        heartbeat_schedule(heartbeat);
}

void heartbeat_begin_reload(struct heartbeat *heartbeat)
{
    if (!heartbeat)
        return;
    heartbeat->reloaded_ms = clock_get_wall_ms();
    buffer_clear(&heartbeat->reload_error);
    heartbeat_schedule(heartbeat);
}

void heartbeat_fail_reload(struct heartbeat *heartbeat, const char *cause)
{
    if (!heartbeat || heartbeat->reload_error.size > 0)
        return;
    heartbeat_begin_reload(heartbeat);
    buffer_add_text(&heartbeat->reload_error, cause);
}

void heartbeat_finish(struct heartbeat *heartbeat)
{
    if (!heartbeat)
        return;
    heartbeat->is_stopped = true;
    timer_stop(heartbeat->timer);
    write_heartbeat(heartbeat);
}
