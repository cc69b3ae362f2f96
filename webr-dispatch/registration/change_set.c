#include "webr-dispatch/registration/change_set.h"

#include "common/lib/base/memory.h"

/* A snapshot of all registrations must fit in one broker message. */
enum { MAX_REGISTRY_SIZE = 8 << 20 };

void change_set_init(struct change_set *changes, const struct config_file *file, const struct config_snapshot *snapshot,
                     int64_t now_ms)
{
    *changes = (struct change_set){
        .file = file, .snapshot = snapshot, .now_ms = now_ms, .status = 200, .owned_json = json_object_new_array()};
}

void change_set_free(struct change_set *changes)
{
    free(changes->edits);
    json_object_put(changes->reply);
    json_object_put(changes->owned_json);
    arena_free(&changes->arena);
    *changes = (struct change_set){};
}

json_object *change_set_own(struct change_set *changes, json_object *json)
{
    json_object_array_add(changes->owned_json, json);
    return json;
}

const char *change_set_format(struct change_set *changes, const char *format, ...)
{
    AUTO_BUFFER text = {};
    BUFFER_FORMAT_VARARGS(&text, format);
    return arena_copy(&changes->arena, buffer_span(&text));
}

bool change_set_fail(struct change_set *changes, int status, const char *format, ...)
{
    AUTO_BUFFER text = {};
    BUFFER_FORMAT_VARARGS(&text, format);
    error_set(&changes->error, "%s", buffer_text(&text));
    changes->status = status;
    return false;
}

void change_set_add_edit(struct change_set *changes, enum registration_kind kind, int64_t id, struct span json)
{
    changes->edits = memory_resize(changes->edits, (changes->edit_count + 1) * sizeof *changes->edits);
    changes->edits[changes->edit_count++] = (struct registry_edit){kind, id, arena_copy_span(&changes->arena, json)};
}

static bool exceeds_size_limit(const struct change_set *changes)
{
    size_t added_size = 0, current_size = 0;
    for (size_t i = 0; i < changes->edit_count; i++)
        added_size += changes->edits[i].json.size;
    for (size_t i = 0; i < changes->snapshot->count; i++)
        current_size += changes->snapshot->registrations[i].json.size;
    return added_size > 0 && current_size + added_size > MAX_REGISTRY_SIZE;
}

bool change_set_validate(struct change_set *changes)
{
    if (changes->edit_count == 0)
        return true;
    if (exceeds_size_limit(changes))
        return change_set_fail(changes, 413,
                               "the registrations would exceed %d MiB in total; delete some, or move them to the file",
                               MAX_REGISTRY_SIZE >> 20);
    enum edit_check result = config_snapshot_check_edits(changes->snapshot, changes->file, changes->edits,
                                                         changes->edit_count, &changes->error);
    if (result != EDIT_CHECK_VALID)
        changes->status = result == EDIT_CHECK_CONFLICT ? 409 : 400;
    return result == EDIT_CHECK_VALID;
}
