/* registry.h: The registrations and the suite's secret, computed by applying the registry stream's records in order. No
 * I/O. The same records in the same order give the same state in every process, whatever its configuration file says.
 *
 * Each record has a random token, by which its writer recognizes it, and is one of:
 * - init: proposes a secret; only the first applies.
 * - change: puts and deletes; applies only if the version that it was validated against is still current.
 * - snapshot: a whole state to merge; the later edit of each registration wins, and so does the older secret. */
#pragma once

#include "common/core/config/load.h"
#include "common/lib/base/buffer.h"

struct registry;

struct registry_edit {
    enum registration_kind kind;
    int64_t id;
    struct span json; /* empty to delete the registration */
};

struct registry_change {
    uint64_t token, base_version;
    int64_t at_ms;
    const struct registry_edit *edits;
    size_t count;
};

struct registry *registry_create(void);
/* Accepts NULL. */
void registry_destroy(struct registry *registry);

void registry_encode_init(struct buffer *out, uint64_t token, int64_t at_ms);
/* An init record that does not establish an installation: see replica.h. */
void registry_encode_provisional_init(struct buffer *out, uint64_t token, int64_t at_ms);
/* A change that never applies. When its writer reads it back, the writer has read the whole stream. */
void registry_encode_marker(struct buffer *out, uint64_t token);
void registry_encode_change(struct buffer *out, const struct registry_change *change);
void registry_encode_snapshot(struct buffer *out, uint64_t token, const struct registry *registry);

/* As registry_encode_snapshot, but with the later edits that `stream` has, so that no obsolete secret is published. */
void registry_encode_restoration(struct buffer *out, uint64_t token, const struct registry *registry,
                                 const struct registry *stream);

enum registry_outcome { REGISTRY_CHANGED, REGISTRY_UNCHANGED, REGISTRY_UNREADABLE };

/* `token` receives the record's token, or 0 if the record is unreadable. */
enum registry_outcome registry_apply(struct registry *registry, struct span record, uint64_t *token);

struct registry_provenance {
    struct span secret; /* of an init or snapshot record; borrowed from the record */
    bool establishes_installation, is_snapshot;
};

struct registry_provenance registry_read_provenance(struct span record);

/* Whether merging a snapshot of `other` into `registry` would change nothing. */
bool registry_includes(const struct registry *registry, const struct registry *other);
/* Whether a record that was applied holds a value that may be a secret, and that is no longer in use. */
bool registry_has_obsolete_secrets(const struct registry *registry);

/* The version increases with every change. */
uint64_t registry_get_version(const struct registry *registry);
/* Absent until an init record or a snapshot is applied. */
struct span registry_get_secret(const struct registry *registry);
/* Returns the highest id that `kind` ever had, including deleted registrations; or 0. */
int64_t registry_get_last_id(const struct registry *registry, enum registration_kind kind);
/* Lists registrations, oldest first. The caller frees the array; the JSON is valid until the next record applies. */
struct registration *registry_list(const struct registry *registry, size_t *count);
