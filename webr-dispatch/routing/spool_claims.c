#include "webr-dispatch/routing/spool_claims.h"

#include "common/lib/amqp/channel.h"
#include "common/lib/base/checksum.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"

/* A message replaces its sender's claims: the sender's id, then each claim's destination, first and last epoch. */
#define EXCHANGE "webr.spools"

enum { UPDATE_DELAY_MS = 20, TICK_MS = 1000, EXPIRY_TICKS = 15 };

struct spool_peer {
    struct map claims; /* by destination */
    int silent_ticks;
};

struct spool_claims {
    const struct spool *spool;
    void (*changed)(void *context);
    void *context;
    uint64_t id;
    struct channel *consumer, *publisher;
    struct timer *update_timer, *tick_timer;
    struct map peers; /* by id; only peers that have claims */
    uint64_t sent_checksum;
};

static void free_peer(void *value)
{
    struct spool_peer *peer = value;
    if (peer)
        map_free(&peer->claims, free);
    free(peer);
}

static void publish_claims(struct spool_claims *claims, bool even_if_unchanged)
{
    AUTO_BUFFER body = {};
    wire_add_number(&body, claims->id);
    struct map_cursor cursor = {};
    for (const char *destination; (destination = spool_get_next_destination(claims->spool, &cursor));) {
        struct spool_usage usage = spool_get_usage(claims->spool, span_of(destination));
        wire_add_bytes(&body, span_of(destination));
        wire_add_number(&body, usage.first.first.epoch);
        wire_add_number(&body, usage.last_epoch);
    }
    uint64_t checksum = checksum_compute(buffer_span(&body));
    struct message message = {.exchange = SPAN(EXCHANGE), .body = buffer_span(&body), .is_transient = true};
    if ((even_if_unchanged || checksum != claims->sent_checksum) &&
        channel_publish(claims->publisher, &message, nullptr, nullptr))
        claims->sent_checksum = checksum;
}

static void republish_claims(struct spool_claims *claims)
{
    if (spool_get_total_usage(claims->spool).pack_count > 0)
        publish_claims(claims, true);
}

static void on_update_timer(void *context)
{
    publish_claims(context, false);
}

/* A peer's claims age only while this dispatcher's consumer channel is ready. */
static void on_tick(void *context)
{
    struct spool_claims *claims = context;
    timer_start(claims->tick_timer, TICK_MS);
    republish_claims(claims);
    size_t peer_count = claims->peers.count;
    struct map_cursor cursor = {};
    for (struct spool_peer *peer; channel_is_ready(claims->consumer) && (peer = map_next(&claims->peers, &cursor));) {
        if (++peer->silent_ticks <= EXPIRY_TICKS)
            continue;
        log_warning("a dispatcher with packs spooled for %zu destinations has been silent for %d s; newer packs no "
                    "longer wait for them, and they arrive out of order when it returns",
                    peer->claims.count, EXPIRY_TICKS);
        free_peer(map_remove(&claims->peers, cursor.key));
    }
    if (claims->peers.count < peer_count)
        claims->changed(claims->context);
}

/* An epoch exists in only one spool, so a peer that claims the same `last_epoch` is an earlier run of the sender. */
static void remove_earlier_runs(struct spool_claims *claims, struct span destination, uint64_t last_epoch)
{
    MAP_FOREACH (const struct spool_peer, peer, &claims->peers) {
        const struct spool_claim *claim = map_get(&peer->claims, destination);
        if (claim && claim->last_epoch == last_epoch)
            free_peer(map_remove(&claims->peers, MAP_KEY_OF(peer)));
    }
}

static void on_message(void *context, const struct message *message)
{
    struct spool_claims *claims = context;
    struct wire_reader reader = {message->body, false};
    uint64_t id = wire_read_number(&reader);
    if (id == claims->id)
        return;
    if (!map_get(&claims->peers, MAP_KEY(id)))
        republish_claims(claims); /* the sender may have just started */
    free_peer(map_remove(&claims->peers, MAP_KEY(id)));
    struct spool_peer *peer = memory_new(sizeof *peer);
    while (reader.rest.size > 0 && !reader.has_failed) {
        struct span destination = wire_read_bytes(&reader);
        struct spool_claim *claim = memory_new(sizeof *claim);
        claim->first_epoch = wire_read_number(&reader);
        claim->last_epoch = wire_read_number(&reader);
        remove_earlier_runs(claims, destination, claim->last_epoch);
        free(map_put(&peer->claims, destination, claim));
    }
    if (peer->claims.count > 0 && !reader.has_failed)
        map_put(&claims->peers, MAP_KEY(id), peer);
    else
        free_peer(peer);
    claims->changed(claims->context);
}

static void on_publisher_prepare(void *, struct channel *channel)
{
    channel_declare_exchange(channel, EXCHANGE, "fanout", nullptr);
}

static void on_consumer_prepare(void *context, struct channel *channel)
{
    on_publisher_prepare(context, channel);
    /* A new queue name each time, because the broker may still have the queue of a lost connection. */
    AUTO_FREE char *name = memory_format(EXCHANGE ".%016jx", (uintmax_t)crypto_get_random_number());
    channel_declare_queue(channel, &(struct queue){.name = name, .kind = QUEUE_EXCLUSIVE});
    channel_bind_queue(channel, name, EXCHANGE, "");
    channel_consume(channel, name, 0);
}

static void on_ready(void *context)
{
    publish_claims(context, true);
}

struct spool_claims *spool_claims_create(struct daemon *daemon, const struct spool *spool,
                                         void (*changed)(void *context), void *context)
{
    static const struct channel_handlers consumer = {
        .prepare = on_consumer_prepare, .ready = on_ready, .message = on_message};
    static const struct channel_handlers publisher = {
        .prepare = on_publisher_prepare, .ready = on_ready, .is_unconfirmed = true};
    struct spool_claims *claims = memory_new(sizeof *claims);
    *claims = (struct spool_claims){.spool = spool,
                                    .changed = changed,
                                    .context = context,
                                    .id = crypto_get_random_number(),
                                    .consumer = channel_create(daemon->reader, &consumer, claims),
                                    .publisher = channel_create(daemon->writer, &publisher, claims),
                                    .update_timer = timer_new(daemon->loop, on_update_timer, claims),
                                    .tick_timer = timer_new(daemon->loop, on_tick, claims)};
    timer_start(claims->tick_timer, TICK_MS);
    return claims;
}

void spool_claims_destroy(struct spool_claims *claims)
{
    if (!claims)
        return;
    publish_claims(claims, false);
    channel_destroy(claims->consumer);
    channel_destroy(claims->publisher);
    timer_free(claims->update_timer);
    timer_free(claims->tick_timer);
    map_free(&claims->peers, free_peer);
    free(claims);
}

void spool_claims_update(struct spool_claims *claims)
{
    timer_ensure_started(claims->update_timer, UPDATE_DELAY_MS);
}

struct spool_claim spool_claims_get(const struct spool_claims *claims, struct span destination)
{
    struct spool_claim merged = {};
    struct map_cursor cursor = {};
    for (const struct spool_peer *peer; claims->peers.count > 0 && (peer = map_next(&claims->peers, &cursor));) {
        const struct spool_claim *claim = map_get(&peer->claims, destination);
        if (claim && (!merged.first_epoch || claim->first_epoch < merged.first_epoch))
            merged.first_epoch = claim->first_epoch;
        if (claim && claim->last_epoch > merged.last_epoch)
            merged.last_epoch = claim->last_epoch;
    }
    return merged;
}
