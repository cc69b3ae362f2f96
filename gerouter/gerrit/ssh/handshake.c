#include "gerouter/gerrit/ssh/handshake.h"

#include <fcntl.h>
#include <unistd.h>

#include "common/lib/base/crypto.h"
#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "gerouter/gerrit/ssh/failure.h"
#include "gerouter/gerrit/ssh/known_hosts.h"

enum { MAX_FILE_SIZE = 64 << 20 };
enum { USER_FILE, SYSTEM_FILE, FALLBACK_FILE, FILE_COUNT };

struct hosts_file {
    char *path;
    struct buffer text;
};

struct ssh_handshake {
    const struct gerrit *gerrit;
    struct host_address address;
    struct hosts_file files[FILE_COUNT];
};

static bool read_files(struct ssh_handshake *handshake, struct error *error)
{
    for (struct hosts_file *file = handshake->files; file < handshake->files + FILE_COUNT; file++) {
        if (access(file->path, F_OK) != 0)
            continue;
        if (!file_read(file->path, MAX_FILE_SIZE, &file->text, error))
            return error_prefix(error, "make the known hosts readable, or set known_hosts to another file");
        /* A file with NUL bytes would appear to list no host, and any key would be pinned. */
        if (strlen(buffer_text(&file->text)) < file->text.size)
            return error_set(error, "%s holds NUL bytes, as UTF-16 does; save it as UTF-8", file->path);
    }
    return true;
}

static bool has_known_key(const struct ssh_handshake *handshake, const char *algorithm)
{
    struct span type = known_hosts_get_algorithm_key_type(span_of(algorithm));
    for (size_t i = 0; i < FILE_COUNT; i++)
        if (known_hosts_has_type(buffer_span(&handshake->files[i].text), handshake->address, type))
            return true;
    return false;
}

/* A server has several host keys, so request a type that can be verified, and no certificate. Only algorithm names that
 * libssh2 supports are passed: it strips others with an overlapping memcpy. */
static void prefer_known_key_types(const struct ssh_handshake *handshake, LIBSSH2_SESSION *session)
{
    AUTO_BUFFER preferred = {}, others = {};
    const char **algorithms = nullptr;
    int count = libssh2_session_supported_algs(session, LIBSSH2_METHOD_HOSTKEY, &algorithms);
    for (int i = 0; i < count; i++)
        if (!strstr(algorithms[i], "-cert-"))
            buffer_format(has_known_key(handshake, algorithms[i]) ? &preferred : &others, "%s,", algorithms[i]);
    libssh2_free(session, (void *)algorithms);
    buffer_add(&preferred, buffer_span(&others));
    preferred.size--;
    libssh2_session_method_pref(session, LIBSSH2_METHOD_HOSTKEY, buffer_text(&preferred));
}

/* In the format of ssh-keygen -l. */
static void add_fingerprint(struct buffer *out, struct span key)
{
    struct span type = known_hosts_get_key_type(key);
    struct sha256 digest = crypto_sha256(key);
    buffer_format(out, "%.*s SHA256:", SPAN_PRINT(type));
    crypto_add_base64(out, sha256_span(&digest));
    out->size--; /* the padding */
}

