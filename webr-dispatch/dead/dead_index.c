/* dead_index.c: the changes that sweeps and the journal make to the index. */
#include "common/lib/base/memory.h"
#include "webr-dispatch/dead/dead_index_row.h"
#include "webr-dispatch/dead/replay_id.h"

#include <sys/param.h>

/* How long an end is retained. The minimum exceeds the journal's retention, so that rereading the journal restores no
 * dead letter. The maximum applies while there is space, in case the broker is restored from an older backup. */
constexpr int64_t MIN_END_RETENTION_MS = 2 * DAY_MS;
constexpr int64_t MAX_END_RETENTION_MS = 90 * DAY_MS;

static bool has_ended(struct dead_index *index, struct span replay_id)
{
    return dead_index_query_number(index, "SELECT true FROM ends WHERE heir = ?1", replay_id);
}

void dead_index_mark_replaying(struct dead_index *index, struct span replay_id, bool is_ours, int64_t now_ms)
{
    dead_index_execute(
        index,
        is_ours ? "REPLACE INTO replays SELECT ?1, true, ?2 WHERE ?1 NOT IN (SELECT heir FROM ends)"
                : "INSERT OR IGNORE INTO replays SELECT ?1, false, ?2 WHERE ?1 NOT IN (SELECT heir FROM ends)",
        replay_id, now_ms);
}

static void remove_letter(struct dead_index *index, struct span replay_id)
{
    dead_index_execute(index, "DELETE FROM letters WHERE heir = ?1", replay_id, 0);
    dead_index_execute(index, "DELETE FROM announcements WHERE heir = ?1", replay_id, 0);
    dead_index_execute(index, "DELETE FROM replays WHERE heir = ?1", replay_id, 0);
    dead_index_execute(index, "DELETE FROM missing WHERE heir = ?1", replay_id, 0);
}

void dead_index_mark_ended(struct dead_index *index, struct span replay_id)
{
    dead_index_execute(index, "REPLACE INTO ends VALUES (?1, ?2)", replay_id,
                       expiry_clock_get_timestamp(&index->clock, clock_get_wall_ms(), clock_get_steady_ms()));
    remove_letter(index, replay_id);
}

bool dead_index_may_have_duplicate(struct span reason, uint64_t generation)
{
    return span_starts_with(reason, SPAN(DEAD_LETTER_LOST_REASON)) || replay_id_is_from_history(generation);
}

bool dead_index_is_in_lost_period(const struct dead_index *index, int64_t accepted_ms)
{
    return accepted_ms <= index->lost_until_ms && accepted_ms >= index->lost_since_ms;
}

static void set_lost_period(struct dead_index *index, int64_t since_ms, int64_t until_ms)
{
    index->lost_since_ms = since_ms;
    index->lost_until_ms = until_ms;
    dead_index_execute(index, "UPDATE state SET lost_since_ms = ?2", SPAN_ABSENT, since_ms);
    dead_index_execute(index, "UPDATE state SET lost_until_ms = ?2", SPAN_ABSENT, until_ms);
}

static void extend_lost_period(struct dead_index *index, const struct dead_letter *letter)
{
    int64_t time_ms = letter->delivery.event.accepted_ms, since_ms = index->lost_since_ms;
    if (dead_index_may_have_duplicate(letter->reason, letter->delivery.replay_generation) &&
        !dead_index_is_in_lost_period(index, time_ms))
        set_lost_period(index, since_ms != 0 ? MIN(since_ms, time_ms) : time_ms, MAX(index->lost_until_ms, time_ms));
}

bool dead_index_end_lost_letter(struct dead_index *index, struct span replay_id)
{
    struct dead_index_row row = {};
    bool is_lost = dead_index_row_find(index, replay_id, &row) &&
                   span_starts_with(row.letter.reason, SPAN(DEAD_LETTER_LOST_REASON));
    dead_index_row_free(&row);
    if (is_lost)
        dead_index_mark_ended(index, replay_id);
    return is_lost;
}

