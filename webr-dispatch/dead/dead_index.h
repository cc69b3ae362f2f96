/* dead_index.h: dead.db, the dispatcher's copy of the broker's dead letters, with their states. Changes accumulate
 * until dead_index_commit. Reads verify each row's checksum. After damage, all reads fail until dead_index_repair and a
 * complete sweep (see index_sync.h) have rebuilt the file. */
#pragma once

#include "common/core/dead_letter/dead_letter.h"
#include "common/core/journal/journal.h"

struct dead_index;

/* Neither callback may use the index before it returns. */
struct dead_index_handlers {
    /* The owner must call dead_index_repair. */
    void (*damaged)(void *context);
    /* The owner must start a sweep, to serve dead_index_request_bodies. */
    void (*bodies_requested)(void *context);
    void *context;
};

/* Repairs a damaged file. If opening fails for another reason, leaves it untouched and uses a temporary file. */
[[nodiscard]] struct dead_index *dead_index_open(const char *directory, struct journal *journal,
                                                 const struct dead_index_handlers *handlers, struct error *error);
void dead_index_close(struct dead_index *index);
/* Quarantines a damaged file, copies its intact rows to a new one, and reports the damage. On false, retry. */
bool dead_index_repair(struct dead_index *index);
/* Returns false, and logs an error, if any change since the last commit was lost. */
bool dead_index_commit(struct dead_index *index);
/* Commits, and rewrites the file and its write-ahead log, so that no bytes of ended dead letters remain. */
[[nodiscard]] bool dead_index_scrub(struct dead_index *index, struct error *error);
/* Whether the file has every dead letter that the last sweep saw. If not, sets `error`. */
[[nodiscard]] bool dead_index_check_complete(const struct dead_index *index, struct error *error);
/* Changes whenever the serials have been reassigned. */
uint64_t dead_index_get_repair_count(const struct dead_index *index);

/* Changes from the journal. A dead letter is identified by its replay id (the SQL column `heir`), which may be used
 * before a sweep has seen the dead letter. */

/* Stores a RECORD_DEAD until a sweep sees its dead letter. */
void dead_index_announce_letter(struct dead_index *index, const struct record *record);
void dead_index_mark_replaying(struct dead_index *index, struct span replay_id, bool is_ours, int64_t now_ms);
void dead_index_mark_ended(struct dead_index *index, struct span replay_id);
/* Whether another delivery of a dead letter's event may follow: a delivery that was presumed lost may still have been
 * in flight, and a replay from the history may have overtaken the event's other deliveries. */
bool dead_index_may_have_duplicate(struct span reason, uint64_t generation);
/* Returns false if no dead letter that may have a duplicate was accepted at `accepted_ms`. No I/O. */
bool dead_index_is_in_lost_period(const struct dead_index *index, int64_t accepted_ms);
/* Ends the dead letter if its reason is DEAD_LETTER_LOST_REASON. */
bool dead_index_end_lost_letter(struct dead_index *index, struct span replay_id);

/* Ends other deliveries' dead letters with the event and route of a RECORD_DELIVERED. Returns whether any ended. */
bool dead_index_end_delivered_letters(struct dead_index *index, const struct record *delivered);

/* A sweep passes every message of the queue to dead_index_observe_message. */

enum sweep_match { SWEEP_MATCH_CURRENT, SWEEP_MATCH_REPEATED /* within this sweep */, SWEEP_MATCH_ENDED };

void dead_index_begin_sweep(struct dead_index *index);
enum sweep_match dead_index_observe_message(struct dead_index *index, const struct message *message,
                                            struct occurrence_id *replay_id);
/* Whether a dead letter that the sweep saw has ended. If a commit failed during the sweep, the next one fails too. */
bool dead_index_end_sweep(struct dead_index *index);

/* Dead letters that are missing from the broker. */

/* Call after a sweep that saw the whole queue. Records the dead letters that it did not see, and returns whether any is
 * newly missing. `sweep_number` must increase. */
