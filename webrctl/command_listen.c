/* command_listen.c: a webhook receiver that prints each request and answers 200. */
#include <stdio.h>

#include "common/core/config/address_types.h"
#include "common/lib/base/clock.h"
#include "common/lib/http/server.h"
#include "webrctl/command.h"
#include "webrctl/printout.h"

enum { MAX_BODY = 32 << 20, MAX_CONNECTIONS = 1000 };

static void print_request(void *context, struct http_request *request)
{
    AUTO_BUFFER now = {};
    clock_format(&now, clock_get_wall_ms());
    printout_line("%s %.*s %.*s%s%.*s", buffer_text(&now), SPAN_PRINT(request->method), SPAN_PRINT(request->path),
                  request->query.data ? "?" : "", SPAN_PRINT(request->query));
    printout_message(2, request->headers, request->body);
    putchar('\n');
    /* A webhook that could not be printed must not count as delivered. */
    bool is_printed = fflush(stdout) == 0;
    http_respond(request, &(struct http_response){.status = is_printed ? 200 : 503});
    if (!is_printed)
        uv_stop(context);
}

static void on_refuse(void *, struct http_request *request, int status, const char *cause)
{
    fprintf(stderr, "Refused a request with %d: %s\n", status, cause);
    http_respond(request, &(struct http_response){status, "text/plain", .body = span_of(cause)});
}

static void on_signal(uv_signal_t *signal, int)
{
    uv_stop(signal->loop);
}

static void serve_until_signal(uv_loop_t *loop, const struct listener_options *options, uv_signal_t signals[2])
{
    for (size_t i = 0; i < 2; i++) {
        uv_signal_init(loop, &signals[i]);
        uv_signal_start(&signals[i], on_signal, i ? SIGINT : SIGTERM);
    }
    AUTO_BUFFER url = {};
    settings_add_listener_url(&url, options);
    fprintf(stderr, "Listening at %s/ until Ctrl-C\n", buffer_text(&url));
    uv_run(loop, UV_RUN_DEFAULT);
    for (size_t i = 0; i < 2; i++)
        uv_close((uv_handle_t *)&signals[i], nullptr);
}

static bool run_listen(const struct invocation *invocation, struct error *error)
{
    static const struct http_server_handlers handlers = {.request = print_request, .refuse = on_refuse};
    struct listener_options options = {
        .max_body = MAX_BODY, .max_connections = MAX_CONNECTIONS, .request_timeout_ms = 30 * SECOND_MS};
    struct arena arena = {};
    uv_loop_t loop;
    uv_signal_t signals[2];
    uv_loop_init(&loop);
    struct http_server *server = nullptr;
    if (address_parse_listener(&options, invocation->words[0], &arena, error))
        server = http_server_create(&loop, &options, &handlers, &loop, error);
    bool has_served = server != nullptr;
    if (has_served)
        serve_until_signal(&loop, &options, signals);
    http_server_destroy(server);
    uv_run(&loop, UV_RUN_DEFAULT);
    uv_loop_close(&loop);
    arena_free(&arena);
    return has_served;
}

const struct command command_listen = {
    "listen",         "[HOST:]PORT",  "print the webhooks that arrive; on loopback by default",
    .min_words = 1,   .max_words = 1, .needs = NEEDS_NOTHING,
    .run = run_listen};
