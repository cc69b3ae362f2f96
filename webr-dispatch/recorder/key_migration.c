#include "webr-dispatch/recorder/key_migration.h"

#include <sys/param.h>

#include "common/core/config/routing.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"

enum { MAX_ID_COUNT = 1 << 20 };

struct lookup_key {
    char prefix[EVENT_KEY_PREFIX_SIZE], digest[EVENT_DIGEST_SIZE];
};

/* Returns false unless `event` is a publisher's event with an idempotency key. */
static bool make_lookup_key(const struct event *event, struct lookup_key *key)
{
    if (!event->is_keyed || event->position.source == 0 || event->id.size != OCCURRENCE_ID_SIZE ||
        event->digest.size != EVENT_DIGEST_SIZE || event_name_has_gerrit_prefix(event->name))
        return false;
    memcpy(key->prefix, event->id.data, sizeof key->prefix);
    memcpy(key->digest, event->digest.data, sizeof key->digest);
    return true;
}

static void record_id(struct key_migration *migration, const struct event *event)
{
    struct lookup_key key;
    if (migration->ids.count < MAX_ID_COUNT && make_lookup_key(event, &key))
        free(map_put(&migration->ids, MAP_KEY(key), span_copy(event->id)));
}

static bool on_event(void *context, int64_t, struct span item)
{
    struct key_migration *migration = context;
    struct stored_event stored;
    if (chunk_read_event(item, &stored) && stored.event.accepted_ms <= migration->last_ms)
        record_id(migration, &stored.event);
    return true;
}

static bool read_events(void *context, struct history_db *db, int64_t deadline_ms)
{
    struct key_migration *migration = context;
    migration->scan.deadline_ms = deadline_ms;
    return history_db_scan(db, &migration->scan) || migration->ids.count == MAX_ID_COUNT;
}

/* An unreadable history causes a duplicate at worst, which is better than not routing. */
static void on_events_read(void *context, bool)
{
    struct key_migration *migration = context;
    migration->is_loading = false;
    dispatcher_wake(migration->dispatcher);
}

static bool has_expired(const struct key_migration *migration)
{
    return clock_get_wall_ms() - migration->last_ms > KEY_LIFETIME_MS;
}

void key_migration_load(struct key_migration *migration, struct history *history, struct dispatcher *dispatcher)
{
    if (has_expired(migration) || history_get_disabled_reason(history))
        return;
    struct extent times = {migration->last_ms - KEY_LIFETIME_MS, migration->last_ms};
    *migration = (struct key_migration){
        migration->last_ms, .is_loading = true, .dispatcher = dispatcher,
        .scan = {SERIES_EVENTS, true, INT64_MAX, times, .visit = on_event, .context = migration}};
    history_run_query(history, &(struct history_query){read_events, on_events_read, migration});
}

void key_migration_free(struct key_migration *migration)
{
    map_free(&migration->ids, free);
}

void key_migration_apply(struct key_migration *migration, struct inbound_pack *inbound_pack)
{
    bool is_version_1 = inbound_pack->first.epoch == 0;
    bool is_migrating = migration->last_ms != 0 && !has_expired(migration);
    if (!is_migrating)
        key_migration_free(migration);
    for (size_t i = 0; i < inbound_pack->count && (is_version_1 || is_migrating); i++) {
        const struct event *event = &inbound_pack->deliveries[i].event;
        struct lookup_key key;
        if (!make_lookup_key(event, &key))
            continue;
        const char *id = map_get(&migration->ids, MAP_KEY(key));
        if (id) {
            memcpy(inbound_pack->bytes.data + (event->id.data - inbound_pack->bytes.data), id, OCCURRENCE_ID_SIZE);
        } else if (is_version_1 ||
                   event->accepted_ms <= migration->last_ms) { /* the latter comes from an upgraded outbox */
            record_id(migration, event);
            migration->last_ms = MAX(migration->last_ms, event->accepted_ms);
        }
    }
}