bool dead_index_mark_missing(struct dead_index *index, int64_t sweep_number);
bool dead_index_has_missing(struct dead_index *index);
/* Counts one confirmation for each dead letter that was already missing before `sweep_number`. */
void dead_index_confirm_missing(struct dead_index *index, int64_t sweep_number);

/* Valid only during the callback. */
struct missing_dead_letter {
    struct span replay_id, rank;
    struct message message; /* its event has no body unless `has_body` */
    bool has_body, is_announced_only;
    int confirmation_count;
};

/* Visits the confirmed missing dead letters in rank order, until `visit` returns false. `visit` must not modify the
 * index. Returns false after a read error. */
bool dead_index_visit_missing(struct dead_index *index, struct span after_rank, bool is_announced_only,
                              bool (*visit)(void *context, const struct missing_dead_letter *missing), void *context);
/* Stores a dead letter that was rebuilt from the history. Returns false if it has ended meanwhile. */
bool dead_index_add_rebuilt(struct dead_index *index, const struct message *message);
void dead_index_mark_restored(struct dead_index *index, struct span replay_id);
/* Removes a dead letter of which no copy remains, if it is still missing. Not marked as ended, it may reappear. */
bool dead_index_remove_missing(struct dead_index *index, struct span replay_id);

/* A member that is absent or 0 does not restrict the selection. */
struct dead_letter_selection {
    struct span ids; /* a JSON array of webhook-ids or occurrence ids */
    struct span destination;
    int64_t since_ms, until_ms; /* bounds on the acceptance time */
    struct span after;          /* a dead letter's rank */
    int64_t last_serial;
    int64_t replayed_before_ms; /* by this dispatcher */
};

/* Valid only during the callback. */
struct listed_dead_letter {
    struct dead_letter letter;
    struct occurrence_id id;
    struct span rank; /* a sort key that gives the original delivery order */
    bool is_replaying;
    bool has_body; /* if false, see dead_index_request_bodies */
};

enum { DEAD_INDEX_UNKNOWN = -1 };

/* Visits the selected dead letters in rank order, until `visit` returns false. `visit` must not modify the index. A
 * failure sets `error`, and may follow some visits. */
[[nodiscard]] bool dead_index_visit(struct dead_index *index, const struct dead_letter_selection *selection,
                                    bool (*visit)(void *context, const struct listed_dead_letter *listed),
                                    void *context, struct error *error);
/* These four return DEAD_INDEX_UNKNOWN after a read error, and while the file is being rebuilt. */
int64_t dead_index_count(struct dead_index *index, const struct dead_letter_selection *selection);
int64_t dead_index_count_by_destination(struct dead_index *index, struct span destination);
int64_t dead_index_count_all(struct dead_index *index);
/* Each dead letter that is added gets a higher serial. */
int64_t dead_index_get_last_serial(struct dead_index *index);
bool dead_index_has_own_replays(struct dead_index *index);
/* Appends the occurrence id of the dead letter with webhook-id `id`, if any. Returns false after a read error. */
[[nodiscard]] bool dead_index_find_event(struct dead_index *index, struct span id, struct buffer *event_id,
                                         struct error *error);
/* Appends the pack of the dead letter with `replay_id`. Returns false if there is no intact copy with a body. */
bool dead_index_read_letter(struct dead_index *index, struct span replay_id, struct buffer *pack);

/* Stores a QUEUE group's last known members, as headers named by subscription label. They outlive the group. */
void dead_index_save_members(struct dead_index *index, struct span group, struct span members);
/* Appends nothing for an unknown group. Returns false after a read error. */
bool dead_index_read_members(struct dead_index *index, struct span group, struct buffer *members);

/* Beyond `max_size`, a dead letter is stored without its event's body, which stays in the broker. */

void dead_index_set_max_size(struct dead_index *index, uint64_t max_size);
/* Sets which bodies the next sweep copies: those of the first selected dead letters, or none for NULL. Commits. */
void dead_index_request_bodies(struct dead_index *index, const struct dead_letter_selection *selection);
/* Evicts some bodies beyond the size limit, releases some free pages, and commits. Returns true if work remains. */
bool dead_index_compact(struct dead_index *index);
