#include "common/lib/http/server.h"

#include <limits.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "common/lib/base/memory.h"
#include "common/lib/http/connection.h"
#include "common/lib/http/peer.h"
#include "common/lib/loop/watch.h"

enum {
    CONNECTION_MEMORY = 2 * HTTP_MAX_HEAD, /* libmicrohttpd's buffer for the head and for reading */
    MAX_RUNS_PER_ITERATION = 4,
    DEFAULT_MAX_CONNECTIONS = 1024,
    DEFAULT_REQUEST_TIMEOUT_MS = 30000,
};

struct http_server {
    struct http_connections connections;
    struct MHD_Daemon *daemon;
    struct watch *watch;
    char *host;
    int port;
    void (*drained)(void *context);
};

static bool has_work(struct http_server *server)
{
    MHD_UNSIGNED_LONG_LONG wait_ms;
    return MHD_get_timeout(server->daemon, &wait_ms) == MHD_YES && wait_ms == 0;
}

static void run_daemon(void *context)
{
    struct http_server *server = context;
    struct http_connections *connections = &server->connections;
    int run_count = 0;
    do {
        timer_stop(connections->run_timer);
        MHD_run(server->daemon);
    } while (has_work(server) && ++run_count < MAX_RUNS_PER_ITERATION);
    if (run_count == MAX_RUNS_PER_ITERATION)
        timer_ensure_started(connections->run_timer, 0);
    if (server->drained && connections->request_count == 0) {
        void (*drained)(void *) = server->drained;
        server->drained = nullptr;
        drained(connections->context);
    }
}

static void on_ready(void *context, int)
{
    run_daemon(context);
}

static int listen_at(const struct addrinfo *address)
{
    const int on = 1;
    int descriptor = socket(address->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (descriptor < 0)
        return -1;
    setsockopt(descriptor, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    setsockopt(descriptor, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    if (bind(descriptor, address->ai_addr, address->ai_addrlen) == 0 && listen(descriptor, SOMAXCONN) == 0)
        return descriptor;
    int cause = errno;
    close(descriptor);
    errno = cause;
    return -1;
}

static int open_listener(const struct listener_options *options, struct error *error)
{
    struct addrinfo *addresses, hints = {.ai_flags = AI_PASSIVE | AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
    AUTO_FREE char *port = memory_format("%d", options->port);
    int result = getaddrinfo(options->host, port, &hints, &addresses), descriptor = -1;
    if (result != 0) {
        error_set(error, "cannot listen on %s: %s", options->host, gai_strerror(result));
        return -1;
    }
    /* If a name such as localhost has both address families, use IPv4, which every client can reach. */
    const struct addrinfo *chosen = addresses;
    while (chosen && chosen->ai_family != AF_INET)
        chosen = chosen->ai_next;
    descriptor = listen_at(chosen ? chosen : addresses);
    if (descriptor < 0)
        error_set(error, "cannot listen on %s:%d: %s%s", options->host, options->port, strerror(errno),
                  errno == EADDRINUSE ? "; stop what is listening there, or set another `listen`" : "");
    freeaddrinfo(addresses);
    return descriptor;
}

static bool apply_options(struct http_connections *connections, const struct listener_options *options,
                          struct error *error)
{
    if (!peer_check_ranges(options->trusted_proxies, error))
        return false;
    if (options->tls_cert) {
        struct certificate *certificate =
            certificate_load(options->tls_cert, options->tls_key ? options->tls_key : options->tls_cert, error);
        if (!certificate)
            return false;
        certificate_release(connections->certificate);
        connections->certificate = certificate;
    }
    free(connections->trusted_proxies);
    connections->trusted_proxies = memory_copy_text(options->trusted_proxies);
    connections->max_body = options->max_body;
    connections->max_count = options->max_connections > 0 ? (size_t)options->max_connections : DEFAULT_MAX_CONNECTIONS;
    connections->request_timeout_ms =
        options->request_timeout_ms > 0 ? options->request_timeout_ms : DEFAULT_REQUEST_TIMEOUT_MS;
    return true;
}

static struct MHD_Daemon *start_daemon(struct http_connections *connections, int listener)
{
    struct certificate *certificate = connections->certificate;
    struct MHD_OptionItem tls[4] = {{MHD_OPTION_END, 0, nullptr}};
    if (certificate) {
        tls[0] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_CERT, 0, (void *)buffer_text(&certificate->chain)};
        tls[1] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_MEM_KEY, 0, (void *)buffer_text(&certificate->key)};
        tls[2] = (struct MHD_OptionItem){MHD_OPTION_HTTPS_PRIORITIES, 0, "NORMAL:-VERS-TLS1.0:-VERS-TLS1.1"};
    }
    struct MHD_OptionItem common[] = {
        {MHD_OPTION_LISTEN_SOCKET, listener, nullptr},
        {MHD_OPTION_CONNECTION_LIMIT, INT_MAX, nullptr}, /* http_connection_admit enforces the reloadable limit */
        {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_MEMORY, nullptr},
        {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)http_connection_notify, connections},
        {MHD_OPTION_URI_LOG_CALLBACK, (intptr_t)http_connection_begin_request, connections},
        {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)http_connection_end_request, connections},
        {MHD_OPTION_END, 0, nullptr},
    };
    unsigned flags = MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME | (certificate ? MHD_USE_TLS : 0);
    return MHD_start_daemon(flags, 0, http_connection_admit, connections, http_connection_advance, connections,
                            MHD_OPTION_ARRAY, common, MHD_OPTION_ARRAY, tls, MHD_OPTION_END);
}

