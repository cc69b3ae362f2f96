#include "gerouter/gerrit/ssh/thread.h"

#include <libssh2.h>
#include <pthread.h>
#include <signal.h>
#include <sys/socket.h>
#include <unistd.h>

#include "common/lib/base/arena.h"
#include "common/lib/base/memory.h"

struct ssh_thread {
    pthread_t id;
    atomic_int reference_count; /* one for the thread and one for its creator */
    struct arena texts;
    struct gerrit gerrit;
    struct ssh_session session;
    int input;
};

static const char *copy_text(struct ssh_thread *thread, const char *text)
{
    return text ? arena_copy(&thread->texts, span_of(text)) : nullptr;
}

static void copy_settings(struct ssh_thread *thread, const struct gerrit *gerrit)
{
    const char **keys = arena_new(&thread->texts, (gerrit->ssh_keys.count + 1) * sizeof *keys);
    for (size_t i = 0; i < gerrit->ssh_keys.count; i++)
        keys[i] = copy_text(thread, gerrit->ssh_keys.items[i]);
    thread->gerrit = (struct gerrit){
        .name = copy_text(thread, gerrit->name),
        .host = copy_text(thread, gerrit->host),
        .user = copy_text(thread, gerrit->user),
        .port = gerrit->port,
        .ssh_keys = {keys, gerrit->ssh_keys.count},
        .passphrase = copy_text(thread, gerrit->passphrase),
        .known_hosts = copy_text(thread, gerrit->known_hosts),
        .receive_timeout_ms = gerrit->receive_timeout_ms,
    };
}

static void free_thread(struct ssh_thread *thread)
{
    close(thread->session.socket);
    close(thread->session.output);
    close(thread->input);
    buffer_free(&thread->session.version);
    arena_free(&thread->texts);
    free(thread);
}

static void release_thread(struct ssh_thread *thread)
{
    if (--thread->reference_count == 0)
        free_thread(thread);
}

static void *run_thread(void *context)
{
    struct ssh_thread *thread = context;
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, nullptr); /* libssh2 treats an interrupted wait as a timeout */
    ssh_session_run(&thread->session);
    shutdown(thread->session.socket, SHUT_RDWR);
    shutdown(thread->session.output, SHUT_WR);
    release_thread(thread);
    return nullptr;
}

struct ssh_thread *ssh_thread_create(const struct gerrit *gerrit, const char *directory, int socket,
                                     struct error *error)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
        error_set(error, "cannot make a socket pair: %m");
        close(socket);
        return nullptr;
    }
    struct ssh_thread *thread = memory_new(sizeof *thread);
    copy_settings(thread, gerrit);
    thread->reference_count = 2;
    thread->input = ends[0];
    thread->session.gerrit = &thread->gerrit;
    thread->session.directory = copy_text(thread, directory);
    thread->session.socket = socket;
    thread->session.output = ends[1];
    libssh2_init(0); /* here, because the first call is not thread-safe */
    int status = pthread_create(&thread->id, nullptr, run_thread, thread);
    if (status == 0)
        return thread;
    error_set(error, "cannot start a thread: %s", strerror(status));
    free_thread(thread);
    return nullptr;
}

void ssh_thread_destroy(struct ssh_thread *thread)
{
    if (!thread)
        return;
    thread->session.should_stop = true;
    shutdown(thread->session.socket, SHUT_RDWR);
    shutdown(thread->input, SHUT_RDWR);
    struct timespec deadline;
    clock_gettime(CLOCK_MONOTONIC, &deadline);
    deadline.tv_sec++;
    if (pthread_clockjoin_np(thread->id, nullptr, CLOCK_MONOTONIC, &deadline) != 0)
        pthread_detach(thread->id);
    release_thread(thread);
}

int ssh_thread_get_descriptor(const struct ssh_thread *thread)
{
    return thread->input;
}

const struct ssh_session *ssh_thread_get_session(const struct ssh_thread *thread)
{
    return &thread->session;
}

void ssh_thread_stop(struct ssh_thread *thread)
{
    thread->session.should_stop = true;
    shutdown(thread->session.socket, SHUT_RD);
}
