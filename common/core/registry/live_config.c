#include "common/core/registry/live_config.h"

#include "common/core/broker/connect.h"
#include "common/core/registry/registry_sync.h"
#include "common/core/registry/reload.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"

/* How long a current registry may lack a version: a node may lag, or a process be about to restore a lost stream. */
enum { GRACE_MS = 3000 };

/* A pack's registry version that the model has not reached. */
struct missing_version {
    uint64_t version;
    enum { MISSING_NEW, MISSING_CHECKING, MISSING_IGNORED } stage;
};

struct awaited_record {
    uint64_t token;
    void (*read)(void *context, bool was_applied);
    void *context;
    bool is_read, was_applied;
};

struct live_config {
    char *path;
    struct config_file *file;
    struct config_snapshot *snapshot;

    uv_loop_t *loop;
    void (*changed)(void *context);
    void *context;
    struct replica *replica;
    struct error refusal;
    struct registry_sync *sync;
    bool is_stale; /* the snapshot is behind the replica */
    struct timer *rebuild_timer;
    int64_t next_rebuild_ms;
    struct awaited_record awaited;

    struct map missing_versions;
    struct timer *grace_timer;
};

struct live_config *live_config_create(const char *path, struct error *error)
{
    struct live_config *config = memory_new(sizeof *config);
    config->path = memory_copy_text(path);
    config->file = config_file_read(path, error);
    config->snapshot = config->file ? config_snapshot_create(config->file, nullptr, error) : nullptr;
    if (!config->snapshot) {
        live_config_destroy(config);
        return nullptr;
    }
    return config;
}

void live_config_destroy(struct live_config *config)
{
    if (!config)
        return;
    registry_sync_destroy(config->sync);
    replica_destroy(config->replica);
    timer_free(config->rebuild_timer);
    timer_free(config->grace_timer);
    map_free(&config->missing_versions, free);
    config_snapshot_destroy(config->snapshot);
    config_file_destroy(config->file);
    free(config->path);
    free(config);
}

static struct config_snapshot *create_snapshot(const struct live_config *config, const struct config_file *file,
                                               struct error *error)
{
    return config_snapshot_create(file, config->replica ? replica_get_registry(config->replica) : nullptr, error);
}

/* The previous snapshot stays valid during `changed`, so that a program can compare the two models. */
static void replace_snapshot(struct live_config *config, struct config_snapshot *snapshot)
{
    struct config_snapshot *previous = config->snapshot;
    for (size_t i = 0; i < snapshot->count; i++) {
        const char *cause = config_snapshot_get_rejection(snapshot, &snapshot->registrations[i]);
        if (cause && !config_snapshot_get_rejection(previous, &snapshot->registrations[i]))
            log_error("a registration is left out until it is corrected or deleted through the API: %s", cause);
    }
    config->snapshot = snapshot;
    if (config->changed)
        config->changed(config->context);
    config_snapshot_destroy(previous);
}

static void rebuild_snapshot(struct live_config *config)
{
    int64_t start_ms = clock_get_steady_ms();
    struct error error;
    struct config_snapshot *snapshot = create_snapshot(config, config->file, &error);
    config->is_stale = false;
    if (snapshot)
        replace_snapshot(config, snapshot);
    else
        log_error("cannot apply the new registrations, so the previous ones stay: %s", error.text);
    /* A burst of records gets at most half of the event loop's time. */
    int64_t end_ms = clock_get_steady_ms();
    config->next_rebuild_ms = end_ms + (end_ms - start_ms);
}

static void on_rebuild_timer(void *context)
{
    struct live_config *config = context;
    if (config->is_stale)
        rebuild_snapshot(config);
    registry_sync_notify_progress(config->sync);
    struct awaited_record awaited = config->awaited;
    if (awaited.is_read) {
        config->awaited = (struct awaited_record){};
        replica_flush(config->replica);
        awaited.read(awaited.context, awaited.was_applied);
    }
}

static void on_record_read(void *context, uint64_t token, bool was_applied)
{
    struct live_config *config = context;
    struct awaited_record *awaited = &config->awaited;
    if (awaited->read && awaited->token == token && !awaited->is_read) {
        awaited->is_read = true;
        awaited->was_applied = was_applied;
    }
    timer_ensure_started(config->rebuild_timer, config->next_rebuild_ms - clock_get_steady_ms());
}

static void on_registry_changed(void *context)
{
    struct live_config *config = context;
    config->is_stale = true;
}

static void on_verified(void *context, const char *refusal)
{
    struct live_config *config = context;
    if (refusal)
        error_set(&config->refusal, "%s", refusal);
    config->changed(config->context);
}

