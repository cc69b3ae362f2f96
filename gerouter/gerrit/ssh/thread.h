/* thread.h: runs an SSH session on a thread, and exposes its output to the event loop as a descriptor. A thread is
 * needed because ssh-agent and key decryption block even in libssh2's non-blocking mode. */
#pragma once

#include "gerouter/gerrit/ssh/session.h"

struct ssh_thread;

/* Takes ownership of `socket`, also on failure. Copies the other arguments. */
[[nodiscard]] struct ssh_thread *ssh_thread_create(const struct gerrit *gerrit, const char *directory, int socket,
                                                   struct error *error);
/* Accepts NULL. Closes the connection immediately. A thread that is blocked in ssh-agent is detached. */
void ssh_thread_destroy(struct ssh_thread *thread);

/* The descriptor from which to read the session's output. At EOF, the session's `close_reason` is set. */
int ssh_thread_get_descriptor(const struct ssh_thread *thread);
const struct ssh_session *ssh_thread_get_session(const struct ssh_thread *thread);
/* Requests EOF on the output, after the data already received. */
void ssh_thread_stop(struct ssh_thread *thread);
