/* dead_index_query.c: lists, counts and looks up the dead letters in the index. */
#include "webr-dispatch/dead/dead_index_row.h"

#include <sys/param.h>

#define SELECTED                                                                                                       \
    " FROM letters INDEXED BY in_order WHERE rank > ?1"                                                                \
    " AND substr(rank, -64, 12) BETWEEN printf('%012x', ?2) AND printf('%012x', ?3)"                                   \
    " AND (?4 = '' OR destination = ?4) AND (?5 = 0 OR serial <= ?5)"                                                  \
    " AND (?6 = '' OR id IN (SELECT value FROM json_each(?6)) OR event_id IN (SELECT value FROM json_each(?6)))"       \
    " AND (?7 = 0 OR EXISTS (SELECT 1 FROM replays WHERE replays.heir = letters.heir AND is_ours AND at_ms < ?7))"

static sqlite3_stmt *select_letters(struct dead_index *index, const char *sql,
                                    const struct dead_letter_selection *selection)
{
    const int64_t latest_ms = (INT64_C(1) << 48) - 1;
    int64_t since_ms = MIN(selection->since_ms, latest_ms);
    int64_t until_ms = selection->until_ms ? MIN(selection->until_ms, latest_ms) : latest_ms;
    return DATABASE_PREPARE(index->database, sql, SQL_TEXT(selection->after), SQL_INT(MAX(since_ms, 0)),
                            SQL_INT(until_ms), SQL_TEXT(selection->destination), SQL_INT(selection->last_serial),
                            SQL_TEXT(selection->ids), SQL_INT(selection->replayed_before_ms));
}

bool dead_index_visit(struct dead_index *index, const struct dead_letter_selection *selection,
                      bool (*visit)(void *context, const struct listed_dead_letter *listed), void *context,
                      struct error *error)
{
    if (!dead_index_check_complete(index, error))
        return false;
    uint64_t failure_count = index->failure_count;
    sqlite3_stmt *query = select_letters(index, "SELECT " LETTER_COLUMNS SELECTED " ORDER BY rank", selection);
    struct dead_index_row row = {};
    for (bool should_continue = true;
         should_continue && dead_index_step(index, query) && dead_index_row_read(index, query, &row);) {
        const struct delivery *delivery = &row.letter.delivery;
        struct listed_dead_letter listed = {
            .letter = row.letter,
            .id = delivery_get_webhook_id(delivery->event.id, delivery->route, delivery->replay_generation),
            .rank = buffer_span(&row.rank),
            .is_replaying =
                dead_index_query_number(index, "SELECT true FROM replays WHERE heir = ?1", buffer_span(&row.replay_id)),
            .has_body = dead_index_row_has_verified_body(&row)};
        should_continue = index->failure_count == failure_count && visit(context, &listed);
    }
    sqlite3_reset(query);
    dead_index_row_free(&row);
    return index->failure_count == failure_count ||
           error_set(error, "cannot read the dead letters: %s", index->error.text);
}

static int64_t fetch_if_known(struct dead_index *index, sqlite3_stmt *query)
{
    uint64_t failure_count = index->failure_count;
    int64_t number = dead_index_fetch_number(index, query);
    return (index->is_complete || index->is_new) && index->failure_count == failure_count ? number : DEAD_INDEX_UNKNOWN;
}

int64_t dead_index_count(struct dead_index *index, const struct dead_letter_selection *selection)
{
    return fetch_if_known(index, select_letters(index, "SELECT count(*)" SELECTED, selection));
}

int64_t dead_index_count_by_destination(struct dead_index *index, struct span destination)
{
    return fetch_if_known(
        index, dead_index_prepare(index, "SELECT count(*) FROM letters WHERE destination = ?1", destination, 0));
}

int64_t dead_index_count_all(struct dead_index *index)
{
    return fetch_if_known(index, database_get_statement(index->database, "SELECT count(*) FROM letters"));
}

