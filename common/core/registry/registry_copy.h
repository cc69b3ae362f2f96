/* registry_copy.h: the file `registry` in a daemon's state directory: a snapshot record with a checksum. */
#pragma once

#include "common/core/registry/registry.h"
#include "common/lib/base/error.h"

enum registry_copy_status {
    REGISTRY_COPY_ABSENT,
    REGISTRY_COPY_VALID,
    REGISTRY_COPY_DAMAGED,
    REGISTRY_COPY_UNREADABLE, /* an I/O error, or a later format version */
};

struct registry_copy {
    enum registry_copy_status status;
    struct registry *registry; /* owned by the caller; empty unless the copy is valid */
    uint64_t last_token;       /* of the last record in the copy */
};

/* `error` is set for a damaged or unreadable copy. */
[[nodiscard]] struct registry_copy registry_copy_load(const char *directory, struct error *error);
[[nodiscard]] bool registry_copy_save(const char *directory, const struct registry *registry, uint64_t last_token,
                                      struct error *error);
/* Renames a damaged copy, and describes that in `report`. */
void registry_copy_quarantine(const char *directory, struct error *report);