static bool is_other_generation(const struct delivery *delivery, const struct record *record)
{
    return span_equals(delivery->event.id, record->occurrence_id) && span_equals(delivery->route, record->route) &&
           delivery->replay_generation != record->generation &&
           llabs(delivery->event.accepted_ms - record->accepted_ms) <= KEY_LIFETIME_MS;
}

bool dead_index_end_delivered_letters(struct dead_index *index, const struct record *delivered)
{
    AUTO_BUFFER replay_ids = {};
    struct dead_index_row row = {};
    sqlite3_stmt *queries[] = {
        dead_index_prepare(index, "SELECT " LETTER_COLUMNS " FROM letters WHERE event_id = ?1",
                           delivered->occurrence_id, 0),
        /* An announced dead letter may not have been swept yet. */
        dead_index_prepare(index, "SELECT * FROM announcements WHERE " RANK_ACCEPTED_TIME " = printf('%012x', ?2)",
                           SPAN_ABSENT, delivered->accepted_ms)};
    for (size_t i = 0; i < COUNT_OF(queries); i++) {
        while (dead_index_step(index, queries[i]) && dead_index_row_read(index, queries[i], &row))
            if (is_other_generation(&row.letter.delivery, delivered))
                wire_add_bytes(&replay_ids, buffer_span(&row.replay_id));
        sqlite3_reset(queries[i]);
    }
    dead_index_row_free(&row);
    for (struct wire_reader reader = {buffer_span(&replay_ids), false}; reader.rest.size > 0;)
        dead_index_mark_ended(index, wire_read_bytes(&reader));
    return replay_ids.size > 0;
}

/* A dead-lettered replay ends its parent, the replayed dead letter. Returns whether that was copied to `parent`. */
static bool end_parent(struct dead_index *index, const struct record *record, struct dead_index_row *parent)
{
    if (!replay_id_is_from_dead_letter(record->generation))
        return false;
    struct occurrence_id id = delivery_get_webhook_id(record->occurrence_id, record->route, record->generation);
    struct span parent_replay_id = occurrence_id_span(&id);
    if (has_ended(index, parent_replay_id))
        return false;
    bool is_found = dead_index_row_find(index, parent_replay_id, parent);
    dead_index_mark_ended(index, parent_replay_id);
    return is_found;
}

static struct dead_letter make_announced_letter(const struct record *record)
{
    return (struct dead_letter){.delivery = {.event = {.id = record->occurrence_id,
                                                       .position = record->position,
                                                       .is_keyed = record->is_keyed,
                                                       .accepted_ms = record->accepted_ms},
                                             .route = record->route,
                                             .previous_sequence = record->previous_sequence,
                                             .replay_generation = record->generation,
                                             .number = record->number},
                                .destination = record->destination,
                                .reason = record->detail,
                                .attempts = record->attempt,
                                .last_attempt_ms = record->at_ms};
}

/* A dead-lettered replay takes its parent's event and is listed immediately, so that the list never lacks both. */
static void add_announced(struct dead_index *index, const struct record *record, struct span replay_id,
                          const struct dead_index_row *parent)
{
    struct dead_letter letter = make_announced_letter(record);
    AUTO_BUFFER rank = {}, storage = {};
    bool has_event = parent && parent->letter.delivery.event.name.size > 0;
    if (has_event)
        letter.delivery.event = parent->letter.delivery.event;
    if (parent)
        buffer_add(&rank, buffer_span(&parent->rank));
    else
        dead_index_row_format_rank(&rank, &letter, replay_id);
    struct message message;
    dead_letter_encode(&letter, &storage, &message);
    const struct span columns[] = {replay_id, buffer_span(&rank), message.headers, message.body};
    if (has_event)
        dead_index_row_write(index, &message, buffer_span(&rank),
                             dead_index_row_has_verified_body(parent) ? COPY_DERIVED : COPY_BODILESS);
    else
        dead_index_insert_row(
            index, "INSERT OR IGNORE INTO announcements VALUES (?1, ?2, CAST(?3 AS BLOB), CAST(?4 AS BLOB), ?5)",
            columns, COUNT_OF(columns));
    extend_lost_period(index, &letter);
}

