#include "common/core/registry/replica.h"

#include "common/core/broker/topology.h"
#include "common/core/registry/compactor.h"
#include "common/core/registry/identity.h"
#include "common/core/registry/registry_copy.h"
#include "common/lib/amqp/confirmed_publisher.h"
#include "common/lib/amqp/stream.h"
#include "common/lib/base/clock.h"
#include "common/lib/base/crypto.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "common/lib/loop/timer.h"
#include "common/lib/sqlite/database.h"

enum {
    PREFETCH = 512,
    SAVE_DELAY_MS = 200,
    SAVE_RETRY_MS = 10000,
    /* After this idle time the stream counts as fully read. If it is not, the snapshot that follows changes nothing. */
    IDLE_TIMEOUT_MS = 1000,
    /* The idle time before publishing a record that is harmless if it is premature. */
    SHORT_IDLE_TIMEOUT_MS = 30,
};

enum verification { VERIFICATION_PENDING, VERIFICATION_PASSED, VERIFICATION_FAILED };

struct replica {
    struct replica_options options;
    char *path;
    struct registry *registry;
    uint64_t last_token; /* of the last record that `registry` holds */
    struct timer *save_timer;
    struct error damage;

    struct installation_id directory_id;
    struct buffer addresses; /* of the broker */
    enum verification verification;
    bool is_stream_established, establishes_installation;
    bool has_stored_state; /* the files were read at start-up, and the stream has not yet replaced what they held */

    struct broker_connection
        *own_connection; /* set if the directory was unverified at start-up, which suspends other connections */
    struct channel *channel;
    int64_t offset;                /* of the last record read, or -1 */
    struct registry *stream_state; /* built from the stream, until it includes `registry`; then NULL */
    struct timer *idle_timer;
    struct compactor *compactor; /* NULL unless this process compacts */
    bool is_compacting;          /* the stream was deleted, and the copy is not yet published */

    /* Set while this process is publishing an init, marker or snapshot record. */
    struct broker_connection *publish_connection;
    struct confirmed_publisher *publisher;
    uint64_t published_token;
};

static bool load_copy(struct replica *replica, struct error *error)
{
    const char *directory = replica->options.directory;
    struct registry_copy copy = registry_copy_load(directory, error);
    replica->registry = copy.registry;
    replica->last_token = copy.last_token;
    replica->has_stored_state = copy.status == REGISTRY_COPY_VALID;
    if (copy.status == REGISTRY_COPY_DAMAGED)
        registry_copy_quarantine(directory, &replica->damage);
    struct directory_identity identity =
        identity_load(directory, registry_get_secret(copy.registry), buffer_span(&replica->addresses));
    replica->directory_id = identity.id;
    if (!identity.id.text[0] || identity.is_at_same_address)
        replica->verification = VERIFICATION_PASSED;
    return copy.status != REGISTRY_COPY_UNREADABLE;
}

static bool write_copy(struct replica *replica)
{
    timer_stop(replica->save_timer);
    const char *directory = replica->options.directory;
    struct error error;
    /* An unverified directory gets no addresses, so that the next start verifies it. */
    struct span addresses = replica_is_verified(replica) ? buffer_span(&replica->addresses) : SPAN("");
    if (!identity_save(directory, registry_get_secret(replica->registry), addresses, &error) ||
        !registry_copy_save(directory, replica->registry, replica->last_token, &error)) {
        log_error("%s; the broker still has the registrations, and the copy will be tried again", error.text);
        timer_start(replica->save_timer, SAVE_RETRY_MS);
        return false;
    }
    if (registry_has_obsolete_secrets(replica->registry) &&
        !database_delete_quarantined(directory, "registry", 0, &(size_t){}, &error))
        log_error("%s; it may hold obsolete secrets", error.text);
    return true;
}

static void save_copy(void *context)
{
    write_copy(context);
}

static void on_record_published(void *context, bool is_confirmed)
{
    const struct replica *replica = context;
    if (!is_confirmed)
        log_error("the broker does not take the registrations in %s; raise its max_message_size, then restart",
                  replica->path);
}

static void close_publisher(struct replica *replica)
{
    confirmed_publisher_destroy(replica->publisher);
    broker_connection_destroy(replica->publish_connection);
    replica->publisher = nullptr;
    replica->publish_connection = nullptr;
}

