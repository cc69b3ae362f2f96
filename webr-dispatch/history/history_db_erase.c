/* history_db_erase.c: rewrites the chunks holding one event's body, headers and reply excerpts, and scrubs the file. */
#include "common/lib/base/compression.h"
#include "common/lib/base/memory.h"
#include "webr-dispatch/history/history_db_internal.h"

struct erasure {
    struct history_db *db;
    struct span event_id;
    enum series series;
    struct error *error;
    bool is_ok;
};

/* Appends `item` without the data to erase. Returns false, and appends nothing, if `item` has no such data. */
static bool add_erased_item(const struct erasure *erasure, struct span item, struct chunk *chunk)
{
    struct stored_event stored;
    struct record record;
    if (erasure->series == SERIES_EVENTS) {
        if (!chunk_read_event(item, &stored) || !span_equals(stored.event.id, erasure->event_id) ||
            chunk_is_erased(&stored.event))
            return false;
        chunk_add_erased_event(chunk, &stored);
        return true;
    }
    if (!record_decode(item, &record) || !span_equals(record.occurrence_id, erasure->event_id) ||
        record.detail.size == 0 || span_equals(record.detail, SPAN(CHUNK_ERASED)))
        return false;
    record.detail = SPAN(CHUNK_ERASED);
    chunk_add_record(chunk, &record);
    return true;
}

static bool rewrite_chunk(struct erasure *erasure, int64_t number)
{
    struct history_db *db = erasure->db;
    AUTO_BUFFER items = {}, compressed = {};
    struct chunk rewritten = {};
    sqlite3_stmt *query = history_db_prepare(
        db, "SELECT " CHUNK_COLUMNS " FROM chunks WHERE key BETWEEN ?1 AND ?1 + ?2 ORDER BY key DESC LIMIT 1",
        get_series_base(erasure->series), number);
    bool is_ok = history_db_step(db, query) && history_db_read_chunk(db, query, &items) > 0;
    int64_t key = sqlite3_column_int64(query, 0), stored_ms = sqlite3_column_int64(query, 1);
    sqlite3_reset(query);
    for (struct span rest = buffer_span(&items), item; is_ok && chunk_read_next_item(&rest, &item);)
        if (!add_erased_item(erasure, item, &rewritten))
            chunk_add_item(&rewritten, item);
    if (is_ok && !span_equals(buffer_span(&rewritten.bytes), buffer_span(&items))) {
        compression_add(&compressed, buffer_span(&rewritten.bytes));
        is_ok = history_db_insert_chunk(db, key, stored_ms, buffer_span(&compressed), erasure->error);
    }
    buffer_free(&rewritten.bytes);
    return is_ok;
}

static bool may_have_event(void *context, const struct skip_index *skip_index)
{
    return skip_index_may_have(skip_index, FACET_ID, ((const struct erasure *)context)->event_id);
}

static bool erase_item(void *context, int64_t number, struct span item)
{
    struct erasure *erasure = context;
    struct chunk scratch = {};
    if (add_erased_item(erasure, item, &scratch))
        erasure->is_ok = rewrite_chunk(erasure, number);
    buffer_free(&scratch.bytes);
    return erasure->is_ok;
}

bool history_db_erase(struct history_db *db, struct span event_id, struct error *error)
{
    struct erasure erasure = {db, event_id, .error = error, .is_ok = true};
    for (; erasure.is_ok && erasure.series < SERIES_COUNT; erasure.series++)
        history_db_scan(db, &(struct history_scan){erasure.series, .times = EXTENT_ALL, .may_match = may_have_event,
                                                   .visit = erase_item, .context = &erasure});
    return !history_db_take_failure(db, error) && erasure.is_ok && database_scrub(db->database, error);
}
