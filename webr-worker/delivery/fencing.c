#include "webr-worker/delivery/fencing.h"

#include "common/core/broker/topology.h"
#include "common/core/event/pack.h"
#include "common/lib/amqp/channel.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/loop/timer.h"

enum { PROBE_AFTER_MS = 300, MAX_SILENCE_MS = 1000, CONFIRM_TIMEOUT_MS = 5000 };
enum {
    IDLE_INTERVAL_MS = 1000,
    STALLED_INTERVAL_MS = 250,
    /* Checks are counted, not timed, so that a suspended process does not count as isolated. */
    FAILED_CHECK_LIMIT = 8,
    /* Each check publishes a probe, so a journal that stays stalled on a healthy cluster is not checked forever. */
    MAX_STALL_MS = 30000,
};

struct fencing {
    const struct daemon *daemon;
    struct channel *channel;
    bool is_probing, awaits_confirm;
    struct channel *quorum_channel; /* created on first use */
    int64_t confirmed_ms;           /* steady time */

    void (*isolated)(void *context);
    void *context;
    struct timer *isolation_timer;
    unsigned failed_check_count; /* consecutive */
};

static void end_probe(void *context)
{
    struct fencing *fencing = context;
    fencing->is_probing = false;
}

struct fencing *fencing_create(const struct daemon *daemon)
{
    static const struct channel_handlers handlers = {.ready = end_probe, .is_unconfirmed = true};
    struct fencing *fencing = memory_new(sizeof *fencing);
    *fencing = (struct fencing){.daemon = daemon, .channel = channel_create(daemon->reader, &handlers, fencing)};
    return fencing;
}

void fencing_destroy(struct fencing *fencing)
{
    channel_destroy(fencing->channel);
    channel_destroy(fencing->quorum_channel);
    timer_free(fencing->isolation_timer);
    free(fencing);
}

static bool is_node_responsive(struct fencing *fencing)
{
    int64_t silence_ms = broker_connection_get_idle_ms(fencing->daemon->reader);
    if (silence_ms >= PROBE_AFTER_MS && !fencing->is_probing) {
        fencing->is_probing = true;
        channel_await_replies(fencing->channel, end_probe, fencing);
    }
    return silence_ms < MAX_SILENCE_MS;
}

static void on_outcome(void *context, enum publish_outcome outcome)
{
    struct fencing *fencing = context;
    if (outcome == PUBLISH_CONFIRMED)
        fencing->confirmed_ms = clock_get_steady_ms();
    fencing->awaits_confirm = false;
}

static void on_confirm_timeout(void *context)
{
    on_outcome(context, PUBLISH_LOST);
}

/* A quorum queue's confirm needs a node in the cluster's majority. Dispatchers ignore the probe, an empty pack. */
static bool has_quorum(struct fencing *fencing)
{
    static const struct channel_handlers handlers = {.confirm_timeout_ms = CONFIRM_TIMEOUT_MS,
                                                     .timed_out = on_confirm_timeout};
    int64_t now_ms = clock_get_steady_ms();
    if (!fencing->quorum_channel)
        fencing->quorum_channel = channel_create(fencing->daemon->writer, &handlers, fencing);
    if (!fencing->awaits_confirm && now_ms - fencing->confirmed_ms >= PROBE_AFTER_MS) {
        AUTO_BUFFER pack = {};
        pack_start(&pack, 0);
        struct message message = {.routing_key = SPAN(TOPOLOGY_DISPATCH),
                                  .content_type = SPAN(PACK_CONTENT_TYPE),
                                  .body = buffer_span(&pack)};
        fencing->awaits_confirm = channel_publish(fencing->quorum_channel, &message, on_outcome, fencing);
    }
    return now_ms - fencing->confirmed_ms < MAX_SILENCE_MS;
}

bool fencing_may_send(struct fencing *fencing)
{
    int64_t waited_ms = journal_get_wait_ms(fencing->daemon->journal);
    if (waited_ms < PROBE_AFTER_MS)
        return true;
    /* The journal also stalls in its leader election, and in a resource alarm, which may last until backlogs drain. */
    bool is_connected =
        broker_connection_is_blocked(fencing->daemon->writer) ? is_node_responsive(fencing) : has_quorum(fencing);
    return waited_ms < MAX_SILENCE_MS || is_connected;
}

static void check_isolation(void *context)
{
    struct fencing *fencing = context;
    int64_t waited_ms = journal_get_wait_ms(fencing->daemon->journal);
    bool is_stalled = waited_ms > STALLED_INTERVAL_MS && waited_ms < MAX_STALL_MS;
    timer_start(fencing->isolation_timer, is_stalled ? STALLED_INTERVAL_MS : IDLE_INTERVAL_MS);
    if (!is_stalled || fencing_may_send(fencing))
        fencing->failed_check_count = 0;
    else if (++fencing->failed_check_count == FAILED_CHECK_LIMIT)
        fencing->isolated(fencing->context);
}

void fencing_watch_isolation(struct fencing *fencing, void (*isolated)(void *context), void *context)
{
    fencing->isolated = isolated;
    fencing->context = context;
    fencing->isolation_timer = timer_new(fencing->daemon->loop, check_isolation, fencing);
    timer_start(fencing->isolation_timer, IDLE_INTERVAL_MS);
}
