#include "gerouter/gerrit/ssh/login.h"

#include <unistd.h>

#include "common/lib/base/buffer.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "gerouter/gerrit/ssh/failure.h"

enum { FIRST_WITH_RSA_SHA2 = 0x010b00 };

struct ssh_login {
    LIBSSH2_SESSION *session;
    const struct gerrit *gerrit;
    struct buffer attempts; /* the result for each key, as text */
    bool was_refused;
};

static bool is_finished(const struct ssh_login *login)
{
    return libssh2_userauth_authenticated(login->session) || ssh_failure_is_disconnect(login->session);
}

static void try_file(struct ssh_login *login, const char *path)
{
    const struct gerrit *gerrit = login->gerrit;
    if (is_finished(login))
        return;
    if (access(path, R_OK) != 0) {
        buffer_format(&login->attempts, "%s: %m; ", path);
        return;
    }
    /* With a NULL passphrase OpenSSL would ask at the terminal. */
    int status = libssh2_userauth_publickey_fromfile(login->session, gerrit->user, nullptr, path,
                                                     gerrit->passphrase ? gerrit->passphrase : "");
    if (status == LIBSSH2_ERROR_AUTHENTICATION_FAILED || status == LIBSSH2_ERROR_PUBLICKEY_UNVERIFIED) {
        login->was_refused = true;
        buffer_format(&login->attempts, "%s: refused; ", path);
    } else if (status != 0 && !is_finished(login)) {
        buffer_format(&login->attempts, "%s: not a private key, or %s; ", path,
                      gerrit->passphrase ? "the passphrase is wrong"
                                         : "it has a passphrase (set passphrase, or add the key to ssh-agent)");
    }
}

static void try_default_files(struct ssh_login *login, const char *home)
{
    static const char *const names[] = {"id_ed25519", "id_ecdsa", "id_rsa", "id_dsa"};
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        AUTO_FREE char *path = memory_format("%s/.ssh/%s", home, names[i]);
        if (access(path, F_OK) == 0)
            try_file(login, path);
    }
}

static void try_agent(struct ssh_login *login)
{
    LIBSSH2_AGENT *agent = is_finished(login) ? nullptr : libssh2_agent_init(login->session);
    if (!agent)
        return;
    if (libssh2_agent_connect(agent) == 0 && libssh2_agent_list_identities(agent) == 0) {
        struct libssh2_agent_publickey *key = nullptr;
        while (!is_finished(login) && libssh2_agent_get_identity(agent, &key, key) == 0) {
            if (libssh2_agent_userauth(agent, login->gerrit->user, key) != 0) {
                login->was_refused = true;
                buffer_format(&login->attempts, "ssh-agent's key %s: refused; ", key->comment);
            }
        }
    }
    libssh2_agent_free(agent);
}

static bool set_login_error(struct ssh_login *login, const char *home, struct error *error)
{
    const char *user = login->gerrit->user;
    if (ssh_failure_is_disconnect(login->session))
        return error_set(error, "cannot log in as %s: %s (%sif many keys were tried, name the right one in ssh_keys)",
                         user, ssh_failure_get_text(login->session), buffer_text(&login->attempts));
    if (login->attempts.size == 0)
        return error_set(error, "cannot log in as %s: there is no key in ssh-agent or %s/.ssh; name one in ssh_keys",
                         user, home);
    login->attempts.size -= strlen("; ");
    if (!login->was_refused)
        return error_set(error, "cannot log in as %s: no key is usable; correct ssh_keys (%s)", user,
                         buffer_text(&login->attempts));
    return error_set(error, "cannot log in as %s: add the public key to that account's SSH keys in Gerrit (%s)%s", user,
                     buffer_text(&login->attempts),
                     libssh2_version(FIRST_WITH_RSA_SHA2)
                         ? ""
                         : ". If it is an RSA key, the server may refuse the SHA-1 signatures of libssh2 before 1.11: "
                           "use an ed25519 key");
}

bool ssh_login(LIBSSH2_SESSION *session, const struct gerrit *gerrit, const char *home, struct error *error)
{
    struct ssh_login login = {.session = session, .gerrit = gerrit};
    for (size_t i = 0; i < gerrit->ssh_keys.count; i++)
        try_file(&login, gerrit->ssh_keys.items[i]);
    try_agent(&login);
    if (gerrit->ssh_keys.count == 0)
        try_default_files(&login, home);
    bool is_authenticated = libssh2_userauth_authenticated(session) || set_login_error(&login, home, error);
    if (is_authenticated && login.attempts.size > 0)
        log_debug("gerrit %s: %sa later key was accepted", gerrit->name, buffer_text(&login.attempts));
    buffer_free(&login.attempts);
    return is_authenticated;
}
