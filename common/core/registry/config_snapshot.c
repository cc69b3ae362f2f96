#include "common/core/registry/config_snapshot.h"

#include "common/lib/base/memory.h"

static void record_rejection(void *context, const struct registration *registration, const char *cause)
{
    struct config_snapshot *snapshot = context;
    map_put(&snapshot->rejections[registration->kind], MAP_KEY(registration->id),
            arena_copy(&snapshot->arena, span_of(cause)));
}

static struct config_snapshot *load_snapshot(const struct config_file *file, struct registrations registrations,
                                             struct error *error)
{
    struct config_snapshot *snapshot = memory_new(sizeof *snapshot);
    struct registration *items = arena_new(&snapshot->arena, (registrations.count + 1) * sizeof *items);
    for (size_t i = 0; i < registrations.count; i++) {
        items[i] = registrations.items[i];
        items[i].json.data = arena_copy(&snapshot->arena, items[i].json);
    }
    snapshot->registrations = registrations.items = items;
    snapshot->count = registrations.count;
    registrations.on_rejected = record_rejection;
    registrations.context = snapshot;
    snapshot->model = model_load(file, &registrations, error);
    if (!snapshot->model) {
        config_snapshot_destroy(snapshot);
        return nullptr;
    }
    return snapshot;
}

struct config_snapshot *config_snapshot_create(const struct config_file *file, const struct registry *registry,
                                               struct error *error)
{
    size_t count = 0;
    AUTO_FREE struct registration *items = registry ? registry_list(registry, &count) : nullptr;
    uint64_t version = registry ? registry_get_version(registry) : 0;
    return load_snapshot(file, (struct registrations){.items = items, .count = count, .version = version}, error);
}

void config_snapshot_destroy(struct config_snapshot *snapshot)
{
    if (!snapshot)
        return;
    model_release(snapshot->model);
    for (size_t kind = 0; kind < REGISTRATION_KIND_COUNT; kind++)
        map_free(&snapshot->rejections[kind], nullptr);
    arena_free(&snapshot->arena);
    free(snapshot);
}

const char *config_snapshot_get_rejection(const struct config_snapshot *snapshot,
                                          const struct registration *registration)
{
    return map_get(&snapshot->rejections[registration->kind], MAP_KEY(registration->id));
}

static bool is_edited(const struct registration *registration, const struct registry_edit *edits, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (edits[i].kind == registration->kind && edits[i].id == registration->id)
            return true;
    return false;
}

/* The edited registrations come last, so that a conflict is attributed to them. */
static struct config_snapshot *load_edited(const struct config_snapshot *snapshot, const struct config_file *file,
                                           const struct registry_edit *edits, size_t count, struct error *error)
{
    AUTO_FREE struct registration *items = memory_new((snapshot->count + count + 1) * sizeof *items);
    size_t size = 0;
    for (size_t i = 0; i < snapshot->count; i++)
        if (!is_edited(&snapshot->registrations[i], edits, count))
            items[size++] = snapshot->registrations[i];
    for (size_t i = 0; i < count; i++)
        if (edits[i].json.size > 0)
            items[size++] = (struct registration){.kind = edits[i].kind, .id = edits[i].id, .json = edits[i].json};
    return load_snapshot(file, (struct registrations){.items = items, .count = size}, error);
}

enum edit_check config_snapshot_check_edits(const struct config_snapshot *snapshot, const struct config_file *file,
                                            const struct registry_edit *edits, size_t count, struct error *error)
{
    struct config_snapshot *edited = load_edited(snapshot, file, edits, count, error);
    if (!edited)
        return EDIT_CHECK_INVALID;
    enum edit_check result = EDIT_CHECK_VALID;
    for (size_t i = 0; i < edited->count && result != EDIT_CHECK_INVALID; i++) {
        const struct registration *registration = &edited->registrations[i];
        const char *cause = config_snapshot_get_rejection(edited, registration);
        if (cause && is_edited(registration, edits, count)) {
            result = EDIT_CHECK_INVALID;
            error_set(error, "%s", cause);
        } else if (cause && result == EDIT_CHECK_VALID && !config_snapshot_get_rejection(snapshot, registration)) {
            result = EDIT_CHECK_CONFLICT;
            error_set(error, "another registration depends on it; change or delete that first, or else: %s", cause);
        }
    }
    config_snapshot_destroy(edited);
    return result;
}
