#include "common/core/script/process.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/lib/base/memory.h"
#include "common/lib/loop/watch.h"

enum { READ_SIZE = 64 << 10 };

struct script_process {
    pid_t id; /* 0 once reaped */
    int socket;
    struct watch *watch;
    struct buffer input, output;
    size_t sent;
    bool is_killed;
    const struct process_handlers *handlers;
    void *context;
};

/* Keeps only the sanitizers' variables, so that a test build checks its children too. */
static void filter_environment(char **kept, size_t capacity)
{
    for (char **variable = environ; *variable && capacity > 1; variable++) {
        struct span rest = span_of(*variable);
        if (span_ends_with(span_split(&rest, '='), SPAN("SAN_OPTIONS"))) {
            *kept++ = *variable;
            capacity--;
        }
    }
    *kept = nullptr;
}

/* Returns 0 or an errno. Signals start out blocked, so one sent to the process group cannot kill the child. */
static int spawn_child(pid_t *id, int socket, struct script_limits limits)
{
    posix_spawn_file_actions_t files;
    posix_spawn_file_actions_init(&files);
    posix_spawn_file_actions_adddup2(&files, socket, PROCESS_SOCKET);
    posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDWR, 0);
    posix_spawn_file_actions_adddup2(&files, STDIN_FILENO, STDOUT_FILENO);
    posix_spawn_file_actions_addclosefrom_np(&files, PROCESS_SOCKET + 1);

    static const int daemon_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGUSR2};
    sigset_t blocked;
    sigemptyset(&blocked);
    for (size_t i = 0; i < COUNT_OF(daemon_signals); i++)
        sigaddset(&blocked, daemon_signals[i]);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);

    char *environment[8];
    filter_environment(environment, COUNT_OF(environment));
    AUTO_FREE char *time = memory_format("%" PRId64, limits.time_ms);
    AUTO_FREE char *memory = memory_format("%zu", limits.memory);
    char *arguments[] = {PROCESS_NAME, PROCESS_OPTION, time, memory, nullptr};
    int cause = posix_spawn(id, "/proc/self/exe", &files, &attributes, arguments, environment);
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
    return cause;
}

static int reap_child(struct script_process *process)
{
    int status = 0;
    process_kill(process);
    TEMP_FAILURE_RETRY(waitpid(process->id, &status, 0));
    process->id = 0;
    return status;
}

static void receive_frames(struct script_process *process)
{
    struct buffer *input = &process->input;
    char *free_space = buffer_reserve(input, READ_SIZE);
    ssize_t size = recv(process->socket, free_space, input->capacity - input->size, MSG_DONTWAIT);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return;
    if (size <= 0) {
        /* The socket closes late in process exit, so waitpid barely blocks. */
        watch_set_events(process->watch, 0);
        process->handlers->ended(process->context, reap_child(process));
        return;
    }
    input->size += (size_t)size;
    struct span rest = buffer_span(input);
    for (struct script_frame frame; protocol_read_frame(&rest, &frame);)
        if (!process->is_killed)
            process->handlers->frame(process->context, frame);
    buffer_drop(input, input->size - rest.size);
}

static void on_ready(void *context, int events)
{
    if (events & UV_WRITABLE)
        process_send(context);
    if (events & UV_READABLE)
        receive_frames(context);
}

struct script_process *process_start(uv_loop_t *loop, struct script_limits limits,
                                     const struct process_handlers *handlers, void *context, struct error *error)
{
    int sockets[2];
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, sockets) != 0) {
        error_set(error, "%s", strerror(errno));
        return nullptr;
    }
    pid_t id = 0;
    int cause = spawn_child(&id, sockets[1], limits);
    close(sockets[1]);
    if (cause != 0) {
        close(sockets[0]);
        error_set(error, "%s", strerror(cause));
        return nullptr;
    }
    struct script_process *process = memory_new(sizeof *process);
    *process = (struct script_process){.id = id, .socket = sockets[0], .handlers = handlers, .context = context};
    process->watch = watch_create(loop, process->socket, on_ready, process);
    watch_set_events(process->watch, UV_READABLE);
    return process;
}

void process_destroy(struct script_process *process)
{
    if (process->id)
        reap_child(process);
    watch_destroy(process->watch);
    close(process->socket);
    buffer_free(&process->input);
    buffer_free(&process->output);
    free(process);
}

struct buffer *process_get_output(struct script_process *process)
{
    return &process->output;
}

void process_send(struct script_process *process)
{
    struct span unsent = span_after(buffer_span(&process->output), process->sent);
    ssize_t size = send(process->socket, unsent.data, unsent.size, MSG_DONTWAIT | MSG_NOSIGNAL);
    if (size >= 0)
        process->sent += (size_t)size;
    /* After any other error the child has exited, which the next read detects. */
    if (process->sent == process->output.size || (size < 0 && errno != EAGAIN && errno != EINTR)) {
        buffer_clear(&process->output);
        process->sent = 0;
    }
    watch_set_events(process->watch, process->output.size > 0 ? UV_READABLE | UV_WRITABLE : UV_READABLE);
}

void process_kill(struct script_process *process)
{
    if (process->id)
        kill(process->id, SIGKILL);
    process->is_killed = true;
}
