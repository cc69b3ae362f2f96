/* spool.h: numbered packs that wait on disk for their destinations' queues, in number order. Each pack is one
 * checksummed file, so damage loses only one pack. Files are written and synced on libuv's thread pool. */
#pragma once

#include <uv.h>

#include "common/core/event/pack.h"
#include "common/lib/base/map.h"

struct spool;

struct pack_range {
    struct delivery_number first;
    uint64_t count;
};

static inline struct delivery_number pack_range_get_end(struct pack_range range)
{
    return (struct delivery_number){range.first.epoch, range.first.value + range.count};
}

static inline bool delivery_number_precedes(struct delivery_number a, struct delivery_number b)
{
    return a.epoch != b.epoch ? a.epoch < b.epoch : a.value < b.value;
}

struct spool_options {
    const char *directory;
    /* Limits on disk blocks in use. The packs that reach a limit may exceed it. */
    uint64_t max_bytes, max_destination_bytes;
    void (*damaged)(void *context, const char *detail);
    void *context;
};

struct spool_usage {
    uint64_t pack_count, delivery_count, bytes;
    /* Set only by spool_get_usage, and 0 if the destination has no packs. */
    struct pack_range first;
    uint64_t first_bytes, last_epoch;
};

/* Returns NULL if the directory's contents cannot be read. Needs no free disk space. */
[[nodiscard]] struct spool *spool_open(uv_loop_t *loop, const struct spool_options *options, struct error *error);
/* Accepts NULL. Appends in progress finish, but their callbacks are not called. */
void spool_close(struct spool *spool);

/* Iterates over the destinations that have packs. Returns NULL at the end. */
const char *spool_get_next_destination(const struct spool *spool, struct map_cursor *cursor);
struct spool_usage spool_get_usage(const struct spool *spool, struct span destination);
struct spool_usage spool_get_total_usage(const struct spool *spool);
bool spool_has_capacity(const struct spool *spool, struct span destination);

/* `failure` is NULL once the pack is durable. */
typedef void spool_callback(void *context, const char *failure);

/* Copies `pack`, whose `range` must follow the destination's other packs. One append per destination at a time. */
void spool_append(struct spool *spool, struct span destination, struct pack_range range, struct span pack,
                  spool_callback *done, void *context);

enum spool_status { SPOOL_OK, SPOOL_DAMAGED, SPOOL_FAILED };

/* Opens the destination's first pack, which must exist. `reader` borrows from `storage`. A damaged or missing pack is
 * reported and removed. After SPOOL_FAILED the pack is kept. */
[[nodiscard]] enum spool_status spool_read_first(struct spool *spool, struct span destination,
                                                 struct pack_reader *reader, struct buffer *storage,
                                                 struct error *error);
/* Removes the packs whose numbers all precede `end`. After a power failure they may reappear, as duplicates. */
void spool_remove_before(struct spool *spool, struct span destination, struct delivery_number end);