void dead_index_announce_letter(struct dead_index *index, const struct record *record)
{
    struct occurrence_id replay_id_storage = replay_id_compute(record);
    struct span replay_id = occurrence_id_span(&replay_id_storage);
    struct dead_index_row parent = {};
    bool has_parent = end_parent(index, record, &parent);
    if (!has_ended(index, replay_id) &&
        !dead_index_query_number(index, "SELECT true FROM letters WHERE heir = ?1", replay_id))
        add_announced(index, record, replay_id, has_parent ? &parent : nullptr);
    dead_index_row_free(&parent);
}

/* A dead letter keeps the rank that was first assigned to it or to its parent. */
static void store_letter(struct dead_index *index, const struct message *message, const struct dead_letter *letter,
                         struct span replay_id, const struct dead_index_row *parent)
{
    struct dead_index_row row = {};
    bool is_found = dead_index_row_find(index, replay_id, &row), is_stored = is_found && !row.is_announced_only;
    if (!is_stored || !dead_index_row_has_copy_kind(&row, COPY_WHOLE)) {
        if (!is_found && !parent)
            dead_index_row_format_rank(&row.rank, letter, replay_id);
        bool has_space = dead_index_can_store_body(index, replay_id, message->body.size);
        bool is_current = is_stored && dead_index_row_has_copy_kind(&row, COPY_BODILESS) && !has_space &&
                          span_equals(row.letter.last_outcome, letter->last_outcome);
        if (!is_current)
            dead_index_row_write(index, message, buffer_span(parent ? &parent->rank : &row.rank),
                                 has_space ? COPY_WHOLE : COPY_BODILESS);
        if (row.is_announced_only)
            dead_index_execute(index, "DELETE FROM announcements WHERE heir = ?1", replay_id, 0);
        index->has_added |= !is_stored;
    }
    extend_lost_period(index, letter);
    dead_index_row_free(&row);
}

/* Returns false if the dead letter has ended. */
static bool add_letter(struct dead_index *index, const struct message *message, struct occurrence_id *replay_id)
{
    struct dead_letter letter;
    struct occurrence_id id_storage;
    dead_index_row_decode_message(message, &letter, &id_storage);
    struct record record = dead_letter_make_record(&letter);
    *replay_id = replay_id_compute(&record);
    struct dead_index_row parent = {};
    bool has_parent = end_parent(index, &record, &parent),
         is_current = !has_ended(index, occurrence_id_span(replay_id));
    if (is_current)
        store_letter(index, message, &letter, occurrence_id_span(replay_id), has_parent ? &parent : nullptr);
    dead_index_row_free(&parent);
    return is_current;
}

bool dead_index_add_rebuilt(struct dead_index *index, const struct message *message)
{
    return add_letter(index, message, &(struct occurrence_id){});
}

void dead_index_mark_restored(struct dead_index *index, struct span replay_id)
{
    dead_index_execute(index, "DELETE FROM missing WHERE heir = ?1", replay_id, 0);
}

bool dead_index_remove_missing(struct dead_index *index, struct span replay_id)
{
    bool is_missing = dead_index_query_number(index, "SELECT true FROM missing WHERE heir = ?1", replay_id);
    if (is_missing)
        remove_letter(index, replay_id);
    return is_missing;
}

void dead_index_begin_sweep(struct dead_index *index)
{
    index->is_sweep_intact = true;
    dead_index_execute(index, "DELETE FROM seen", SPAN_ABSENT, 0);
}

enum sweep_match dead_index_observe_message(struct dead_index *index, const struct message *message,
                                            struct occurrence_id *replay_id)
{
    index->is_new = false;
    if (!add_letter(index, message, replay_id))
        return SWEEP_MATCH_ENDED;
    if (dead_index_query_number(index, "SELECT true FROM seen WHERE heir = ?1", occurrence_id_span(replay_id)))
        return SWEEP_MATCH_REPEATED;
    dead_index_execute(index, "INSERT OR IGNORE INTO seen VALUES (?1)", occurrence_id_span(replay_id), 0);
    dead_index_mark_restored(index, occurrence_id_span(replay_id));
    return SWEEP_MATCH_CURRENT;
}

