#include "webr-dispatch/routing/active_replays.h"

#include "common/core/delivery/queue_role.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

enum { POLL_INTERVAL_MS = 20, REPEAT_INTERVAL_MS = 1000 };

struct active_replay {
    bool is_finished;
    int64_t written_ms; /* steady time of the last RECORD_REPLAYING */
};

struct active_replays {
    struct journal *journal;
    const struct destination_publishers *publishers;
    struct map by_destination;
    struct timer *timer;
};

static void write_replay_state(const struct active_replays *replays, struct span destination, enum replay_state state)
{
    AUTO_FREE char *queue = queue_role_format_queue_name(destination, (struct queue_id){.role = QUEUE_ROLE_REPLAY});
    journal_write(replays->journal, &(struct record){RECORD_REPLAYING, .destination = destination, .status = (int)state,
                                                     .member = span_of(queue)});
    journal_flush(replays->journal);
}

static bool is_replay_confirmed(const struct active_replays *replays, struct span destination)
{
    AUTO_FREE char *publisher_name = queue_role_add_suffix(destination, (struct queue_id){.role = QUEUE_ROLE_REPLAY});
    return destination_publishers_is_idle(replays->publishers, span_of(publisher_name));
}

static void poll_replays(void *context)
{
    struct active_replays *replays = context;
    MAP_FOREACH (struct active_replay, replay, &replays->by_destination) {
        if (replay->is_finished && is_replay_confirmed(replays, MAP_KEY_OF(replay))) {
            write_replay_state(replays, MAP_KEY_OF(replay), REPLAY_ENDED);
            free(map_remove(&replays->by_destination, MAP_KEY_OF(replay)));
        } else if (clock_get_steady_ms() - replay->written_ms >= REPEAT_INTERVAL_MS) {
            write_replay_state(replays, MAP_KEY_OF(replay), REPLAY_CONTINUES);
            replay->written_ms = clock_get_steady_ms();
        }
    }
    if (replays->by_destination.count > 0)
        timer_start(replays->timer, POLL_INTERVAL_MS);
}

struct active_replays *active_replays_create(struct daemon *daemon, const struct destination_publishers *publishers)
{
    struct active_replays *replays = memory_new(sizeof *replays);
    *replays =
        (struct active_replays){daemon->journal, publishers, .timer = timer_new(daemon->loop, poll_replays, replays)};
    return replays;
}

void active_replays_destroy(struct active_replays *replays)
{
    map_free(&replays->by_destination, free);
    timer_free(replays->timer);
    free(replays);
}

void active_replays_add(struct active_replays *replays, struct span destination)
{
    struct active_replay *replay = map_get(&replays->by_destination, destination);
    if (replay && !replay->is_finished)
        return;
    if (!replay)
        map_put(&replays->by_destination, destination, replay = memory_new(sizeof *replay));
    *replay = (struct active_replay){.written_ms = clock_get_steady_ms()};
    write_replay_state(replays, destination, REPLAY_STARTED);
    timer_ensure_started(replays->timer, POLL_INTERVAL_MS);
}

void active_replays_finish(struct active_replays *replays)
{
    MAP_FOREACH (struct active_replay, replay, &replays->by_destination)
        replay->is_finished = true;
    timer_start(replays->timer, 0);
}
