/* session.h: runs one SSH connection to a Gerrit: handshake, login, `gerrit version`, and then `gerrit stream-events`
 * until it ends. Blocking, so it runs on its own thread. */
#pragma once

#include <stdatomic.h>

#include "common/core/config/brokers.h"
#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"

struct ssh_session {
    const struct gerrit *gerrit;
    const char *directory; /* the daemon's state directory */
    int socket;            /* connected to the Gerrit */
    int output;            /* gets one newline once the stream is open, and then the stream's bytes */
    atomic_bool should_stop;
    atomic_bool is_logging_in;

    struct buffer version;         /* empty if unknown; final once that first newline is written */
    _Atomic int64_t last_alive_ms; /* when the server was last known to be alive */
    struct error close_reason;
};

/* To stop early, set `should_stop` and shut down the socket for reading. Received data still goes to `output`. */
void ssh_session_run(struct ssh_session *session);
