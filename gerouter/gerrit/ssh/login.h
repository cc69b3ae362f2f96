/* login.h: authenticates with the configured key files and then ssh-agent's keys; with no configured keys, with
 * ssh-agent's and then the default files in ~/.ssh. Blocking. */
#pragma once

#include <libssh2.h>

#include "common/core/config/brokers.h"
#include "common/lib/base/error.h"

/* On failure, `error` lists the result for each key. */
[[nodiscard]] bool ssh_login(LIBSSH2_SESSION *session, const struct gerrit *gerrit, const char *home,
                             struct error *error);
