/* outbox_frame.h: outbox.db's fragments of one byte stream of batches, and the state that says what is retained. Each
 * is a frame, with a magic number and checksum, in one SQLite page, so a raw scan finds it despite B-tree damage. */
#pragma once

#include "common/lib/base/buffer.h"

/* With its header, a fragment stays below the 4,061 bytes from which SQLite uses overflow pages. */
enum { FRAGMENT_MAX_DATA_SIZE = 3950, FRAME_MAX_SIZE = 4096 };

struct outbox_position {
    uint64_t offset, event_index;
};

struct outbox_fragment {
    uint64_t serial;                 /* of the transaction that wrote it */
    struct outbox_position retained; /* the state's `start` in that transaction */
    int64_t batch_number;
    uint64_t offset;                   /* of `data` */
    struct outbox_position next_event; /* the first event that starts at or after `offset` */
    bool is_batch_end;
    struct span data;
};

struct outbox_state {
    uint64_t serial;       /* increases with each transaction, including any that is rolled back */
    uint64_t commit_count; /* increases by one with each committed transaction */
    struct outbox_position start, end;
    int64_t last_number;          /* of the newest batch */
    int64_t oldest_ms, newest_ms; /* bounds of the retained events' accepted_ms */
    uint64_t sequence_limit;      /* no event has been given a higher sequence */
    struct buffer bookmark, broker;
};

/* Both replace the contents of `out`. */
void outbox_frame_encode_fragment(struct buffer *out, const struct outbox_fragment *fragment);
void outbox_frame_encode_state(struct buffer *out, const struct outbox_state *state);
/* Returns the prefix of `data` that fits a fragment. It has no magic number, so no event body can pass for a frame. */
struct span outbox_frame_cut_data(struct span data);

/* False if `frame` is damaged or of the other kind. A fragment borrows its bytes. A state changes only on success. */
bool outbox_frame_decode_fragment(struct span frame, struct outbox_fragment *fragment);
bool outbox_frame_decode_state(struct span frame, struct outbox_state *state);
void outbox_frame_free_state(struct outbox_state *state);

/* Calls back with each intact frame in a file, and its offset there. Unreadable blocks are skipped. */
void outbox_frame_scan_file(int descriptor, void (*on_frame)(void *context, struct span frame, int64_t file_offset),
                            void *context);
