#include "webr-dispatch/routing/previous_sequence.h"

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"

constexpr int64_t SOURCE_EXPIRY_MS = DAY_MS;

struct source_run {
    uint64_t before_first, last;
    int64_t seen_ms;
    struct map last_routed; /* from route to sequence */
};

static void free_run(void *value)
{
    struct source_run *run = value;
    map_free(&run->last_routed, free);
    free(run);
}

void previous_sequence_free_table(struct previous_sequence_table *table)
{
    map_free(&table->sources, free_run);
}

static void expire_idle_sources(struct previous_sequence_table *table, int64_t now_ms)
{
    MAP_FOREACH (const struct source_run, run, &table->sources)
        if (now_ms - run->seen_ms > SOURCE_EXPIRY_MS)
            free_run(map_remove(&table->sources, MAP_KEY_OF(run)));
}

void previous_sequence_observe_event(struct previous_sequence_table *table, struct event_position position,
                                     int64_t now_ms)
{
    struct source_run *run = map_get(&table->sources, MAP_KEY(position.source));
    if (!run) {
        expire_idle_sources(table, now_ms);
        run = memory_new(sizeof *run);
        map_put(&table->sources, MAP_KEY(position.source), run);
    }
    if (position.sequence != run->last + 1) {
        map_free(&run->last_routed, free);
        run->before_first = position.sequence - (position.sequence > 0);
    }
    run->last = position.sequence;
    run->seen_ms = now_ms;
    table->current_run = run;
}

uint64_t previous_sequence_assign(struct previous_sequence_table *table, struct span route)
{
    struct source_run *run = table->current_run;
    uint64_t *last_routed = map_get(&run->last_routed, route);
    if (!last_routed) {
        last_routed = memory_new(sizeof *last_routed);
        *last_routed = run->before_first;
        map_put(&run->last_routed, route, last_routed);
    }
    uint64_t previous = *last_routed;
    *last_routed = run->last;
    return previous;
}
