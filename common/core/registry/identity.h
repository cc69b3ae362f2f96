/* identity.h: the installation that a daemon's state directory belongs to, and the broker address where that was last
 * verified. The id is derived from the registry's secret, so every registry stream and copy has one. */
#pragma once

#include "common/core/config/brokers.h"
#include "common/lib/base/buffer.h"
#include "common/lib/base/error.h"

enum { INSTALLATION_ID_SIZE = 16 };

struct installation_id {
    char text[INSTALLATION_ID_SIZE + 1]; /* empty if unknown */
};

struct directory_identity {
    struct installation_id id;
    bool is_at_same_address; /* the directory was last used with a node and virtual host of this broker */
};

struct installation_id identity_derive_id(struct span secret);
/* Appends the address of each of the broker's nodes, one per line. */
void identity_add_addresses(struct buffer *out, const struct broker *broker);

/* `secret` is that of the registry copy in `directory`, if any. A directory without an identity takes that of its most
 * recently used sibling, because daemons share files under state_dir. */
struct directory_identity identity_load(const char *directory, struct span secret, struct span addresses);
[[nodiscard]] bool identity_save(const char *directory, struct span secret, struct span addresses, struct error *error);

/* Whether the operator has allowed merging the directory into installation `broker_id`. If not, `error` says how. */
[[nodiscard]] bool identity_check_merge(const char *directory, struct installation_id directory_id,
                                        struct installation_id broker_id, struct error *error);
