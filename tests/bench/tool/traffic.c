#include "tests/bench/tool/traffic.h"

#include <stdio.h>
#include <sys/param.h>

#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"
#include "tests/bench/tool/peer.h"
#include "tests/bench/tool/puller.h"

/* Completion is detected one interval late, so that a final duplicate is counted too. */
enum { CHECK_MS = 100 };

struct traffic {
    const struct load_options *options;
    const struct payloads *payloads;
    struct load_stats *stats;
    struct buffer body;
    size_t next_number;
    struct timer *check_timer;
    size_t progress, stalled_ms;
};

struct load_publisher {
    struct traffic *traffic;
    size_t lane;
    size_t first, count; /* the events in flight */
};

static void publish_next(void *context, struct load_peer *peer)
{
    struct load_publisher *publisher = context;
    struct traffic *traffic = publisher->traffic;
    const struct load_options *options = traffic->options;
    publisher->first = traffic->next_number;
    publisher->count = MIN(MAX(options->array, 1), options->events - publisher->first);
    if (!publisher->count)
        return;
    traffic->next_number += publisher->count;

    traffic->body.size = 0;
    if (options->array)
        payloads_add_array(traffic->payloads, &traffic->body, publisher->first, publisher->count, publisher->lane);
    else
        payloads_add_event(traffic->payloads, &traffic->body, publisher->first, publisher->lane);
    for (size_t i = 0; i < publisher->count; i++)
        load_stats_record_sent(traffic->stats, publisher->first + i, publisher->lane);
    peer_post(peer, options, "", buffer_span(&traffic->body));
}

static void on_response(void *context, struct load_peer *peer, const char *head, struct span)
{
    struct load_publisher *publisher = context;
    peer_require_200(head);
    for (size_t i = 0; i < publisher->count; i++)
        load_stats_record_accepted(publisher->traffic->stats, publisher->first + i);
    if (!publisher->traffic->options->copies && load_stats_is_complete(publisher->traffic->stats))
        uv_stop(uv_default_loop());
    peer_resume(peer, publisher->traffic->options->pause_ms);
}

static void on_webhook(void *context, struct load_peer *peer, const char *head, struct span body)
{
    struct traffic *traffic = context;
    load_stats_record_delivered(traffic->stats, body.data, strtoul(strchr(head, '/') + 1, nullptr, 10));
    peer_resume(peer, traffic->options->delay_ms);
}

static void respond_to_webhook(void *, struct load_peer *peer)
{
    peer_send(peer, SPAN("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\n"), SPAN("{}"));
}

static void check_progress(void *context)
{
    struct traffic *traffic = context;
    size_t progress = load_stats_get_progress(traffic->stats);
    traffic->stalled_ms = progress == traffic->progress ? traffic->stalled_ms + CHECK_MS : 0;
    traffic->progress = progress;
    if (traffic->stalled_ms >= (load_stats_is_complete(traffic->stats) ? CHECK_MS : traffic->options->stall_timeout_ms))
        uv_stop(uv_default_loop());
    timer_start(traffic->check_timer, CHECK_MS);
}

/* Runs the loop until the stats are complete or progress has stalled for `stall_timeout_ms`. */
static void run_until_complete(struct traffic *traffic)
{
    traffic->check_timer = timer_new(uv_default_loop(), check_progress, traffic);
    timer_start(traffic->check_timer, CHECK_MS);
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    timer_free(traffic->check_timer);
}

static void mark_all_published(const struct load_options *options, struct load_stats *stats)
{
    for (size_t number = 0; number < options->events; number++) {
        load_stats_record_sent(stats, number, 0);
        load_stats_record_accepted(stats, number);
    }
}

void traffic_run(const struct load_options *options, const struct payloads *payloads, struct load_stats *stats)
{
    uv_loop_t *loop = uv_default_loop();
    struct traffic traffic = {.options = options, .payloads = payloads, .stats = stats};
    SSL_CTX *sink_tls = options->cert ? cipher_context_new(options->cert, options->key) : nullptr;
    SSL_CTX *publishers_tls = options->tls ? cipher_context_new(nullptr, nullptr) : nullptr;
    peer_listen(loop, options->sink_port, sink_tls, (struct peer_handler){on_webhook, respond_to_webhook, &traffic});
    puts("listening");
    fflush(stdout);

    struct load_publisher *publishers = memory_new(options->publishers * sizeof *publishers);
    for (size_t lane = 0; options->port && lane < options->publishers; lane++) {
        publishers[lane] = (struct load_publisher){.traffic = &traffic, .lane = lane};
        struct peer_handler handler = {on_response, publish_next, &publishers[lane]};
        peer_resume(peer_connect(loop, options->port, publishers_tls, handler), 0);
    }
    if (!options->port)
        mark_all_published(options, stats);
    run_until_complete(&traffic);

    free(publishers);
    buffer_free(&traffic.body);
    SSL_CTX_free(sink_tls);
    SSL_CTX_free(publishers_tls);
}

void traffic_pull(const struct load_options *options, const struct payloads *payloads, struct load_stats *stats)
{
    mark_all_published(options, stats);
    struct puller *puller = puller_new(uv_default_loop(), options, stats);
    run_until_complete(&(struct traffic){.options = options, .payloads = payloads, .stats = stats});
    puller_free(puller);
}
