/* lost_batch.h: a batch of a few hundred missing delivery numbers, and the history's data about their deliveries. */
#pragma once

#include "common/core/event/pack.h"
#include "common/lib/base/arena.h"
#include "common/lib/base/fifo.h"
#include "common/lib/base/ranges.h"
#include "webr-dispatch/history/history.h"

/* A manifest lists the deliveries of consecutive numbers. It stays within one block of numbers, its lookup key. */
enum { MANIFEST_BLOCK_SIZE = 256 };

/* Stores manifests for `deliveries`, whose numbers are consecutive. */
void lost_batch_store_manifests(struct history *history, struct span destination, const struct delivery *deliveries,
                                size_t count);

struct lost_delivery {
    struct delivery delivery; /* the event is complete only while `has_body` is true */
    bool has_body;
    bool was_settled;        /* under this number or another */
    bool has_waiting_repeat; /* under another number */
    bool is_done;            /* no body needs to be read */
};

struct lost_batch {
    uint64_t epoch;
    struct ranges numbers; /* within one block */
    FIFO(struct lost_delivery) deliveries;
    struct arena texts, bodies;
    size_t body_size;
    int64_t position; /* of the history scan; set to 0 before each step */
    bool has_read_all_bodies;
};

void lost_batch_free(struct lost_batch *batch);

/* The recovery steps. Each is the `work` of a history_query. */
bool lost_batch_read_manifests(struct lost_batch *batch, struct history_db *db, int64_t deadline_ms);
bool lost_batch_find_settled(struct lost_batch *batch, struct history_db *db, int64_t deadline_ms);
/* Stops after a few megabytes; the next call resumes there. */
bool lost_batch_read_bodies(struct lost_batch *batch, struct history_db *db, int64_t deadline_ms);

/* Copies `event` into the batch's storage, and makes it the event of `lost`. */
void lost_batch_set_event(struct lost_batch *batch, struct lost_delivery *lost, const struct event *event);
