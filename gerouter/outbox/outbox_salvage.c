#include "gerouter/outbox/outbox_salvage.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/vector.h"
#include "gerouter/outbox/key_scan.h"

enum { TRANSACTION_SIZE = 4 << 20 };

struct fragment_location {
    uint64_t stream_offset, serial;
    int descriptor;
    uint32_t size;
    int64_t file_offset;
};

struct frame_scan {
    int descriptor;
    VECTOR(struct fragment_location) locations;
    struct outbox_state state; /* the newest found; its `serial` is 0 for none */
    struct outbox_position retained;
};

struct outbox_salvage_writer {
    struct outbox_file *target;
    struct outbox_batches batches;
    size_t size;
    struct damage *damage;
    uint64_t next_index;
    int64_t last_accepted_ms;
    bool is_after_loss;
};

static void on_frame(void *context, struct span frame, int64_t file_offset)
{
    struct frame_scan *scan = context;
    struct outbox_fragment fragment;
    struct outbox_state state = {};
    if (outbox_frame_decode_fragment(frame, &fragment)) {
        struct fragment_location location = {fragment.offset, fragment.serial, scan->descriptor, (uint32_t)frame.size,
                                             file_offset};
        vector_push(&scan->locations, location);
        if (fragment.retained.offset > scan->retained.offset)
            scan->retained = fragment.retained;
    } else if (outbox_frame_decode_state(frame, &state) && state.serial > scan->state.serial) {
        outbox_frame_decode_state(frame, &scan->state);
    }
    outbox_frame_free_state(&state);
}

static void scan_file(struct frame_scan *scan, int descriptor)
{
    scan->descriptor = descriptor;
    outbox_frame_scan_file(descriptor, on_frame, scan);
}

static void free_scan(struct frame_scan *scan)
{
    vector_free(&scan->locations);
    outbox_frame_free_state(&scan->state);
}

uint64_t outbox_salvage_find_commit_count(int descriptor)
{
    struct frame_scan scan = {};
    scan_file(&scan, descriptor);
    uint64_t commit_count = scan.state.commit_count;
    free_scan(&scan);
    return commit_count;
}

/* By offset, and the newest first. */
static int compare_locations(const void *left, const void *right)
{
    const struct fragment_location *a = left, *b = right;
    if (a->stream_offset != b->stream_offset)
        return a->stream_offset < b->stream_offset ? -1 : 1;
    return (a->serial < b->serial) - (a->serial > b->serial);
}

static void add_loss(struct outbox_salvage_writer *writer, uint64_t event_count)
{
    if (event_count == 0)
        return;
    if (writer->damage->lost_count == 0)
        writer->damage->lost_from_ms = writer->last_accepted_ms;
    writer->damage->lost_count += event_count;
    writer->is_after_loss = true;
}

static void skip_to_index(struct outbox_salvage_writer *writer, uint64_t event_index)
{
    add_loss(writer, event_index > writer->next_index ? event_index - writer->next_index : 0);
    writer->next_index = event_index;
}

static void add_time(struct outbox_salvage_writer *writer, int64_t accepted_ms)
{
    if (writer->is_after_loss)
        writer->damage->lost_until_ms = accepted_ms;
    writer->is_after_loss = false;
    writer->last_accepted_ms = accepted_ms;
}

static bool flush_batches(struct outbox_salvage_writer *writer, struct error *error)
{
    bool is_written = outbox_file_write(writer->target, &writer->batches, 0, 0, error);
    outbox_batches_clear(&writer->batches);
    writer->size = 0;
    return is_written;
}

/* Copies the whole events at the start of `records`. */
static bool add_events(struct outbox_salvage_writer *writer, int64_t batch_number, struct span records,
                       struct error *error)
{
    struct outbox_batch *batch = TAILQ_LAST(&writer->batches, outbox_batches);
    if (!batch || batch->number != batch_number) {
        if (writer->size >= TRANSACTION_SIZE && !flush_batches(writer, error))
            return false;
        batch = outbox_batch_create(batch_number);
        TAILQ_INSERT_TAIL(&writer->batches, batch, link);
    }
    for (struct submission submission; outbox_batch_next(&records, &submission); writer->next_index++) {
        size_t size_before = batch->records.size;
        outbox_batch_add(batch, &submission);
        writer->size += batch->records.size - size_before;
        add_time(writer, submission.event.accepted_ms);
    }
    return true;
}

/* `run` is the data of consecutive fragments of one batch, from `first` on. */
static bool add_run(struct outbox_salvage_writer *writer, const struct outbox_fragment *first, struct span run,
                    struct error *error)
{
    uint64_t partial_size = first->next_event.offset - first->offset;
    if (partial_size >= run.size)
        return true;
    skip_to_index(writer, first->next_event.event_index);
    return add_events(writer, first->batch_number, span_after(run, partial_size), error);
}

/* Free pages and the write-ahead log hold stale copies, deleted fragments, and rolled-back fragments. A rolled-back
 * fragment has a lower serial than the fragment that took its offset. */
