/* record.h: The journal's record format. Every program writes records. Dispatchers store them as history, and workers
 * read other workers' outcomes and operators' commands from them. A reader skips unknown kinds. */
#pragma once

#include "common/core/event/pack.h"

enum record_kind : uint32_t {
    /* A delivery is settled. */
    RECORD_DELIVERED = 1,
    RECORD_DEAD = 2,    /* `detail` is the reason */
    RECORD_DROPPED = 3, /* by its script, or by a deferred filter */
    /* These two do not settle a delivery. */
    RECORD_FAILED = 4,    /* a failed attempt; `until_ms` is the retry time, or 0 if a dead letter follows */
    RECORD_DUPLICATE = 5, /* closes its `number`; `status` is 1 if the original is settled, 0 if in progress */
    /* From gerouter. `destination` is the publisher or the Gerrit, and `detail` the cause. */
    RECORD_REFUSED = 10,     /* `route` is the event's name, `status` the HTTP status; see below */
    RECORD_QUARANTINED = 11, /* an event that the broker can never accept */
    RECORD_GAP = 12,         /* from `at_ms` to `until_ms`; `status` is 1 if it was caught up */
    RECORD_GERRIT = 13,      /* on each change; `status` is 1 while its stream is open */
    /* A RECORD_REFUSED summarizes `generation` requests since `accepted_ms`, and describes the last. `member` is the
     * client's address, followed by a space and the claimed name if the publisher is unknown. */
    /* Incidents that fail `status --check` until they are acknowledged. `destination` is the queue, subscriber or
     * program concerned, and `detail` says what happened and what follows. */
    RECORD_LOST = 15,    /* `generation` events of which no copy is left, accepted from `accepted_ms` to `until_ms` */
    RECORD_DAMAGED = 16, /* a stored file was damaged or deleted, and is quarantined or rebuilt */

    /* From a worker, just before the attempt's outcome; see script_trace.h. `status` counts the refused calls. */
    RECORD_SCRIPT_TRACE = 19,

    /* From a worker, when a destination's state changes. `status` is an enum destination_state; `occurrence_id`,
     * `route` and `generation` identify the delivery being retried, and `detail` is its last failure. `member` lists
     * the oldest stuck deliveries (see stuck.h), and `duration_ms` is the total count of stuck deliveries. */
    RECORD_STATE = 20,
    RECORD_RELEASED = 21, /* the destination's worker is stopping, and has written every outcome */
    /* Between a dispatcher and the destination's worker; see stuck.h. `generation` identifies the operator's request,
     * `detail` is a list of stuck deliveries, and `position` is the lease that RECORD_STUCK_REPLY grants. */
    RECORD_STUCK_QUERY = 25,
    RECORD_STUCK_REPLY = 26,
    RECORD_RETRY_NOW = 30,
    RECORD_SKIP = 31,          /* dead-letters the listed deliveries */
    RECORD_COMMAND_REPLY = 27, /* lists the deliveries that the command applied to */
    /* From a worker, after a RECORD_DISCARDED: the replay named was already sent, or is in flight. */
    RECORD_DISCARD_TOO_LATE = 28,
    /* From gerouter: the subscription in `route` passed validation by a GET; `detail` is the code. */
    RECORD_VALIDATED = 14,
    /* From an operator, to every dispatcher. */
    RECORD_REPLAYED = 32,     /* the dead letter named was queued again, as the generation in `until_ms` */
    RECORD_DISCARDED = 33,    /* workers read it too, and cancel the replay with the generation in `until_ms` */
    RECORD_ACKNOWLEDGED = 34, /* incidents: `generation` lost events and `attempt` damaged files */
    /* From a sender of numbered packs, once the broker or the sender's spool has `generation` numbers starting at
     * `number`. `destination` is a destination or TOPOLOGY_DISPATCH; for the latter, `route` is the broker's name. The
     * events were accepted from `accepted_ms` to `until_ms`. `status` is 1 if some numbers were reported before. */
    RECORD_QUEUED = 50,
    /* From a dispatcher: the ranges in `detail`, of the epoch in `number`, need no further outcome. */
    RECORD_CLOSED = 51,
    /* From a dispatcher to the destination's worker, which answers each with a RECORD_AUDITED of that `generation`. */
    RECORD_AUDIT = 52,   /* `detail` has the open numbers; see audit.h */
    RECORD_MISSING = 53, /* `detail` is a manifest; the worker reports entries that it has seen as duplicates */
    RECORD_AUDITED = 54, /* `detail` has the numbers held; `status` is 1 if the worker's prefetch is used up */
    /* From a worker: the delivery is in side queue `member` (side_queue.h). `status` 1: no worker handles it again. */
    RECORD_MOVED = 55,
    /* From gerouter, for the request `generation`: `detail` has the numbers that it holds; see pull_queue.h. */
    RECORD_LOCKS = 56,

