/* process.h: The parent's handle on one child process and its socket. The child executes this same program, with an
 * empty environment, no inherited descriptor but standard error, and the daemon's control signals blocked. */
#pragma once

#include "common/core/script/protocol.h"

#define PROCESS_NAME "webr-script"
/* Followed by the time limit and the memory limit. */
#define PROCESS_OPTION "--script-child"
enum { PROCESS_SOCKET = 3 };

struct script_process;

struct process_handlers {
    /* Must not destroy the process. */
    void (*frame)(void *context, struct script_frame frame);
    /* The last callback, with the status from waitpid. It may destroy the process. */
    void (*ended)(void *context, int status);
};

[[nodiscard]] struct script_process *process_start(uv_loop_t *loop, struct script_limits limits,
                                                   const struct process_handlers *handlers, void *context,
                                                   struct error *error);
/* Kills and reaps the child, unless it has ended. */
void process_destroy(struct script_process *process);

/* Append frames to this buffer, then call process_send. */
struct buffer *process_get_output(struct script_process *process);
void process_send(struct script_process *process);
/* No further frame is reported, and `ended` follows. */
void process_kill(struct script_process *process);
