#include "common/lib/http/sockets.h"

#include <sys/stat.h>
#include <unistd.h>

#include "common/lib/base/map.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"
#include "common/lib/loop/watch.h"

enum { DISCARD_SIZE = 16 << 10 };

struct sockets {
    uv_loop_t *loop;
    CURLM *multi;
    struct map by_descriptor;
    void (*ready)(void *context, int descriptor, int flags);
    void *context;
};

struct watched_socket {
    struct sockets *owner;
    int descriptor;
    struct watch *watch;         /* NULL until libcurl first waits on the descriptor */
    struct connector *connector; /* of the transfer that opened it, while that runs; NULL for the resolver's sockets */
    struct timer *connect_timer;
    ino_t inode;
    bool is_established;
    bool is_in_use;
};

/* The server has closed an idle connection or sent unsolicited data, such as a 408 or a TLS close_notify. libcurl
 * treats a socket with unread bytes as live, so discard them and leave only end-of-file. */
static void shut_down_idle_socket(struct watched_socket *watched)
{
    char discarded[DISCARD_SIZE];
    if (recv(watched->descriptor, discarded, 1, MSG_DONTWAIT | MSG_PEEK) < 0 && errno == EAGAIN)
        return;
    shutdown(watched->descriptor, SHUT_RDWR);
    while (recv(watched->descriptor, discarded, sizeof discarded, MSG_DONTWAIT) > 0)
        continue;
    watch_set_events(watched->watch, 0);
}

static void on_ready(void *context, int events)
{
    struct watched_socket *watched = context;
    int flags = (events & UV_READABLE ? CURL_CSELECT_IN : 0) | (events & UV_WRITABLE ? CURL_CSELECT_OUT : 0);
    if (watched->is_in_use)
        watched->owner->ready(watched->owner->context, watched->descriptor, flags);
    else
        shut_down_idle_socket(watched);
}

static struct watched_socket *add_socket(struct sockets *sockets, int descriptor)
{
    struct watched_socket *watched = memory_new(sizeof *watched);
    *watched = (struct watched_socket){.owner = sockets, .descriptor = descriptor};
    map_put(&sockets->by_descriptor, MAP_KEY(descriptor), watched);
    return watched;
}

static void free_watched(void *value)
{
    struct watched_socket *watched = value;
    if (!watched)
        return;
    watch_destroy(watched->watch);
    timer_free(watched->connect_timer);
    free(watched);
}

/* Returns 0 if `descriptor` is closed. */
static ino_t get_inode(int descriptor)
{
    struct stat status;
    return fstat(descriptor, &status) == 0 ? status.st_ino : 0;
}

static bool has_peer(int descriptor)
{
    struct sockaddr_storage peer;
    return getpeername(descriptor, (struct sockaddr *)&peer, &(socklen_t){sizeof peer}) == 0;
}

/* Aborts a pending connect(). libcurl then reads ECONNRESET and tries the host's next address. */
static void on_connect_timeout(void *context)
{
    struct watched_socket *watched = context;
    if (has_peer(watched->descriptor))
        return;
    const struct sockaddr unspecified = {.sa_family = AF_UNSPEC};
    if (connect(watched->descriptor, &unspecified, sizeof unspecified) == 0)
        watched->connector->has_timed_out = true;
}

static void start_watching(struct watched_socket *watched, int events)
{
    uv_loop_t *loop = watched->owner->loop;
    if (!watched->watch)
        watched->watch = watch_create(loop, watched->descriptor, on_ready, watched);
    if (watched->connector && !watched->connect_timer) {
        watched->connect_timer = timer_new(loop, on_connect_timeout, watched);
        timer_start(watched->connect_timer, watched->connector->address_timeout_ms);
    }
    watched->is_in_use = true;
    watch_set_events(watched->watch, events);
}

/* libcurl before 8.2 closes a socket that never connected without calling on_close, so the descriptor may be closed
 * or reused by now. Once a socket is established, its closing is always reported. */
static bool check_established(struct watched_socket *watched)
{
    if (watched->connector) {
        watched->is_established = get_inode(watched->descriptor) == watched->inode && has_peer(watched->descriptor);
        timer_free(watched->connect_timer);
        watched->connect_timer = nullptr;
        watched->connector = nullptr;
    }
    return watched->is_established;
}