struct http_server *http_server_create(uv_loop_t *loop, const struct listener_options *options,
                                       const struct http_server_handlers *handlers, void *context, struct error *error)
{
    struct http_server *server = memory_new(sizeof *server);
    struct http_connections *connections = &server->connections;
    *connections = (struct http_connections){
        .loop = loop, .handlers = *handlers, .context = context, .run_timer = timer_new(loop, run_daemon, server)};
    http_connections_start(connections);
    server->host = memory_copy_text(options->host);
    server->port = options->port;

    int listener = apply_options(connections, options, error) ? open_listener(options, error) : -1;
    if (listener >= 0) {
        server->daemon = start_daemon(connections, listener);
        if (!server->daemon)
            error_set(error, "libmicrohttpd could not start on %s:%d", options->host, options->port);
    }
    if (!server->daemon) {
        http_server_destroy(server);
        return nullptr;
    }
    server->watch =
        watch_create(loop, MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD)->epoll_fd, on_ready, server);
    watch_set_events(server->watch, UV_READABLE);
    return server;
}

bool http_server_update(struct http_server *server, const struct listener_options *options, struct error *error)
{
    if (options->port != server->port || !span_equals(span_of(options->host), span_of(server->host)))
        return error_set(error, "a new address for the listener on %s:%d needs a restart", server->host, server->port);
    if (!options->tls_cert != !server->connections.certificate)
        return error_set(error, "turning TLS on or off on %s:%d needs a restart", server->host, server->port);
    return apply_options(&server->connections, options, error);
}

void http_server_drain(struct http_server *server, void (*drained)(void *context))
{
    int listener = MHD_quiesce_daemon(server->daemon);
    if (listener >= 0)
        close(listener);
    server->connections.is_draining = true;
    server->drained = drained;
    timer_ensure_started(server->connections.run_timer, 0);
}

void http_server_destroy(struct http_server *server)
{
    if (!server)
        return;
    watch_destroy(server->watch);
    http_connections_abandon(&server->connections);
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
    http_connections_stop(&server->connections);
    timer_free(server->connections.run_timer);
    certificate_release(server->connections.certificate);
    free(server->connections.trusted_proxies);
    free(server->host);
    free(server);
}
