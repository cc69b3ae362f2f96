/* replica.h: This process's replica of the registry: a durable copy that follows the stream.
 *
 * Each time its channel opens, the replica rereads the stream from the start, and serves the copy until it reaches the
 * copy's last record. A stream without that record was lost or truncated, so the copy is published as a snapshot, which
 * every process merges.
 *
 * A dispatcher compacts a stream that holds obsolete secrets in the same way: it deletes the stream and publishes its
 * copy. Any process whose copy has a later edit then publishes that copy too.
 *
 * Before that, the state directory must be verified to belong to the broker's installation. It does if:
 * - the stream has a record with the directory's installation id; or
 * - the directory was last used with this broker address, so that another id can only result from a wiped broker; or
 * - the stream is not established: no dispatcher has used it, and no copy has been restored to it. */
#pragma once

#include "common/core/registry/registry.h"
#include "common/lib/amqp/broker_connection.h"

struct replica;

struct replica_options {
    uv_loop_t *loop;
    struct broker_connection *connection; /* used only for consuming */
    const char *directory;
    /* Creates a connection for the rare records that the replica publishes itself. The replica destroys it. */
    struct broker_connection *(*open_connection)(void *context);
    /* Called after each readable record, even a reread one. `was_applied` is false for a change that lost a race. */
    void (*record_read)(void *context, uint64_t token, bool was_applied);
    /* The result of replica_get_registry has changed. */
    void (*changed)(void *context);
    void *context;
    const struct broker *broker;
    /* Called once, if replica_is_verified was false. `refusal` is NULL unless the directory is another installation's.
     */
    void (*verified)(void *context, const char *refusal);
};

/* Quarantines a damaged copy. Fails on an I/O error or a later format version. */
[[nodiscard]] struct replica *replica_create(const struct replica_options *options, struct error *error);
/* Accepts NULL. Writes the copy if it is behind. */
void replica_destroy(struct replica *replica);

/* These four treat NULL as verified. Until the directory is verified, no other connection on the loop connects. */
bool replica_is_verified(const struct replica *replica);
/* Whether verification is pending and the broker is reachable. */
bool replica_is_verifying(const struct replica *replica);
/* Describes the damaged copy that replica_create found, or returns NULL. */
const char *replica_get_damage(const struct replica *replica);
/* Writes the copy and the identity again. */
void replica_save(struct replica *replica);

/* Makes this process establish the installation in each unestablished stream, and compact away obsolete secrets. */
void replica_enable_writing(struct replica *replica);
/* Writes the copy now if it is behind, so that a compaction cannot delete the only durable copy of a change. */
void replica_flush(struct replica *replica);

/* Valid until control returns to the event loop. */
const struct registry *replica_get_registry(const struct replica *replica);
/* Whether the registry matches the stream at least up to `offset`. */
bool replica_has_offset(const struct replica *replica, int64_t offset);
/* Call when a record in the stream does not arrive: after a network partition, RabbitMQ 4 can stall a consumer. */
void replica_reopen_if_silent(struct replica *replica);