static bool copy_fragments(struct outbox_salvage_writer *writer, struct frame_scan *scan, uint64_t start_offset,
                           uint64_t end_offset, struct error *error)
{
    struct fragment_location *locations = scan->locations.items;
    size_t count = scan->locations.count;
    if (count > 0)
        qsort(locations, count, sizeof *locations, compare_locations);
    AUTO_BUFFER run = {};
    struct outbox_fragment first = {}, fragment;
    uint64_t offset = start_offset, serial = 0, event_index = 0;
    bool is_ok = true;
    for (size_t i = 0; is_ok && i < count && locations[i].stream_offset < end_offset; i++) {
        const struct fragment_location *location = &locations[i];
        char frame[FRAME_MAX_SIZE];
        if (location->stream_offset < offset || location->serial < serial ||
            pread(location->descriptor, frame, location->size, location->file_offset) != location->size ||
            !outbox_frame_decode_fragment((struct span){frame, location->size}, &fragment))
            continue;
        if (run.size == 0 || fragment.offset != offset || fragment.serial != serial ||
            fragment.batch_number != first.batch_number) {
            is_ok = add_run(writer, &first, buffer_span(&run), error);
            buffer_clear(&run);
            first = fragment;
        }
        buffer_add(&run, fragment.data);
        offset = fragment.offset + fragment.data.size;
        serial = fragment.serial;
        event_index = fragment.next_event.event_index;
    }
    is_ok = is_ok && add_run(writer, &first, buffer_span(&run), error);
    skip_to_index(writer, MAX(writer->next_index, event_index));
    return is_ok;
}

static sqlite3_stmt *prepare_query(sqlite3 *handle, const char *sql)
{
    sqlite3_stmt *query = nullptr;
    sqlite3_prepare_v2(handle, sql, -1, &query, nullptr);
    return query;
}

static void copy_version1_notes(sqlite3 *handle, struct outbox_state *state)
{
    sqlite3_stmt *query = prepare_query(handle, "SELECT name = 'broker', value FROM notes");
    while (sqlite3_step(query) == SQLITE_ROW)
        buffer_add(sqlite3_column_int(query, 0) ? &state->broker : &state->bookmark, database_get_column(query, 1));
    sqlite3_finalize(query);
}

/* Version 1 rows are not frames, so only SQLite can find them. An unreachable row counts as one event. */
static bool copy_version1_batches(struct outbox_salvage_writer *writer, sqlite3 *handle, bool *has_skipped,
                                  struct error *error)
{
    sqlite3_stmt *keys = prepare_query(handle, "SELECT number FROM batches WHERE number > ? ORDER BY 1");
    sqlite3_stmt *counts = prepare_query(handle, "SELECT count FROM batches WHERE number = ?");
    sqlite3_stmt *records = prepare_query(handle, "SELECT records FROM batches WHERE number = ?");
    bool is_ok = true, is_gap = false;
    for (int64_t number = 0, previous = 0; is_ok && key_scan_find_next(keys, &number, &is_gap); previous = number) {
        add_loss(writer, !is_gap ? 0 : previous > 0 ? (uint64_t)(number - previous - 1) : 1);
        *has_skipped |= is_gap;
        is_gap = false;
        sqlite3_bind_int64(counts, 1, number);
        sqlite3_bind_int64(records, 1, number);
        uint64_t end_index =
            writer->next_index + (sqlite3_step(counts) == SQLITE_ROW ? (uint64_t)sqlite3_column_int64(counts, 0) : 1);
        if (sqlite3_step(records) == SQLITE_ROW)
            is_ok = add_events(writer, number, database_get_column(records, 0), error);
        skip_to_index(writer, end_index);
        sqlite3_reset(counts);
        sqlite3_reset(records);
    }
    add_loss(writer, is_gap && writer->next_index > 0);
    *has_skipped |= is_gap;
    sqlite3_finalize(keys);
    sqlite3_finalize(counts);
    sqlite3_finalize(records);
    return is_ok;
}

/* A file that was damaged before or during its conversion has version 1 rows. They follow its fragments. */
static bool copy_version1_rows(struct outbox_salvage_writer *writer, const char *path, bool has_state,
                               bool *is_count_exact, struct error *error)
{
    sqlite3 *handle;
    sqlite3_open_v2(path, &handle, SQLITE_OPEN_READONLY, nullptr);
    bool has_skipped = false;
    uint64_t index_before = writer->next_index;
    writer->next_index = 0;
    bool is_ok = copy_version1_batches(writer, handle, &has_skipped, error);
    if (writer->next_index > 0)
        *is_count_exact = !has_skipped;
    writer->next_index += index_before;
    if (!has_state)
        copy_version1_notes(handle, &writer->target->state);
    sqlite3_close(handle);
    return is_ok;
}

bool outbox_salvage_copy_events(const struct outbox_salvage_source *source, struct outbox_file *target,
                                struct damage *damage, bool *is_count_exact, struct error *error)
{
    struct frame_scan scan = {};
    for (size_t i = 0; i < SALVAGE_FILE_COUNT; i++)
        scan_file(&scan, source->descriptors[i]);
    const struct outbox_state *state = source->file ? &source->file->state : &scan.state;
    struct outbox_position start = source->file                                 ? source->file->cursor
                                   : scan.retained.offset > state->start.offset ? scan.retained
                                                                                : state->start;
    target->state.sequence_limit = state->sequence_limit;
    buffer_add(&target->state.bookmark, buffer_span(&state->bookmark));
    buffer_add(&target->state.broker, buffer_span(&state->broker));
    bool has_state = *is_count_exact = state->serial > 0;

    struct outbox_salvage_writer writer = {
        .target = target, .damage = damage, .next_index = start.event_index, .last_accepted_ms = state->oldest_ms};
    TAILQ_INIT(&writer.batches);
    bool is_ok = (!source->held || outbox_file_write(target, source->held, 0, INT64_MAX, error)) &&
                 copy_fragments(&writer, &scan, start.offset, source->file ? state->end.offset : UINT64_MAX, error);
    skip_to_index(&writer, MAX(writer.next_index, state->end.event_index));
    is_ok = is_ok && (source->file || copy_version1_rows(&writer, source->path, has_state, is_count_exact, error)) &&
            flush_batches(&writer, error);
    add_time(&writer, has_state ? MAX(state->newest_ms, writer.last_accepted_ms) : clock_get_wall_ms());
    outbox_batches_clear(&writer.batches);
    free_scan(&scan);
    return is_ok;
}
