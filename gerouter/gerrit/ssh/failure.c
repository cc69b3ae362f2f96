#include "gerouter/gerrit/ssh/failure.h"

const char *ssh_failure_get_text(LIBSSH2_SESSION *session)
{
    char *text;
    int code = libssh2_session_last_error(session, &text, nullptr, 0);
    if (code == LIBSSH2_ERROR_TIMEOUT)
        return "the server did not answer in time";
    return ssh_failure_is_disconnect(session) ? "the connection was closed" : text;
}

bool ssh_failure_is_disconnect(LIBSSH2_SESSION *session)
{
    int code = libssh2_session_last_errno(session);
    return code == LIBSSH2_ERROR_TIMEOUT || code == LIBSSH2_ERROR_SOCKET_DISCONNECT ||
           code == LIBSSH2_ERROR_SOCKET_RECV || code == LIBSSH2_ERROR_SOCKET_SEND;
}