static void publish_record(struct replica *replica)
{
    AUTO_BUFFER record = {};
    replica->published_token = crypto_get_random_number();
    if (!replica_is_verified(replica)) {
        registry_encode_marker(&record, replica->published_token);
    } else if (replica->stream_state && replica->last_token) {
        if (!replica->is_compacting)
            log_warning("the stream %s lacks what %s holds; restoring the registrations from that copy",
                        topology_registry.name, replica->path);
        replica->is_compacting = false;
        registry_encode_restoration(&record, replica->published_token, replica->registry, replica->stream_state);
    } else if (replica->establishes_installation) {
        registry_encode_init(&record, replica->published_token, clock_get_wall_ms());
    } else {
        registry_encode_provisional_init(&record, replica->published_token, clock_get_wall_ms());
    }
    if (!replica->publisher) {
        replica->publish_connection = replica->options.open_connection(replica->options.context);
        broker_connection_ignore_suspension(replica->publish_connection);
        replica->publisher =
            confirmed_publisher_create(replica->options.loop, replica->publish_connection, &topology_registry);
    }
    confirmed_publisher_cancel(replica->publisher, replica);
    confirmed_publisher_send(replica->publisher, &(struct message){.body = buffer_span(&record)}, on_record_published,
                             replica);
}

static bool is_incomplete(const struct replica *replica)
{
    return replica->stream_state || !registry_get_secret(replica->registry).data;
}

static bool must_establish(const struct replica *replica)
{
    return replica->establishes_installation && !replica->is_stream_established;
}

static int64_t get_idle_timeout_ms(const struct replica *replica)
{
    return !replica_is_verified(replica) || (!replica->stream_state && must_establish(replica)) ? SHORT_IDLE_TIMEOUT_MS
                                                                                                : IDLE_TIMEOUT_MS;
}

static void on_idle_timeout(void *context)
{
    struct replica *replica = context;
    if (replica->verification == VERIFICATION_FAILED || (!is_incomplete(replica) && !must_establish(replica)))
        close_publisher(replica);
    else if (!replica->published_token && channel_is_ready(replica->channel))
        publish_record(replica);
}

static void on_prepare(void *context, struct channel *channel)
{
    struct replica *replica = context;
    registry_destroy(replica->stream_state);
    replica->stream_state = registry_create();
    replica->offset = -1;
    replica->published_token = 0;
    replica->is_stream_established = false;
    compactor_cancel(replica->compactor);
    channel_declare_queue(channel, &topology_registry);
    channel_consume_stream(channel, topology_registry.name, PREFETCH, STREAM_FIRST);
}

static void on_ready(void *context)
{
    struct replica *replica = context;
    timer_start(replica->idle_timer, replica->last_token && !replica->is_compacting ? get_idle_timeout_ms(replica) : 0);
}

/* Returns whether the registry has changed. */
static bool adopt_stream_state(struct replica *replica, uint64_t token, bool is_snapshot)
{
    /* `last_token` alone is no proof: a record whose confirm a deletion lost is republished to the new stream. */
    if (replica->last_token && token != replica->published_token &&
        !((is_snapshot || token == replica->last_token) && registry_includes(replica->stream_state, replica->registry)))
        return false;
    replica->is_compacting = false;
    bool is_same = token == replica->last_token && !replica->has_stored_state;
    replica->has_stored_state = false;
    registry_destroy(replica->registry);
    replica->registry = replica->stream_state;
    replica->stream_state = nullptr;
    replica->published_token = 0; /* an init record may still be needed */
    return !is_same;
}

/* Decides at the first record with the directory's id, or else at this process's marker. */
static void verify_identity(struct replica *replica, struct span secret, uint64_t token)
{
    bool is_member = strcmp(identity_derive_id(secret).text, replica->directory_id.text) == 0;
    if (!is_member && token != replica->published_token)
        return;
    struct error refusal;
    struct installation_id broker_id = identity_derive_id(registry_get_secret(replica->stream_state));
    bool is_accepted = is_member || !replica->is_stream_established || !broker_id.text[0] ||
                       identity_check_merge(replica->options.directory, replica->directory_id, broker_id, &refusal);
    replica->verification = is_accepted ? VERIFICATION_PASSED : VERIFICATION_FAILED;
    replica->published_token = 0;
    broker_connection_suspend_all(replica->options.loop, !is_accepted);
    if (is_accepted && !is_member)
        publish_record(replica);
    replica->options.verified(replica->options.context, is_accepted ? nullptr : refusal.text);
}

