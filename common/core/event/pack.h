/* pack.h: many events in one broker message, since the broker's cost is per message and not per byte.
 * gerouter packs events for the dispatcher, and the dispatcher packs deliveries for each destination. */
#pragma once

#include "common/core/event/event.h"
#include "common/lib/base/error.h"

#define PACK_CONTENT_TYPE "application/vnd.webr.pack"

/* A pack is closed once it reaches this size; one large event may exceed it. */
enum { PACK_FULL_SIZE = 256 << 10 };

/* Each run of a sender is an epoch, in which it numbers its deliveries to each queue consecutively from 1, so that a
 * reader can detect gaps. Epoch 0 means unnumbered. */
struct delivery_number {
    uint64_t epoch, value;
};

/* An event addressed to one route. In a pack from gerouter, only `event` is set. */
struct delivery {
    struct event event;
    /* A subscription's label; for a QUEUE job, its group's name; for a callback's result, its destination's name. */
    struct span route;
    /* For an unkeyed event: this route received no unkeyed event of the same source between this sequence number and
     * the event's own. A route's settled events can therefore be stored as a few ranges. */
    uint64_t previous_sequence;
    /* 0, or a number below 2^48 that is unique to this replay. A replay is a new delivery with a new webhook-id. */
    uint64_t replay_generation;
    /* If not empty, why the filter could not be evaluated. The worker dead-letters the delivery, in queue order. */
    struct span failure;
    /* If not empty, the filters that were too costly for the dispatcher. The worker evaluates them, in queue order. */
    struct span deferred_filters;
    /* Not in the record: pack_next derives it from the index in the pack, and pack_read_record leaves it zero. */
    struct delivery_number number;
};

/* The webhook-id is the same for every attempt and duplicate, and distinct for each route and replay generation. */
struct occurrence_id delivery_get_webhook_id(struct span occurrence_id, struct span route, uint64_t replay_generation);

/* Clears `pack` and writes its header. Its events are routed and delivered only at `registry_version` or later. */
void pack_start(struct buffer *pack, uint64_t registry_version);
/* As pack_start; the deliveries that are added are numbered from `first`. A numbered pack with no deliveries is a
 * marker: it tells its reader that every lower number was queued ahead of it. */
void pack_start_numbered(struct buffer *pack, uint64_t registry_version, struct delivery_number first);
void pack_add(struct buffer *pack, const struct delivery *delivery);

/* Returns the message to send: the compressed pack in `storage` if that is smaller, and otherwise `pack`. */
struct span pack_compress(struct span pack, struct buffer *storage);
/* Reverses pack_compress. Any other message, including a corrupt one, is returned unchanged. */
struct span pack_decompress(struct span message, struct buffer *storage);

struct pack_reader {
    uint64_t registry_version;
    struct delivery_number next; /* of the delivery that pack_next reads next */
    size_t count;
    struct wire_reader records;
};

/* Validates the whole pack, so that pack_next cannot fail partway. */
[[nodiscard]] bool pack_open(struct pack_reader *reader, struct span pack, struct error *error);
/* Returns false at the end. `record`, which may be NULL, receives the encoded delivery, for pack_read_record. */
bool pack_next(struct pack_reader *reader, struct delivery *delivery, struct span *record);
bool pack_read_record(struct span record, struct delivery *delivery);