static int on_interest(CURL *easy, curl_socket_t descriptor, int what, void *context, void *)
{
    struct sockets *sockets = context;
    struct watched_socket *watched = map_get(&sockets->by_descriptor, MAP_KEY(descriptor));
    /* The transfer that opened the socket may have ended without ever waiting on it, so its connector may be gone. */
    if (watched && !watched->watch) {
        watched->connector = sockets_get_connector(easy);
        if (get_inode(descriptor) != watched->inode || has_peer(descriptor))
            check_established(watched);
    }
    if (what != CURL_POLL_REMOVE) {
        start_watching(watched ? watched : add_socket(sockets, descriptor),
                       (what & CURL_POLL_IN ? UV_READABLE : 0) | (what & CURL_POLL_OUT ? UV_WRITABLE : 0));
    } else if (watched && watched->watch && check_established(watched)) {
        watched->is_in_use = false;
        watch_set_events(watched->watch, UV_READABLE);
    } else {
        free_watched(map_remove(&sockets->by_descriptor, MAP_KEY(descriptor)));
    }
    return 0;
}

static curl_socket_t on_open(void *context, curlsocktype, struct curl_sockaddr *address)
{
    struct connector *connector = context;
    struct sockets *sockets = connector->sockets;
    int descriptor = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    if (descriptor < 0)
        return CURL_SOCKET_BAD;
    /* If libcurl closed this descriptor unreported, it sees no change of interest and will not call on_interest. */
    struct watched_socket *stale = map_remove(&sockets->by_descriptor, MAP_KEY(descriptor));
    bool inherits_interest = stale && stale->is_in_use;
    free_watched(stale);
    struct watched_socket *watched = add_socket(sockets, descriptor);
    watched->connector = connector;
    watched->inode = get_inode(descriptor);
    if (inherits_interest)
        start_watching(watched, UV_WRITABLE);
    return descriptor;
}

static int on_close(void *context, curl_socket_t descriptor)
{
    struct sockets *sockets = context;
    free_watched(map_remove(&sockets->by_descriptor, MAP_KEY(descriptor)));
    return close(descriptor);
}

struct sockets *sockets_create(uv_loop_t *loop, CURLM *multi, void (*ready)(void *context, int descriptor, int flags),
                               void *context)
{
    struct sockets *sockets = memory_new(sizeof *sockets);
    *sockets = (struct sockets){.loop = loop, .multi = multi, .ready = ready, .context = context};
    curl_multi_setopt(multi, CURLMOPT_SOCKETFUNCTION, on_interest);
    curl_multi_setopt(multi, CURLMOPT_SOCKETDATA, sockets);
    return sockets;
}

void sockets_run_action(struct sockets *sockets, int descriptor, int flags)
{
    bool may_have_failed = flags == (CURL_CSELECT_IN | CURL_CSELECT_OUT);
    const struct watched_socket *watched =
        may_have_failed ? map_get(&sockets->by_descriptor, MAP_KEY(descriptor)) : nullptr;
    CURL *connecting = watched && watched->connector && !has_peer(descriptor) ? watched->connector->easy : nullptr;
    int running_count;
    curl_multi_socket_action(sockets->multi, descriptor, flags, &running_count);
    /* After a failed connect(), libcurl 7.88 selects the next address but sets no timer to try it. Unpausing does. */
    if (connecting && curl_easy_pause(connecting, CURLPAUSE_RECV) == CURLE_OK)
        curl_easy_pause(connecting, CURLPAUSE_CONT);
}

void sockets_destroy(struct sockets *sockets)
{
    map_free(&sockets->by_descriptor, free_watched);
    free(sockets);
}

void sockets_attach_handle(struct sockets *sockets, CURL *easy, struct connector *connector)
{
    connector->sockets = sockets;
    connector->easy = easy;
    curl_easy_setopt(easy, CURLOPT_PRIVATE, connector);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETFUNCTION, on_open);
    curl_easy_setopt(easy, CURLOPT_OPENSOCKETDATA, connector);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETFUNCTION, on_close);
    curl_easy_setopt(easy, CURLOPT_CLOSESOCKETDATA, sockets);
}

struct connector *sockets_get_connector(CURL *easy)
{
    char *connector = nullptr;
    curl_easy_getinfo(easy, CURLINFO_PRIVATE, &connector);
    return (struct connector *)connector;
}
