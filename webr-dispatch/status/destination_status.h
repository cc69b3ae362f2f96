/* destination_status.h: one destination's status. No I/O. Its backlog is the count of open numbers in its accounts. */
#pragma once

#include "common/core/config/model.h"
#include "common/core/journal/record.h"
#include "common/lib/base/map.h"
#include "webr-dispatch/status/account.h"

/* `steady_ms` and `progress_ms` are steady times. */
struct destination_status {
    struct map accounts; /* by epoch; epoch 0 counts the deliveries that were queued without a number */
    uint64_t backlog;
    uint64_t pull_backlog; /* the part of `backlog` that waits for a pull receiver, not for a worker */
    int64_t progress_ms;   /* when its worker last reported an attempt, or last had nothing to attempt */

    uint64_t delivered_count;
    int64_t last_delivery_ms;
    struct buffer state; /* its worker's latest RECORD_STATE */
    bool is_owned;       /* a worker took its queue, and has not released it since */

    bool is_counted; /* the broker has reported `consumers` since startup */
    uint32_t consumers;
};

struct destination_status *destination_status_create(int64_t steady_ms);
void destination_status_destroy(void *value);

/* Creates an account for an unknown `epoch`. After changing the account, call destination_status_update_backlog. */
struct epoch_account *destination_status_get_account(struct destination_status *status, uint64_t epoch,
                                                     int64_t steady_ms);
void destination_status_update_backlog(struct destination_status *status, int64_t steady_ms);
/* Like map_next, for the accounts of one queue. `side_queue` is empty for the destination's main queue. */
struct epoch_account *destination_status_get_next_account(struct destination_status *status, struct span side_queue,
                                                          struct map_cursor *cursor);
/* As MAP_FOREACH, for those accounts. */
/* NOLINTBEGIN(bugprone-macro-parentheses): `account` is a name to declare. */
#define ACCOUNT_FOREACH(account, status, side_queue)                                                                   \
    for (struct map_cursor cursor = {}, *once = &cursor; once; once = nullptr)                                         \
        for (struct epoch_account * account;                                                                           \
             (account = destination_status_get_next_account(status, side_queue, &cursor));)
/* NOLINTEND(bugprone-macro-parentheses) */

void destination_status_apply_record(struct destination_status *status, const struct record *record, int64_t steady_ms);
void destination_status_set_counts(struct destination_status *status, uint32_t consumers, int64_t steady_ms);

/* The result borrows from `status`. Its `event_id` is empty unless a delivery is stuck. */
struct record destination_status_get_state(const struct destination_status *status);
/* When the oldest event of the backlog was accepted, or 0. */
int64_t destination_status_get_oldest_ms(const struct destination_status *status);
uint64_t destination_status_count_missing(const struct destination_status *status);
/* Whether deliveries wait for the worker, and the worker has reported nothing for longer than an attempt can take. */
bool destination_status_is_stalled(const struct destination_status *status, const struct destination *destination,
                                   int64_t steady_ms);

/* Also drops the accounts that have been closed for a long time, except the newest. */
void destination_status_save(struct buffer *out, struct destination_status *status, int64_t steady_ms);
void destination_status_restore(struct wire_reader *reader, struct destination_status *status, int64_t steady_ms);
/* Restores from a bookmark of format version 1, which stores the backlog as a count. */
void destination_status_migrate(struct wire_reader *reader, struct destination_status *status, int64_t steady_ms);