int64_t dead_index_get_last_serial(struct dead_index *index)
{
    return fetch_if_known(index, database_get_statement(index->database, "SELECT max(serial) FROM letters"));
}

bool dead_index_has_own_replays(struct dead_index *index)
{
    return dead_index_query_number(
        index, "SELECT true FROM replays CROSS JOIN letters USING (heir) WHERE is_ours LIMIT 1", SPAN_ABSENT);
}

bool dead_index_find_event(struct dead_index *index, struct span id, struct buffer *event_id, struct error *error)
{
    uint64_t failure_count = index->failure_count;
    sqlite3_stmt *query = dead_index_prepare(index, "SELECT event_id FROM letters WHERE id = ?1", id, 0);
    if (dead_index_step(index, query))
        buffer_add(event_id, database_get_column(query, 0));
    sqlite3_reset(query);
    return index->failure_count == failure_count ||
           error_set(error, "cannot read the dead letters: %s", index->error.text);
}

bool dead_index_read_letter(struct dead_index *index, struct span replay_id, struct buffer *pack)
{
    struct dead_index_row row = {};
    bool is_found = dead_index_row_find(index, replay_id, &row) && dead_index_row_has_verified_body(&row);
    if (is_found)
        buffer_add(pack, row.message.body);
    dead_index_row_free(&row);
    return is_found;
}

bool dead_index_read_members(struct dead_index *index, struct span group, struct buffer *members)
{
    uint64_t failure_count = index->failure_count;
    sqlite3_stmt *query = dead_index_prepare(index, "SELECT * FROM groups WHERE name = ?1", group, 0);
    if (dead_index_step(index, query) && dead_index_verify_row(index, query))
        buffer_add(members, database_get_column(query, 1));
    sqlite3_reset(query);
    return index->failure_count == failure_count;
}

bool dead_index_visit_missing(struct dead_index *index, struct span after_rank, bool is_announced_only,
                              bool (*visit)(void *context, const struct missing_dead_letter *missing), void *context)
{
    uint64_t failure_count = index->failure_count;
    sqlite3_stmt *query = dead_index_prepare(
        index,
        "SELECT heir, rank, confirmation_count FROM missing WHERE rank > ?1 AND confirmation_count > 0"
        " AND (NOT ?2 OR heir IN (SELECT heir FROM announcements)) ORDER BY rank",
        after_rank, is_announced_only);
    struct dead_index_row row = {};
    for (bool should_continue = true; should_continue && dead_index_step(index, query);) {
        struct span replay_id = database_get_column(query, 0);
        if (dead_index_row_find(index, replay_id, &row))
            should_continue = visit(
                context, &(struct missing_dead_letter){replay_id, database_get_column(query, 1), row.message,
                                                       .has_body = !dead_index_row_has_copy_kind(&row, COPY_BODILESS),
                                                       .is_announced_only = row.is_announced_only,
                                                       .confirmation_count = sqlite3_column_int(query, 2)});
    }
    sqlite3_reset(query);
    dead_index_row_free(&row);
    return index->failure_count == failure_count;
}

void dead_index_request_bodies(struct dead_index *index, const struct dead_letter_selection *selection)
{
    dead_index_execute(index, "DELETE FROM requests", SPAN_ABSENT, 0);
    if (selection) {
        sqlite3_stmt *query = select_letters(
            index, "SELECT heir, max(CAST(size AS INTEGER), length(body))" SELECTED " ORDER BY rank", selection);
        for (uint64_t size = 0; size < dead_index_get_request_size(index) && dead_index_step(index, query);) {
            dead_index_execute(index, "INSERT OR IGNORE INTO requests VALUES (?1)", database_get_column(query, 0), 0);
            size += (uint64_t)sqlite3_column_int64(query, 1);
        }
        sqlite3_reset(query);
    }
    dead_index_commit(index);
    index->handlers.bodies_requested(index->handlers.context);
}
