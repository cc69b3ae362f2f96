#include "gerouter/gerrit/event_merger.h"

#include <assert.h>

#include "common/lib/base/clock.h"
#include "common/lib/base/memory.h"
#include "common/lib/log/log.h"
#include "gerouter/gerrit/catch_up_db.h"

enum { BOOKMARK_VERSION = 1, UNWRITTEN_LIMIT = 16 << 20 };

struct event_merger {
    struct outbox *outbox;
    const struct gerrit *gerrit;
    const char *app_id;
    struct buffer version;
    struct submission_builder *builder;

    struct gerrit_position position;
    struct seen_events seen;
    struct catch_up_db *db;
    struct catch_up_db_mark prune_mark;
    bool is_holding, is_db_failing;
    struct buffer waiting; /* not yet in the database */
    /* Waiting events that could not be written, after the database's. If gerouter exits, a catch-up refetches them. */
    struct buffer unwritten;
    size_t released_size; /* of `unwritten` */
    struct buffer scratch;
    struct event_merger_counts counts;
};

static void write_bookmark(struct event_merger *merger)
{
    assert(merger->waiting.size == 0 && merger->seen.changes.size == 0); /* the mark must cover both */
    struct buffer *out = &merger->scratch;
    struct catch_up_db_mark mark = catch_up_db_get_mark(merger->db);
    buffer_clear(out);
    wire_add_number(out, BOOKMARK_VERSION);
    wire_add_number(out, (uint64_t)merger->position.first_s);
    wire_add_number(out, (uint64_t)merger->position.resume_s);
    wire_add_number(out, (uint64_t)merger->position.last_alive_ms);
    wire_add_number(out, merger->position.has_read);
    wire_add_number(out, (uint64_t)mark.changes);
    wire_add_number(out, (uint64_t)mark.released);
    wire_add_bytes(out, buffer_span(&merger->version));
    wire_add_number(out, (uint64_t)mark.last_waiting);
    if (!span_equals(buffer_span(out), outbox_get_bookmark(merger->outbox)))
        outbox_set_bookmark(merger->outbox, buffer_span(out));
}

static bool read_bookmark(struct event_merger *merger, const char *directory, struct error *error)
{
    struct wire_reader reader = {.rest = outbox_get_bookmark(merger->outbox)};
    if (reader.rest.size == 0)
        return true;
    if (wire_read_number(&reader) != BOOKMARK_VERSION)
        return error_set(error, "the Gerrit position in %s is in a later format: use a later release", directory);
    merger->position.first_s = wire_read_time(&reader);
    merger->position.resume_s = wire_read_time(&reader);
    merger->position.last_alive_ms = wire_read_time(&reader);
    merger->position.has_read = wire_read_number(&reader) != 0;
    merger->prune_mark.changes = wire_read_time(&reader);
    merger->prune_mark.released = wire_read_time(&reader);
    buffer_add(&merger->version, wire_read_bytes(&reader));
    merger->prune_mark.last_waiting = wire_read_time(&reader); /* 0 in a bookmark without this field */
    return true;
}

static void on_db_damage(void *context, struct damage damage)
{
    struct event_merger *merger = context;
    if (damage.lost_from_ms == 0)
        damage.lost_from_ms = merger->position.resume_s * SECOND_MS;
    outbox_report_damage(merger->outbox, &damage);
}

struct event_merger *event_merger_create(struct outbox *outbox, const struct gerrit *gerrit, const char *app_id,
                                         struct error *error)
{
    struct event_merger *merger = memory_new(sizeof *merger);
    const char *directory = outbox_get_directory(outbox);
    merger->outbox = outbox;
    if (read_bookmark(merger, directory, error))
        merger->db = catch_up_db_open(directory, merger->prune_mark, &merger->seen, on_db_damage, merger, error);
    if (!merger->db) {
        event_merger_destroy(merger);
        return nullptr;
    }
    catch_up_db_prune(merger->db, merger->prune_mark);
    event_merger_set_gerrit(merger, gerrit, app_id);
    return merger;
}

void event_merger_destroy(struct event_merger *merger)
{
    if (!merger)
        return;
    catch_up_db_close(merger->db);
    submission_builder_destroy(merger->builder);
    seen_events_free(&merger->seen);
    buffer_free(&merger->version);
    buffer_free(&merger->waiting);
    buffer_free(&merger->unwritten);
    buffer_free(&merger->scratch);
    free(merger);
}

void event_merger_set_gerrit(struct event_merger *merger, const struct gerrit *gerrit, const char *app_id)
{
    merger->gerrit = gerrit;
    merger->app_id = app_id;
    submission_builder_destroy(merger->builder);
    merger->builder = submission_builder_create(gerrit, app_id, buffer_span(&merger->version));
}

void event_merger_set_version(struct event_merger *merger, struct span version)
{
    buffer_set(&merger->version, version);
    event_merger_set_gerrit(merger, merger->gerrit, merger->app_id);
}

