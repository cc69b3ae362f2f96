/* failure.h: describes libssh2's last error. */
#pragma once

#include <libssh2.h>

/* Valid until the session's next call. */
const char *ssh_failure_get_text(LIBSSH2_SESSION *session);
/* Whether the connection is gone, as opposed to one request having been refused. */
bool ssh_failure_is_disconnect(LIBSSH2_SESSION *session);
