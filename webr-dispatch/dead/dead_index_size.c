/* dead_index_size.c: keeps dead.db within its size limit. */
#include "webr-dispatch/dead/dead_index_row.h"

/* Bounds how long one compaction blocks the event loop. */
enum { EVICTIONS_PER_STEP = 256, EVICTED_BYTES_PER_STEP = 16 << 20 };

void dead_index_set_max_size(struct dead_index *index, uint64_t max_size)
{
    index->max_size = max_size;
}

uint64_t dead_index_get_request_size(const struct dead_index *index)
{
    return index->max_size / 4;
}

static bool has_space_for(struct dead_index *index, size_t size)
{
    int64_t page_count = dead_index_query_number(index, "PRAGMA page_count", SPAN_ABSENT) -
                         dead_index_query_number(index, "PRAGMA freelist_count", SPAN_ABSENT);
    int64_t used_size = page_count * dead_index_query_number(index, "PRAGMA page_size", SPAN_ABSENT);
    return (uint64_t)used_size + size <= index->max_size - dead_index_get_request_size(index);
}

bool dead_index_can_store_body(struct dead_index *index, struct span replay_id, size_t size)
{
    return has_space_for(index, size) ||
           dead_index_query_number(index, "SELECT true FROM requests WHERE heir = ?1", replay_id);
}

/* Evicts the highest ranks first. A body that the broker no longer has is the only copy, and is never evicted. */
static bool evict_bodies(struct dead_index *index)
{
    struct dead_index_row row = {};
    size_t evicted_size = 0;
    bool is_evicted = true;
    for (int i = 0; is_evicted && i < EVICTIONS_PER_STEP && evicted_size < EVICTED_BYTES_PER_STEP; i++) {
        sqlite3_stmt *query = database_get_statement(
            index->database, "SELECT " LETTER_COLUMNS " FROM letters INDEXED BY with_body WHERE copy = 'whole'"
                             " AND heir IN seen AND heir NOT IN requests ORDER BY rank DESC");
        is_evicted =
            !has_space_for(index, 0) && dead_index_step(index, query) && dead_index_row_read(index, query, &row);
        sqlite3_reset(query);
        if (is_evicted)
            dead_index_row_write(index, &row.message, buffer_span(&row.rank), COPY_BODILESS);
        evicted_size += row.body.size;
    }
    dead_index_row_free(&row);
    return is_evicted;
}

bool dead_index_compact(struct dead_index *index)
{
    bool has_more = evict_bodies(index);
    if (dead_index_query_number(index, "PRAGMA freelist_count", SPAN_ABSENT) > 0)
        dead_index_execute(index, "PRAGMA incremental_vacuum(2048)", SPAN_ABSENT, 0);
    if (!dead_index_commit(index))
        return false;
    if (has_more || dead_index_query_number(index, "PRAGMA freelist_count", SPAN_ABSENT) > 0)
        return true;
    /* The file itself shrinks only at a checkpoint. */
    dead_index_query_number(index, "PRAGMA wal_checkpoint(TRUNCATE)", SPAN_ABSENT);
    return false;
}
