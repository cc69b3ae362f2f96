/* config_snapshot.h: An immutable model, with its source registrations and the cause of each rejection. No I/O. */
#pragma once

#include "common/core/registry/registry.h"
#include "common/lib/base/arena.h"
#include "common/lib/base/map.h"

struct config_snapshot {
    const struct model *model;
    const struct registration *registrations; /* oldest first */
    size_t count;
    struct map rejections[REGISTRATION_KIND_COUNT];
    struct arena arena;
};

/* `registry` may be NULL. */
[[nodiscard]] struct config_snapshot *config_snapshot_create(const struct config_file *file,
                                                             const struct registry *registry, struct error *error);
/* Accepts NULL. */
void config_snapshot_destroy(struct config_snapshot *snapshot);

/* Returns why `registration` was rejected, or NULL if it is in the model. */
const char *config_snapshot_get_rejection(const struct config_snapshot *snapshot,
                                          const struct registration *registration);

enum edit_check {
    EDIT_CHECK_VALID,
    EDIT_CHECK_INVALID,  /* one of the edits is invalid */
    EDIT_CHECK_CONFLICT, /* the edits would invalidate another registration that is valid now */
};

/* Validates `edits` without applying them. Registrations that are already rejected cause no conflict. */
[[nodiscard]] enum edit_check config_snapshot_check_edits(const struct config_snapshot *snapshot,
                                                          const struct config_file *file,
                                                          const struct registry_edit *edits, size_t count,
                                                          struct error *error);