static struct broker_connection *open_connection(void *context)
{
    struct live_config *config = context;
    return connect_to_broker(config->loop, &config->snapshot->model->brokers[0], "registry");
}

static bool has_offset(void *context, int64_t offset)
{
    struct live_config *config = context;
    return !config->is_stale && replica_has_offset(config->replica, offset);
}

static void on_stalled(void *context)
{
    replica_reopen_if_silent(((struct live_config *)context)->replica);
}

static void on_missing_versions_checked(void *context, bool is_current)
{
    struct live_config *config = context;
    bool is_any_ignored = false;
    MAP_FOREACH (struct missing_version, missing, &config->missing_versions) {
        if (missing->version <= config->snapshot->model->registry_version) {
            free(map_remove(&config->missing_versions, MAP_KEY_OF(missing)));
        } else if (missing->stage == MISSING_CHECKING && is_current) {
            log_warning("events were accepted under version %ju of the registrations, which the broker no longer has; "
                        "going on with version %ju",
                        (uintmax_t)missing->version, (uintmax_t)config->snapshot->model->registry_version);
            missing->stage = MISSING_IGNORED;
            is_any_ignored = true;
        } else if (missing->stage != MISSING_IGNORED) {
            timer_ensure_started(config->grace_timer, GRACE_MS);
        }
    }
    if (is_any_ignored)
        config->changed(config->context);
}

static void on_grace_timeout(void *context)
{
    struct live_config *config = context;
    MAP_FOREACH (struct missing_version, missing, &config->missing_versions)
        if (missing->stage == MISSING_NEW)
            missing->stage = MISSING_CHECKING;
    registry_sync_await(config->sync, on_missing_versions_checked, config);
}

bool live_config_follow(struct live_config *config, uv_loop_t *loop, struct broker_connection *connection,
                        const char *directory, void (*changed)(void *context), void *context, struct error *error)
{
    config->loop = loop;
    config->rebuild_timer = timer_new(loop, on_rebuild_timer, config);
    config->grace_timer = timer_new(loop, on_grace_timeout, config);
    config->sync = registry_sync_create(loop, connection, has_offset, on_stalled, config);
    if (connection) {
        struct replica_options options = {
            loop,           connection,          directory, open_connection,
            on_record_read, on_registry_changed, config,    &config->snapshot->model->brokers[0],
            on_verified};
        config->replica = replica_create(&options, error);
        if (!config->replica)
            return false;
        if (registry_get_version(replica_get_registry(config->replica)) > 0)
            rebuild_snapshot(config);
    }
    config->changed = changed;
    config->context = context;
    return true;
}

struct replica *live_config_get_replica(const struct live_config *config)
{
    return config->replica;
}

const char *live_config_get_refusal(const struct live_config *config)
{
    return config->refusal.text[0] ? config->refusal.text : nullptr;
}

const struct model *live_config_get_model(const struct live_config *config)
{
    return config->snapshot->model;
}

struct span live_config_get_secret(const struct live_config *config)
{
    return config->replica ? registry_get_secret(replica_get_registry(config->replica)) : SPAN_ABSENT;
}

bool live_config_reload(struct live_config *config, struct error *error)
{
    struct config_file *file = config_file_read(config->path, error);
    struct config_snapshot *snapshot = file ? create_snapshot(config, file, error) : nullptr;
    if (!snapshot || !reload_is_possible(config->snapshot->model, snapshot->model, error)) {
        config_snapshot_destroy(snapshot);
        config_file_destroy(file);
        return false;
    }
    config_file_destroy(config->file);
    config->file = file;
    replace_snapshot(config, snapshot);
    return true;
}

bool live_config_has_version(struct live_config *config, uint64_t registry_version)
{
    if (registry_version <= config->snapshot->model->registry_version)
        return true;
    struct missing_version *missing = map_get(&config->missing_versions, MAP_KEY(registry_version));
    if (!missing) {
        missing = memory_new(sizeof *missing);
        missing->version = registry_version;
        map_put(&config->missing_versions, MAP_KEY(registry_version), missing);
        timer_ensure_started(config->grace_timer, GRACE_MS);
    }
    return missing->stage == MISSING_IGNORED;
}

void live_config_await_current(struct live_config *config, void (*done)(void *context, bool is_current), void *context)
{
    registry_sync_await(config->sync, done, context);
}

const struct config_snapshot *live_config_get_snapshot(const struct live_config *config)
{
    return config->snapshot;
}

const struct config_file *live_config_get_file(const struct live_config *config)
{
    return config->file;
}

void live_config_await_record(struct live_config *config, uint64_t token, void (*read)(void *context, bool was_applied),
                              void *context)
{
    config->awaited = (struct awaited_record){.token = token, .read = read, .context = context};
}