struct gerrit_position *event_merger_get_position(struct event_merger *merger)
{
    return &merger->position;
}

const struct event_merger_counts *event_merger_get_counts(const struct event_merger *merger)
{
    return &merger->counts;
}

static bool submit_event(struct event_merger *merger, const struct gerrit_event *event)
{
    const struct submission *submission = submission_builder_build(merger->builder, event, clock_get_wall_ms());
    if (!submission) {
        merger->counts.left_out++;
        return false;
    }
    merger->counts.events++;
    log_debug("gerrit %s: read %.*s %.*s", merger->gerrit->name, SPAN_PRINT(submission->event.name),
              SPAN_PRINT(submission->event.digest));
    outbox_submit(merger->outbox, submission, 1, nullptr, nullptr);
    return true;
}

static bool submit_text(struct event_merger *merger, struct span text, uint64_t number)
{
    struct gerrit_event event;
    if (!gerrit_event_parse(&event, text, nullptr))
        return false;
    event.number = number;
    return submit_event(merger, &event);
}

static bool try_write_db(struct event_merger *merger, struct span waiting)
{
    struct error error;
    bool is_written = catch_up_db_write(merger->db, &merger->seen, waiting, &error);
    if (!is_written && !merger->is_db_failing)
        log_error("gerrit %s: %s; until that disk has free space, a catch-up may repeat events on the exchange",
                  merger->gerrit->name, error.text);
    merger->is_db_failing = !is_written;
    return is_written;
}

static void write_db(struct event_merger *merger)
{
    struct span waiting = buffer_span(&merger->waiting);
    if (merger->seen.changes.size == 0 && waiting.size == 0)
        return;
    bool would_reorder = waiting.size > 0 && merger->unwritten.size > 0;
    if (would_reorder || !try_write_db(merger, waiting))
        buffer_add(&merger->unwritten, waiting);
    buffer_clear(&merger->seen.changes);
    buffer_clear(&merger->waiting);
}

void event_merger_save(struct event_merger *merger, int64_t needed_s)
{
    seen_events_trim(&merger->seen, needed_s);
    write_db(merger);
    write_bookmark(merger);
}

void event_merger_set_holding(struct event_merger *merger, bool is_holding)
{
    /* Changes for waiting events are stored separately, because they are committed regardless of the outbox. */
    write_db(merger);
    merger->is_holding = is_holding;
}

void event_merger_add_line(struct event_merger *merger, struct gerrit_event *line)
{
    if (!seen_events_add_line(&merger->seen, line))
        return;
    if (merger->is_holding || event_merger_get_waiting_size(merger) > 0)
        catch_up_db_add_waiting(&merger->waiting, line);
    else
        submit_event(merger, line);
}

void event_merger_start_page(struct event_merger *merger)
{
    seen_events_start_page(&merger->seen);
}

bool event_merger_add_row(struct event_merger *merger, struct gerrit_event *row)
{
    if (!seen_events_add_row(&merger->seen, row))
        return false;
    buffer_clear(&merger->scratch);
    gerrit_event_add_as_line(&merger->scratch, row);
    merger->counts.recovered += submit_text(merger, buffer_span(&merger->scratch), row->number);
    return true;
}

static size_t release_unwritten(struct event_merger *merger, int64_t before_s)
{
    struct gerrit_event event;
    struct span rest = span_after(buffer_span(&merger->unwritten), merger->released_size);
    if (!catch_up_db_next_waiting(&rest, &event) || event.key.created_s >= before_s)
        return 0;
    submit_text(merger, event.text, event.number);
    merger->released_size = merger->unwritten.size - rest.size;
    if (rest.size == 0) {
        buffer_free(&merger->unwritten);
        merger->released_size = 0;
    }
    return event.text.size;
}

size_t event_merger_release(struct event_merger *merger, int64_t before_s)
{
    struct gerrit_event event;
    if (merger->unwritten.size > 0 && catch_up_db_get_waiting_size(merger->db) == 0)
        return release_unwritten(merger, before_s);
    if (!catch_up_db_release(merger->db, before_s, &event))
        return 0;
    submit_text(merger, event.text, event.number);
    return event.text.size;
}

uint64_t event_merger_get_waiting_size(const struct event_merger *merger)
{
    assert(merger->released_size <= merger->unwritten.size);
    return catch_up_db_get_waiting_size(merger->db) + merger->unwritten.size - merger->released_size;
}

bool event_merger_is_full(const struct event_merger *merger)
{
    return merger->unwritten.size >= UNWRITTEN_LIMIT;
}

void event_merger_prune(struct event_merger *merger)
{
    if (outbox_is_full(merger->outbox)) /* the mark may not be durable yet */
        return;
    catch_up_db_prune(merger->db, merger->prune_mark);
    merger->prune_mark = catch_up_db_get_mark(merger->db);
}
