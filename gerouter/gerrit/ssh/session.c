#include "gerouter/gerrit/ssh/session.h"

#include <errno.h>
#include <pwd.h>
#include <sys/param.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "gerouter/gerrit/ssh/failure.h"
#include "gerouter/gerrit/ssh/handshake.h"
#include "gerouter/gerrit/ssh/login.h"

enum { READ_SIZE = 128 << 10, MAX_REPLY_SIZE = 300, PASSWD_ENTRY_SIZE = 16 << 10 };

/* The stream has no greeting. It counts as open once it sends data, or has not been refused for this long. */
constexpr int64_t OPEN_GRACE_MS = 250;
constexpr int64_t MIN_SETUP_MS = 10 * SECOND_MS;
/* libssh2 counts the time that it has waited in whole seconds. */
constexpr int64_t MIN_KEEPALIVE_TIMEOUT_MS = 1500;

struct ssh_relay {
    struct ssh_session *session;
    LIBSSH2_SESSION *ssh;
    LIBSSH2_CHANNEL *channel;
    struct buffer chunk;
    bool is_open;
    bool has_held_back; /* whether the last byte received was withheld from libssh2 */
};

static char *find_home(void)
{
    const char *home = getenv("HOME");
    if (home && *home)
        return memory_copy_text(home);
    struct passwd entry, *found = nullptr;
    AUTO_FREE char *strings = memory_new(PASSWD_ENTRY_SIZE);
    getpwuid_r(getuid(), &entry, strings, PASSWD_ENTRY_SIZE, &found);
    return memory_copy_text(found ? found->pw_dir : "");
}

/* The session frees the channel, unless the caller does. */
static LIBSSH2_CHANNEL *execute_command(LIBSSH2_SESSION *ssh, const char *command)
{
    LIBSSH2_CHANNEL *channel = libssh2_channel_open_session(ssh);
    return channel && libssh2_channel_exec(channel, command) == 0 ? channel : nullptr;
}

static struct span read_reply(LIBSSH2_CHANNEL *channel, int stream, struct buffer *reply)
{
    char *destination = buffer_reserve(reply, MAX_REPLY_SIZE);
    size_t size = 0;
    while (size < MAX_REPLY_SIZE) {
        ssize_t read_size = libssh2_channel_read_ex(channel, stream, destination + size, MAX_REPLY_SIZE - size);
        if (read_size <= 0)
            break;
        size += (size_t)read_size;
    }
    return span_trim((struct span){destination, size});
}

static void query_version(struct ssh_relay *relay)
{
    const struct span prefix = SPAN("gerrit version ");
    LIBSSH2_CHANNEL *channel = execute_command(relay->ssh, "gerrit version");
    if (!channel)
        return;
    struct span reply = read_reply(channel, 0, &relay->chunk);
    struct span line = span_split(&reply, '\n');
    if (span_starts_with(line, prefix))
        buffer_add(&relay->session->version, span_trim(span_after(line, prefix.size)));
    libssh2_channel_free(channel);
}

/* Blocks while the reader is behind, which applies backpressure to the server. */
static void write_output(struct ssh_relay *relay, struct span bytes)
{
    if (!relay->is_open) {
        relay->is_open = true;
        relay->session->last_alive_ms = clock_get_wall_ms();
        send(relay->session->output, "\n", 1, MSG_NOSIGNAL);
    }
    send(relay->session->output, bytes.data, bytes.size, MSG_NOSIGNAL);
}

/* After libssh2 reads the server's disconnect message, it discards the events that preceded it. That message arrives
 * last, so the last available byte is withheld once: libssh2 returns its buffered data, then reads again. */
static LIBSSH2_RECV_FUNC(receive_last_byte_late)
{
    struct ssh_relay *relay = *abstract;
    ssize_t size = recv(socket, buffer, length, flags | MSG_PEEK);
    relay->has_held_back = size == 1 && !relay->has_held_back;
    if (relay->has_held_back)
        return -EAGAIN;
    if (size > 0)
        size = recv(socket, buffer, size > 1 ? (size_t)size - 1 : 1, flags);
    return size < 0 ? -errno : size;
}

static ssize_t relay_chunk(struct ssh_relay *relay)
{
    relay->has_held_back = false;
    char *destination = buffer_reserve(&relay->chunk, READ_SIZE);
    ssize_t size = libssh2_channel_read(relay->channel, destination, READ_SIZE);
    if (size > 0)
        write_output(relay, (struct span){destination, (size_t)size});
    return size;
}

/* Sends a no-op request that every server accepts or denies, and returns whether it was answered. libssh2 neither
 * reports nor frees the replies to its own keepalive. */
static bool send_keepalive(struct ssh_relay *relay, int64_t timeout_ms)
{
    libssh2_session_set_timeout(relay->ssh, MAX(timeout_ms, MIN_KEEPALIVE_TIMEOUT_MS));
    int status = libssh2_channel_setenv(relay->channel, "GEROUTER_KEEPALIVE", "1");
    return status == 0 || status == LIBSSH2_ERROR_CHANNEL_REQUEST_DENIED;
}

