/* change_set.h: the registry edits that one API call would make, and its response. No I/O. A change set is built on one
 * config snapshot; once that snapshot is replaced, only the response remains usable. */
#pragma once

#include "common/core/registry/config_snapshot.h"
#include "common/lib/json/dom.h"
#include "webr-dispatch/status/key_usage.h"

struct change_set {
    const struct config_file *file;
    const struct config_snapshot *snapshot;
    int64_t now_ms;
    int64_t last_ids[REGISTRATION_KIND_COUNT];
    struct span registry_secret;
    const struct key_usage *key_usage;
    bool is_viewer; /* the caller may not edit, so items show only the origin of each URL */

    struct registry_edit *edits;
    size_t edit_count;

    int status;               /* initially 200 */
    json_object *reply;       /* owned */
    const char *content_type; /* if set, `reply` is a string that is sent as the raw body */
    const char *version;      /* for the ETag header, or NULL */
    struct error error;       /* set if `status` is 400 or above */

    const struct registration_items *item_cache[REGISTRATION_KIND_COUNT]; /* filled by item_get_all */
    struct arena arena;
    json_object *owned_json;
};

/* `changes` must be zeroed. */
void change_set_init(struct change_set *changes, const struct config_file *file, const struct config_snapshot *snapshot,
                     int64_t now_ms);
/* Leaves `changes` zeroed. */
void change_set_free(struct change_set *changes);

/* The change set owns the results of these two functions. */
json_object *change_set_own(struct change_set *changes, json_object *json);
[[gnu::format(printf, 2, 3)]] const char *change_set_format(struct change_set *changes, const char *format, ...);

/* Sets `status` and `error`, and returns false. */
[[gnu::format(printf, 3, 4)]] bool change_set_fail(struct change_set *changes, int status, const char *format, ...);
/* Copies `json`. An empty `json` deletes the registration. */
void change_set_add_edit(struct change_set *changes, enum registration_kind kind, int64_t id, struct span json);
/* Validates the model that the edits would produce. On failure, sets `status` and `error`. */
bool change_set_validate(struct change_set *changes);
