/* handshake.h: starts an SSH session and verifies the server's host key. Blocking. An unknown host's key is pinned in
 * the known_hosts file or, if that is not writable, in `state_directory`. */
#pragma once

#include <libssh2.h>

#include "common/core/config/brokers.h"
#include "common/lib/base/error.h"

/* `home` is the user's home directory. */
[[nodiscard]] bool ssh_handshake(LIBSSH2_SESSION *session, int socket, const struct gerrit *gerrit, const char *home,
                                 const char *state_directory, struct error *error);