    /* From gerouter: the key whose id is in `route` authenticated a request. */
    RECORD_KEY_USED = 70,
    /* From an operator, to every dispatcher: erase body and headers of `occurrence_id`, accepted at `accepted_ms`. */
    RECORD_ERASED = 71,
    /* From a worker: the side queue `member` has deliveries if `status` is 1, and is drained if it is 0. `route`, if
     * set, has entered the holding state. */
    RECORD_SIDE_QUEUE = 60,
    /* From a dispatcher, of the replay queue `member`. `status` is an enum replay_state. */
    RECORD_REPLAYING = 61,
    /* From a worker: `generation` consecutive dead letters are now attributed to the endpoint of `route`. */
    RECORD_STREAK = 68,

    RECORD_HEARTBEAT = 46,        /* from every daemon; `detail` is its report, see daemon/report.h */
    RECORD_DAEMON_FORGOTTEN = 47, /* from an operator; `destination` is the daemon's id */

    /* A worker's own marker: when the worker reads it back, it has read all earlier records. */
    RECORD_MARKER = 40,
    RECORD_ACCOUNTING_MARKER = 41, /* the same, for a dispatcher's accounting */
};

enum replay_state : uint32_t {
    REPLAY_ENDED, /* the broker has the whole replay */
    REPLAY_STARTED,
    REPLAY_CONTINUES,
};

enum destination_state : uint32_t {
    DESTINATION_FLOWING,
    DESTINATION_RETRYING,
    DESTINATION_HOLDING, /* the endpoint is at fault */
    DESTINATION_PAUSED,
    DESTINATION_VALIDATING,   /* its endpoint has not passed the handshake */
    DESTINATION_NEEDS_RELOAD, /* the worker's configuration file lacks a subscription */
};

/* The spans are borrowed. Fields that do not apply to `kind` are 0 or empty. */
struct record {
    enum record_kind kind;
    int64_t at_ms, until_ms;
    struct span destination, route;
    struct span occurrence_id; /* the event's `id` */
    struct event_position position;
    uint64_t previous_sequence, generation;
    struct delivery_number number;
    bool is_keyed, is_key_unique;
    int64_t accepted_ms;
    int attempt;
    int status; /* the HTTP status, or 0 for no response */
    int64_t duration_ms;
    struct span member; /* the subscription that ran a QUEUE job */
    struct span detail; /* the start of the reply, or the error */
};

/* Whether the record removes its `number` from the backlog. */
bool record_closes_number(const struct record *record);
/* Whether a worker's ledger must record the delivery as settled. */
bool record_settles_for_worker(const struct record *record);

struct record record_from_delivery(enum record_kind kind, struct span destination, const struct delivery *delivery);

/* For a RECORD_DISCARDED: returns a record that identifies the dead letter's replay. */
struct record record_get_discarded_replay(const struct record *discard);

/* The `destination` of a RECORD_REFUSED whose publisher is not in the model. */
#define RECORD_UNKNOWN_PUBLISHER "(unknown)"

#define JOURNAL_CONTENT_TYPE "application/vnd.webr.journal"

/* A journal message is a batch of records from one writer. Clears `batch` and writes its header. */
void record_start_batch(struct buffer *batch, uint64_t writer);
void record_add(struct buffer *batch, const struct record *record);

struct record_reader {
    uint64_t version, writer;
    struct wire_reader records;
};

/* Returns false unless `batch` has a format version that this release reads. */
bool record_open_batch(struct record_reader *reader, struct span batch);
/* Returns false at the end, or at a corrupt record. */
bool record_next(struct record_reader *reader, struct record *record);
/* Whether the rest of the batch is one RECORD_HEARTBEAT, which a reader should handle without disk I/O. */
bool record_batch_is_heartbeat(struct record_reader reader);
/* Decodes a single record that record_add of any release wrote. */
bool record_decode(struct span bytes, struct record *record);
