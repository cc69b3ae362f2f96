#include "webr-dispatch/dead/dead_index_row.h"

#include <inttypes.h>

#include "common/lib/base/memory.h"
#include "webr-dispatch/dead/replay_id.h"

enum { ANNOUNCEMENT_COLUMN_COUNT = 5 };

void dead_index_row_decode_message(const struct message *message, struct dead_letter *letter,
                                   struct occurrence_id *id_storage)
{
    if (dead_letter_decode(message, letter))
        return;
    *letter = dead_letter_make_unreadable(message->body, SPAN(""), "it is not a dead letter that this release can read",
                                          id_storage);
    letter->delivery.event.accepted_ms = letter->last_attempt_ms = 0;
}

/* Ranks of format version 1 are the last 64 characters alone, so they sort before both prefixes. */
void dead_index_row_format_rank(struct buffer *rank, const struct dead_letter *letter, struct span replay_id)
{
    const struct event *event = &letter->delivery.event;
    struct delivery_number number = letter->delivery.number;
    if (number.epoch != 0)
        buffer_format(rank, "n%016" PRIx64 "%016" PRIx64, number.epoch, number.value);
    else
        buffer_format(rank, "m%016" PRIx64, event->position.sequence);
    const uint64_t time_mask = (UINT64_C(1) << 48) - 1;
    buffer_format(rank, "%012" PRIx64 "%016" PRIx64 "%016" PRIx64 "%012" PRIx64 "%.8s",
                  (uint64_t)event->accepted_ms & time_mask, event->position.source, event->position.sequence,
                  (uint64_t)letter->last_attempt_ms & time_mask, replay_id.data);
}

void dead_index_row_free(struct dead_index_row *row)
{
    buffer_free(&row->replay_id);
    buffer_free(&row->rank);
    buffer_free(&row->copy);
    buffer_free(&row->headers);
    buffer_free(&row->body);
}

bool dead_index_row_read(struct dead_index *index, sqlite3_stmt *query, struct dead_index_row *row)
{
    if (!dead_index_verify_row(index, query))
        return false;
    row->is_announced_only = sqlite3_column_count(query) == ANNOUNCEMENT_COLUMN_COUNT;
    int headers_column = row->is_announced_only ? 2 : 5;
    buffer_set(&row->replay_id, database_get_column(query, 0));
    buffer_set(&row->rank, database_get_column(query, 1));
    buffer_set(&row->headers, database_get_column(query, headers_column));
    buffer_set(&row->body, database_get_column(query, headers_column + 1));
    buffer_set(&row->copy, row->is_announced_only ? SPAN(COPY_BODILESS) : database_get_column(query, 7));
    row->message = (struct message){.headers = buffer_span(&row->headers), .body = buffer_span(&row->body)};
    dead_index_row_decode_message(&row->message, &row->letter, &row->id_storage);
    return true;
}

static bool find_row(struct dead_index *index, const char *sql, struct span replay_id, struct dead_index_row *row)
{
    sqlite3_stmt *query = dead_index_prepare(index, sql, replay_id, 0);
    bool is_found = dead_index_step(index, query) && dead_index_row_read(index, query, row);
    sqlite3_reset(query);
    return is_found;
}

bool dead_index_row_find(struct dead_index *index, struct span replay_id, struct dead_index_row *row)
{
    return find_row(index, "SELECT " LETTER_COLUMNS " FROM letters WHERE heir = ?1", replay_id, row) ||
           find_row(index, "SELECT * FROM announcements WHERE heir = ?1", replay_id, row);
}

bool dead_index_row_has_copy_kind(const struct dead_index_row *row, const char *copy)
{
    return span_equals(buffer_span(&row->copy), span_of(copy));
}

bool dead_index_row_has_verified_body(const struct dead_index_row *row)
{
    return dead_index_row_has_copy_kind(row, COPY_WHOLE) || dead_index_row_has_copy_kind(row, COPY_DERIVED);
}

void dead_index_row_write(struct dead_index *index, const struct message *message, struct span rank, const char *copy)
{
    struct dead_letter letter;
    struct occurrence_id id_storage;
    dead_index_row_decode_message(message, &letter, &id_storage);
    struct record record = dead_letter_make_record(&letter);
    struct occurrence_id id = delivery_get_webhook_id(record.occurrence_id, record.route, record.generation),
                         replay_id = replay_id_compute(&record);
    AUTO_BUFFER storage = {}, size = {};
    struct message stored = *message;
    if (strcmp(copy, COPY_BODILESS) == 0) {
        letter.delivery.event.body = SPAN("");
        dead_letter_encode(&letter, &storage, &stored);
    }
    buffer_format(&size, "%zu", message->body.size);
    const struct span columns[] = {occurrence_id_span(&replay_id),
                                   rank,
                                   occurrence_id_span(&id),
                                   record.occurrence_id,
                                   letter.destination,
                                   stored.headers,
                                   stored.body,
                                   span_of(copy),
                                   buffer_span(&size)};
    dead_index_insert_row(
        index,
        "REPLACE INTO letters VALUES ((SELECT serial FROM letters WHERE heir = ?1), ?1, ?2, ?3, ?4, ?5,"
        "                             CAST(?6 AS BLOB), CAST(?7 AS BLOB), ?8, ?9, ?10)",
        columns, COUNT_OF(columns));
}
