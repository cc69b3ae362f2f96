#include "common/core/registry/identity.h"

#include <dirent.h>
#include <libgen.h>
#include <limits.h>
#include <sys/stat.h>
#include <unistd.h>

#include "common/core/registry/registry_copy.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/file.h"
#include "common/lib/base/memory.h"

/* The file has the id on its first line, and then the addresses. */
#define IDENTITY_PATH "%s/installation"

enum { MAX_FILE_SIZE = 1 << 20 };

struct installation_id identity_derive_id(struct span secret)
{
    struct installation_id id = {""};
    struct sha256 digest = crypto_sha256_fields((struct span[]){SPAN("installation"), secret}, 2);
    if (secret.size > 0)
        crypto_write_hex(id.text, span_head(sha256_span(&digest), INSTALLATION_ID_SIZE / 2));
    return id;
}

void identity_add_addresses(struct buffer *out, const struct broker *broker)
{
    char hostname[HOST_NAME_MAX + 1] = "";
    gethostname(hostname, sizeof hostname - 1);
    for (size_t i = 0; i < broker->node_count; i++) {
        const struct broker_node *node = &broker->nodes[i];
        /* A loopback address names a different broker on each machine. */
        bool is_loopback = strcmp(node->host, "localhost") == 0 || strcmp(node->host, "::1") == 0 ||
                           span_starts_with(span_of(node->host), SPAN("127."));
        AUTO_FREE char *address =
            memory_format("%s:%d/%s", is_loopback ? hostname : node->host, node->port, node->vhost);
        /* Hashed, because any part of a URI may come from a secret variable. */
        buffer_format(out, "%s\n", identity_derive_id(span_of(address)).text);
    }
}

static struct directory_identity read_identity_file(const char *directory, struct span addresses)
{
    struct directory_identity identity = {};
    AUTO_BUFFER contents = {};
    AUTO_FREE char *path = memory_format(IDENTITY_PATH, directory);
    const char *text = file_read(path, MAX_FILE_SIZE, &contents, nullptr) ? buffer_text(&contents) : "";
    if (strspn(text, "0123456789abcdef") == INSTALLATION_ID_SIZE) {
        memcpy(identity.id.text, text, INSTALLATION_ID_SIZE);
        for (; addresses.size > 0; addresses = span_after(addresses, INSTALLATION_ID_SIZE + 1))
            identity.is_at_same_address |= memmem(text, contents.size, addresses.data, INSTALLATION_ID_SIZE) != nullptr;
    }
    return identity;
}

static struct directory_identity read_identity(const char *directory, struct span secret, struct span addresses)
{
    struct directory_identity identity = read_identity_file(directory, addresses);
    struct installation_id copy_id = identity_derive_id(secret);
    return copy_id.text[0] && strcmp(copy_id.text, identity.id.text) != 0 ? (struct directory_identity){copy_id, false}
                                                                          : identity;
}

static char *get_parent_path(const char *directory)
{
    char *copy = memory_copy_text(directory), *parent = memory_copy_text(dirname(copy));
    free(copy);
    return parent;
}

static struct directory_identity read_sibling_identity(const char *directory, struct span addresses)
{
    struct directory_identity newest = {};
    time_t newest_time = 0;
    AUTO_FREE char *parent = get_parent_path(directory);
    DIR *listing = opendir(parent);
    for (const struct dirent *entry; listing && (entry = readdir(listing));) {
        AUTO_FREE char *sibling = memory_format("%s/%s", parent, entry->d_name);
        struct stat status;
        if (entry->d_name[0] != '.' && stat(sibling, &status) == 0 && status.st_mtime >= newest_time) {
            struct registry_copy copy = registry_copy_load(sibling, nullptr);
            struct directory_identity identity = read_identity(sibling, registry_get_secret(copy.registry), addresses);
            registry_destroy(copy.registry);
            if (identity.id.text[0]) {
                newest = identity;
                newest_time = status.st_mtime;
            }
        }
    }
    if (listing)
        closedir(listing);
    return newest;
}

struct directory_identity identity_load(const char *directory, struct span secret, struct span addresses)
{
    struct directory_identity identity = read_identity(directory, secret, addresses);
    return identity.id.text[0] ? identity : read_sibling_identity(directory, addresses);
}

bool identity_save(const char *directory, struct span secret, struct span addresses, struct error *error)
{
    AUTO_FREE char *path = memory_format(IDENTITY_PATH, directory);
    AUTO_FREE char *contents = memory_format("%s\n%.*s", identity_derive_id(secret).text, SPAN_PRINT(addresses));
    return file_replace(path, span_of(contents), error);
}

bool identity_check_merge(const char *directory, struct installation_id directory_id, struct installation_id broker_id,
                          struct error *error)
{
    AUTO_FREE char *state_dir = get_parent_path(directory),
                   *path = memory_format("%s/merge-into-%s", state_dir, broker_id.text);
    return access(path, F_OK) == 0 ||
           error_set(error,
                     "state_dir %s belongs to installation %s, but the broker belongs to another installation, %s. "
                     "Correct state_dir or the broker's uri, or move the directory away to start with an empty one. "
                     "If this broker replaces the directory's former one, merge the two permanently with: touch %s",
                     state_dir, directory_id.text, broker_id.text, path);
}