static void on_message(void *context, const struct message *message)
{
    struct replica *replica = context;
    uint64_t token;
    enum registry_outcome outcome =
        registry_apply(replica->stream_state ? replica->stream_state : replica->registry, message->body, &token);
    channel_ack(replica->channel, message->tag, false);
    replica->offset = stream_get_offset(message);
    timer_start(replica->idle_timer, IDLE_TIMEOUT_MS);
    if (outcome == REGISTRY_UNREADABLE) {
        log_error("record %jd of %s is damaged or from a later release; it is skipped", (intmax_t)replica->offset,
                  topology_registry.name);
        return;
    }
    struct registry_provenance provenance = registry_read_provenance(message->body);
    replica->is_stream_established |= provenance.establishes_installation;
    if (replica->verification == VERIFICATION_PENDING)
        verify_identity(replica, provenance.secret, token);
    if (replica_is_verified(replica) &&
        (replica->stream_state ? adopt_stream_state(replica, token, provenance.is_snapshot)
                               : outcome == REGISTRY_CHANGED)) {
        replica->last_token = token;
        timer_ensure_started(replica->save_timer, SAVE_DELAY_MS);
        replica->options.changed(replica->options.context);
    }
    if (!replica->stream_state && registry_has_obsolete_secrets(replica->registry))
        compactor_schedule(replica->compactor);
    timer_start(replica->idle_timer, get_idle_timeout_ms(replica));
    replica->options.record_read(replica->options.context, token, outcome == REGISTRY_CHANGED);
}

struct replica *replica_create(const struct replica_options *options, struct error *error)
{
    static const struct channel_handlers handlers = {.prepare = on_prepare, .ready = on_ready, .message = on_message};
    struct replica *replica = memory_new(sizeof *replica);
    replica->options = *options;
    replica->path = memory_format("%s/registry", options->directory);
    identity_add_addresses(&replica->addresses, options->broker);
    replica->offset = -1;
    replica->save_timer = timer_new(options->loop, save_copy, replica);
    replica->idle_timer = timer_new(options->loop, on_idle_timeout, replica);
    if (!load_copy(replica, error)) {
        replica_destroy(replica);
        return nullptr;
    }
    if (!replica_is_verified(replica)) {
        broker_connection_suspend_all(options->loop, true);
        replica->own_connection = options->open_connection(options->context);
        broker_connection_ignore_suspension(replica->own_connection);
    }
    replica->channel =
        channel_create(replica->own_connection ? replica->own_connection : options->connection, &handlers, replica);
    return replica;
}

void replica_destroy(struct replica *replica)
{
    if (!replica)
        return;
    replica_flush(replica);
    compactor_destroy(replica->compactor);
    close_publisher(replica);
    channel_destroy(replica->channel);
    broker_connection_destroy(replica->own_connection);
    timer_free(replica->save_timer);
    timer_free(replica->idle_timer);
    registry_destroy(replica->registry);
    registry_destroy(replica->stream_state);
    buffer_free(&replica->addresses);
    free(replica->path);
    free(replica);
}

bool replica_is_verified(const struct replica *replica)
{
    return !replica || replica->verification == VERIFICATION_PASSED;
}

bool replica_is_verifying(const struct replica *replica)
{
    return replica && replica->verification == VERIFICATION_PENDING &&
           broker_connection_is_alive(replica->own_connection);
}

const char *replica_get_damage(const struct replica *replica)
{
    return replica && replica->damage.text[0] ? replica->damage.text : nullptr;
}

static bool prepare_compaction(void *context)
{
    struct replica *replica = context;
    return !is_incomplete(replica) && channel_is_ready(replica->channel) && write_copy(replica);
}

static void on_stream_deleted(void *context)
{
    struct replica *replica = context;
    replica->is_compacting = true;
    channel_restart(replica->channel);
}

void replica_enable_writing(struct replica *replica)
{
    replica->establishes_installation = true;
    timer_ensure_started(replica->idle_timer, IDLE_TIMEOUT_MS);
    if (!replica->compactor)
        replica->compactor =
            compactor_create(replica->options.loop, replica->options.connection,
                             &(struct compactor_handlers){prepare_compaction, on_stream_deleted, replica});
    if (!replica->stream_state && registry_has_obsolete_secrets(replica->registry))
        compactor_schedule(replica->compactor);
}

void replica_flush(struct replica *replica)
{
    if (timer_is_running(replica->save_timer))
        write_copy(replica);
}

void replica_save(struct replica *replica)
{
    if (replica && replica->last_token)
        timer_start(replica->save_timer, 0);
}

const struct registry *replica_get_registry(const struct replica *replica)
{
    return replica->registry;
}

bool replica_has_offset(const struct replica *replica, int64_t offset)
{
    return !is_incomplete(replica) && replica->offset >= offset;
}

void replica_reopen_if_silent(struct replica *replica)
{
    /* The idle timer runs for a while after each record. */
    if (channel_is_ready(replica->channel) && !timer_is_running(replica->idle_timer) && !is_incomplete(replica))
        channel_restart(replica->channel);
}
