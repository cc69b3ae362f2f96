/* account.h: tracks which delivery numbers of one epoch are open: queued, and not yet settled. No I/O and no clock.
 * Queuing and settling may be reported in either order, and more than once. */
#pragma once

#include "common/lib/base/fifo.h"
#include "common/lib/base/ranges.h"
#include "common/lib/base/wire.h"

struct time_span {
    int64_t first_ms, last_ms;
};

struct epoch_account {
    uint64_t epoch;
    struct ranges known, open;
    struct ranges settled_early; /* settled, but not yet in `known` */
    uint64_t open_count;
    FIFO(struct acceptance_sample) time_samples; /* approximate acceptance times of the events */
    int64_t last_accepted_ms;
    bool is_own;      /* this dispatcher assigned the numbers, so its history has the bodies */
    char *side_queue; /* NULL for the destination's main queue */

    /* The members below are not stored, and their times are steady. */
    uint64_t saved_number, announced_number; /* the last number in the history's bookmark, and in the journal */
    int64_t progress_ms;                     /* when the lowest open number last changed */
    int64_t peer_activity_ms;                /* when another dispatcher last showed that it handles this account */
    uint64_t received_number;                /* the last number that the consumer had received at the last audit */
    uint64_t not_ready_number;               /* no number up to this was waiting in the queue, in the current audit */
    struct ranges missing;                   /* open, but neither in the broker nor held by a consumer */
    struct ranges acknowledged;              /* by the worker that last answered */
    struct ranges unrecoverable;             /* missing, and not in the history */
    int64_t recovery_due_ms;
    /* Results of the last audit. */
    bool has_worker_answered;
    bool is_worker_absent; /* confirmed, and the journal has all records of the last worker */
    /* For a pull queue only. */
    struct ranges unlocked;  /* open before the current audit's count, and locked by no gerouter that has answered */
    struct ranges suspected; /* by every audit since `suspected_ms` */
    int64_t suspected_ms, audit_due_ms, announce_due_ms;
};

struct epoch_account *account_create(uint64_t epoch, int64_t steady_ms);
void account_destroy(void *value);

/* `side_queue` is empty for the destination's main queue. */
bool account_is_in_queue(const struct epoch_account *account, struct span side_queue);
bool account_is_pulled(const struct epoch_account *account);
/* Whether this dispatcher allocates its numbers, and so announces them; a worker does that for hold and pull queues. */
bool account_is_numbered_here(const struct epoch_account *account);

/* Numbers are contiguous, so this also opens those between the last known number and `numbers`. */
void account_open(struct epoch_account *account, struct range numbers, struct time_span accepted, int64_t steady_ms);
/* Opens only `number`, unless it is already known. */
void account_open_number(struct epoch_account *account, uint64_t number, int64_t accepted_ms, int64_t steady_ms);
/* Adopts another dispatcher's `open` set for the unknown numbers up to `last_number`. */
void account_adopt(struct epoch_account *account, uint64_t last_number, const struct ranges *open, int64_t accepted_ms,
                   int64_t steady_ms);
void account_close(struct epoch_account *account, struct range numbers, int64_t steady_ms);
void account_close_all(struct epoch_account *account, const struct ranges *numbers, int64_t steady_ms);
/* Marks the open numbers up to `last_number` as missing, except those in `held`. */
void account_find_missing(struct epoch_account *account, uint64_t last_number, const struct ranges *held,
                          int64_t steady_ms);

/* Returns a period that covers the acceptance times of `numbers`, which must be open and not empty. */
struct time_span account_get_time_span(const struct epoch_account *account, const struct ranges *numbers);

void account_save(struct buffer *out, const struct epoch_account *account);
struct epoch_account *account_restore(struct wire_reader *reader, int64_t steady_ms);