static void expire_ends(struct dead_index *index)
{
    int64_t now_ms = expiry_clock_get_now(&index->clock, clock_get_wall_ms(), clock_get_steady_ms());
    dead_index_execute(index, "UPDATE state SET clock_ms = ?2", SPAN_ABSENT,
                       expiry_clock_get_trusted_time(&index->clock, clock_get_steady_ms()));
    int64_t ends_size = dead_index_query_number(index, "SELECT count(*) * 64 FROM ends", SPAN_ABSENT);
    bool has_space = (uint64_t)ends_size < index->max_size / 4;
    dead_index_execute(index, "DELETE FROM ends WHERE at_ms < ?2 AND heir NOT IN seen", SPAN_ABSENT,
                       now_ms - (has_space ? MAX_END_RETENTION_MS : MIN_END_RETENTION_MS));
    dead_index_execute(index, "DELETE FROM replays WHERE at_ms < ?2 AND heir NOT IN (SELECT heir FROM letters)",
                       SPAN_ABSENT, now_ms - MIN_END_RETENTION_MS);
}

bool dead_index_end_sweep(struct dead_index *index)
{
    index->has_failed |= !index->is_sweep_intact;
    /* A damaged entry of an SQL index could hide an intact row from lists and counts. */
    int64_t row_count = dead_index_query_number(index, "SELECT count(*) FROM letters WHERE heir > ''", SPAN_ABSENT);
    int64_t listed_count = dead_index_query_number(
        index, "SELECT count(*) FROM letters INDEXED BY in_order WHERE rank > '0'", SPAN_ABSENT);
    if (listed_count != row_count && !index->has_failed)
        dead_index_mark_damaged(index, "the index \"in_order\" does not match the table \"letters\"");
    expire_ends(index);
    if (row_count == 0 && !index->has_failed &&
        !dead_index_query_number(index, "SELECT true FROM announcements", SPAN_ABSENT))
        set_lost_period(index, 0, 0);
    dead_index_execute(index, "UPDATE state SET is_complete = true, is_new = false", SPAN_ABSENT, 0);
    bool has_ended_letter = dead_index_query_number(index, "SELECT true FROM seen JOIN ends USING (heir)", SPAN_ABSENT);
    if (!index->has_failed) {
        index->has_added |= !index->is_complete;
        index->is_complete = true;
        index->is_new = false;
        index->error.text[0] = '\0';
    }
    return has_ended_letter;
}

bool dead_index_mark_missing(struct dead_index *index, int64_t sweep_number)
{
    dead_index_execute(index,
                       "INSERT OR IGNORE INTO missing SELECT heir, rank, ?2, 0 FROM letters WHERE heir NOT IN seen"
                       " UNION ALL SELECT heir, rank, ?2, 0 FROM announcements",
                       SPAN_ABSENT, sweep_number);
    return !index->has_failed && sqlite3_changes(database_get_handle(index->database)) > 0;
}

bool dead_index_has_missing(struct dead_index *index)
{
    return dead_index_query_number(index, "SELECT true FROM missing", SPAN_ABSENT);
}

void dead_index_confirm_missing(struct dead_index *index, int64_t sweep_number)
{
    dead_index_execute(index, "UPDATE missing SET confirmation_count = confirmation_count + 1 WHERE sweep_number < ?2",
                       SPAN_ABSENT, sweep_number);
}

void dead_index_save_members(struct dead_index *index, struct span group, struct span members)
{
    AUTO_BUFFER saved = {};
    if (dead_index_read_members(index, group, &saved) && !span_equals(buffer_span(&saved), members))
        dead_index_insert_row(index, "REPLACE INTO groups VALUES (?1, CAST(?2 AS BLOB), ?3)",
                              (struct span[]){group, members}, 2);
}