/* Returns whether the connection timed out. */
static bool relay_until_end(struct ssh_relay *relay)
{
    int64_t timeout_ms = relay->session->gerrit->receive_timeout_ms, idle_ms = timeout_ms / 3 + 1;
    while (!relay->session->should_stop) {
        libssh2_session_set_timeout(relay->ssh, relay->is_open ? idle_ms : OPEN_GRACE_MS);
        ssize_t size = relay_chunk(relay);
        if (size <= 0 && size != LIBSSH2_ERROR_TIMEOUT)
            break;
        if (!relay->is_open)
            write_output(relay, SPAN(""));
        else if (size < 0 && !send_keepalive(relay, timeout_ms - idle_ms))
            return libssh2_session_last_errno(relay->ssh) == LIBSSH2_ERROR_TIMEOUT;
        relay->session->last_alive_ms = clock_get_wall_ms();
    }
    return false;
}

static LIBSSH2_RECV_FUNC(receive_nothing)
{
    (void)socket, (void)buffer, (void)length, (void)flags, (void)abstract;
    return -EAGAIN;
}

static LIBSSH2_SEND_FUNC(send_ignoring_errors)
{
    (void)abstract;
    send(socket, buffer, length, flags | MSG_DONTWAIT);
    return (ssize_t)length;
}

/* libssh2 reports a socket error before events that it has already decrypted. Masking the error lets them be read. */
static void relay_buffered_data(struct ssh_relay *relay)
{
    libssh2_session_set_blocking(relay->ssh, 0);
    libssh2_session_callback_set(relay->ssh, LIBSSH2_CALLBACK_RECV, (void *)receive_nothing);
    libssh2_session_callback_set(relay->ssh, LIBSSH2_CALLBACK_SEND, (void *)send_ignoring_errors);
    while (relay_chunk(relay) > 0)
        continue;
}

static void set_close_reason(struct ssh_relay *relay, bool is_timed_out)
{
    struct error *close_reason = &relay->session->close_reason;
    const struct gerrit *gerrit = relay->session->gerrit;
    struct span stderr_text = read_reply(relay->channel, SSH_EXTENDED_DATA_STDERR, &relay->chunk);
    bool is_refused = memmem(stderr_text.data, stderr_text.size, "not permitted", strlen("not permitted"));
    if (is_refused)
        error_set(close_reason,
                  "%.*s: in All-Projects, grant the global capability Stream Events to a group that has %s",
                  SPAN_PRINT(stderr_text), gerrit->user);
    else if (is_timed_out)
        error_set(close_reason,
                  "the connection timed out: no answer for %g s; if this recurs, check the network and firewalls",
                  (double)gerrit->receive_timeout_ms / SECOND_MS);
    else if (stderr_text.size > 0)
        error_set(close_reason,
                  "gerrit stream-events ended with: %.*s; check that %s:%d is Gerrit's SSH port, and its log",
                  SPAN_PRINT(stderr_text), gerrit->host, gerrit->port);
    else if (libssh2_channel_eof(relay->channel))
        error_set(close_reason,
                  "the server ended the stream, as it does when it restarts; if this recurs, check its log");
    else
        error_set(close_reason, "the connection was lost; if this recurs, check the network and the server's log");
}

static void stream_events(struct ssh_relay *relay)
{
    *libssh2_session_abstract(relay->ssh) = relay;
    libssh2_session_callback_set(relay->ssh, LIBSSH2_CALLBACK_RECV, (void *)receive_last_byte_late);
    query_version(relay);
    relay->channel = execute_command(relay->ssh, "gerrit stream-events");
    if (!relay->channel) {
        error_set(&relay->session->close_reason,
                  "cannot run gerrit stream-events: %s; check that this is Gerrit's SSH port",
                  ssh_failure_get_text(relay->ssh));
        return;
    }
    bool is_timed_out = relay_until_end(relay);
    relay_buffered_data(relay);
    set_close_reason(relay, is_timed_out);
}

static bool log_in(struct ssh_relay *relay)
{
    struct ssh_session *session = relay->session;
    AUTO_FREE char *home = find_home();
    bool is_ok =
        ssh_handshake(relay->ssh, session->socket, session->gerrit, home, session->directory, &session->close_reason);
    session->is_logging_in = is_ok;
    is_ok = is_ok && ssh_login(relay->ssh, session->gerrit, home, &session->close_reason);
    session->is_logging_in = false;
    return is_ok;
}

static LIBSSH2_RECV_FUNC(receive_end)
{
    (void)socket, (void)buffer, (void)length, (void)flags, (void)abstract;
    return -ECONNRESET;
}

/* libssh2_session_free waits for each channel's close to be acknowledged, unless the connection appears lost. */
static void close_session(LIBSSH2_SESSION *ssh)
{
    libssh2_session_callback_set(ssh, LIBSSH2_CALLBACK_RECV, (void *)receive_end);
    libssh2_session_callback_set(ssh, LIBSSH2_CALLBACK_SEND, (void *)send_ignoring_errors);
    libssh2_session_disconnect(ssh, "gerouter is closing the stream");
    libssh2_session_free(ssh);
}

void ssh_session_run(struct ssh_session *session)
{
    struct ssh_relay relay = {.session = session, .ssh = libssh2_session_init()};
    int64_t timeout_ms = session->gerrit->receive_timeout_ms;
    libssh2_session_set_timeout(relay.ssh, MAX(timeout_ms, MIN_SETUP_MS));
    if (log_in(&relay))
        stream_events(&relay);
    close_session(relay.ssh);
    buffer_free(&relay.chunk);
}