static bool append_key(const struct hosts_file *file, struct host_address address, struct span key, struct error *error)
{
    int descriptor = open(file->path, O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
    AUTO_BUFFER line = {};
    if (file->text.size > 0 && !span_ends_with(buffer_span(&file->text), SPAN("\n")))
        buffer_add_byte(&line, '\n');
    known_hosts_add_line(&line, address, key);
    bool is_written =
        (descriptor >= 0 && write(descriptor, line.data, line.size) == (ssize_t)line.size && fsync(descriptor) == 0) ||
        error_set(error, "cannot pin its host key in %s: %m; make that file writable", file->path);
    if (descriptor >= 0)
        close(descriptor);
    return is_written;
}

static bool pin_host_key(const struct ssh_handshake *handshake, struct span key, const char *fingerprint,
                         struct error *error)
{
    const struct hosts_file *file = &handshake->files[USER_FILE];
    if (!append_key(file, handshake->address, key, error)) {
        file = &handshake->files[FALLBACK_FILE];
        if (!append_key(file, handshake->address, key, error))
            return false;
    }
    log_warning("gerrit %s: first connection: pinned its host key %s in %s; any other will be refused",
                handshake->gerrit->name, fingerprint, file->path);
    return true;
}

/* The user's file takes precedence over the system and fallback files, but a revocation in any file applies. */
static struct host_match match_host_key(const struct ssh_handshake *handshake, struct span key, const char **path)
{
    struct host_match best = {};
    for (size_t i = 0; i < FILE_COUNT; i++) {
        struct host_match match =
            known_hosts_match_key(buffer_span(&handshake->files[i].text), handshake->address, key);
        bool is_overridden = i == FALLBACK_FILE && match.status == HOST_KNOWN && best.status == HOST_CHANGED;
        if (match.status > best.status && !is_overridden) {
            best = match;
            *path = handshake->files[i].path;
        }
    }
    return best;
}

static bool check_key(const struct ssh_handshake *handshake, struct span key, struct error *error)
{
    const char *path = "";
    struct host_match match = match_host_key(handshake, key, &path);
    AUTO_BUFFER fingerprint = {}, name = {};
    add_fingerprint(&fingerprint, key);
    known_hosts_add_name(&name, handshake->address);
    bool is_trusted = match.status == HOST_KNOWN;
    if (match.status == HOST_REVOKED)
        error_set(error, "its host key %s is revoked by %s:%zu; have the server's administrator replace that key",
                  buffer_text(&fingerprint), path, match.line);
    else if (match.status == HOST_CHANGED || match.status == HOST_HAS_OTHER_TYPE)
        error_set(error,
                  "its host key has changed: it offers %s, and %s:%zu has %s. Someone may be posing as the server. If "
                  "its administrator confirms the new key, run: ssh-keygen -R '%s' -f '%s'",
                  buffer_text(&fingerprint), path, match.line,
                  match.status == HOST_CHANGED ? "another key" : "a type of key that it does not offer to libssh2",
                  buffer_text(&name), path);
    else if (!is_trusted)
        is_trusted = pin_host_key(handshake, key, buffer_text(&fingerprint), error);
    if (match.status == HOST_HAS_AUTHORITY)
        log_warning("gerrit %s: libssh2 cannot check host certificates, so the authority in %s:%zu was not used",
                    handshake->gerrit->name, path, match.line);
    return is_trusted;
}

static bool perform_handshake(const struct ssh_handshake *handshake, LIBSSH2_SESSION *session, int socket,
                              struct error *error)
{
    prefer_known_key_types(handshake, session);
    if (libssh2_session_handshake(session, socket) != 0)
        return error_set(error, "the SSH handshake with %s:%d failed: %s; check that this is Gerrit's SSH port",
                         handshake->address.host, handshake->address.port, ssh_failure_get_text(session));
    struct span key = {};
    key.data = libssh2_session_hostkey(session, &key.size, nullptr);
    return check_key(handshake, key, error);
}

bool ssh_handshake(LIBSSH2_SESSION *session, int socket, const struct gerrit *gerrit, const char *home,
                   const char *state_directory, struct error *error)
{
    struct ssh_handshake handshake = {.gerrit = gerrit, .address = {gerrit->host, gerrit->port}};
    handshake.files[USER_FILE].path =
        gerrit->known_hosts ? memory_copy_text(gerrit->known_hosts) : memory_format("%s/.ssh/known_hosts", home);
    handshake.files[SYSTEM_FILE].path = memory_copy_text(gerrit->known_hosts ? "" : "/etc/ssh/ssh_known_hosts");
    handshake.files[FALLBACK_FILE].path = memory_format("%s/known_hosts", state_directory);
    bool is_done = read_files(&handshake, error) && perform_handshake(&handshake, session, socket, error);
    for (size_t i = 0; i < FILE_COUNT; i++) {
        free(handshake.files[i].path);
        buffer_free(&handshake.files[i].text);
    }
    return is_done;
}
