#include "webr-dispatch/recorder/deduplicator.h"

#include "common/lib/base/memory.h"

/* Each process start creates a new source and writer, so the least recently used marks are evicted. */
enum { MAX_MARKS = 256 };

struct high_water_mark {
    uint64_t owner, value, last_use;
};

void deduplicator_free(struct deduplicator *deduplicator)
{
    map_free(&deduplicator->sources, free);
    map_free(&deduplicator->writers, free);
}

static void evict_oldest_mark(struct map *marks)
{
    struct map_cursor cursor = {};
    struct high_water_mark *oldest = map_next(marks, &cursor);
    for (struct high_water_mark *mark; (mark = map_next(marks, &cursor));)
        oldest = mark->last_use < oldest->last_use ? mark : oldest;
    free(map_remove(marks, MAP_KEY(oldest->owner)));
}

static struct high_water_mark *get_or_create_mark(struct deduplicator *deduplicator, struct map *marks, uint64_t owner)
{
    struct high_water_mark *mark = map_get(marks, MAP_KEY(owner));
    if (!mark) {
        if (marks->count == MAX_MARKS)
            evict_oldest_mark(marks);
        mark = memory_new(sizeof *mark);
        mark->owner = owner;
        map_put(marks, MAP_KEY(owner), mark);
    }
    mark->last_use = ++deduplicator->use_count;
    return mark;
}

static bool advance_mark(struct deduplicator *deduplicator, struct map *marks, uint64_t owner, uint64_t value)
{
    struct high_water_mark *mark = get_or_create_mark(deduplicator, marks, owner);
    if (value <= mark->value)
        return false;
    mark->value = value;
    return true;
}

bool deduplicator_add_event(struct deduplicator *deduplicator, struct event_position position)
{
    return position.source == 0 ||
           advance_mark(deduplicator, &deduplicator->sources, position.source, position.sequence);
}

bool deduplicator_add_batch(struct deduplicator *deduplicator, uint64_t writer, uint64_t message_number)
{
    return message_number == 0 || advance_mark(deduplicator, &deduplicator->writers, writer, message_number);
}

static void save_marks(struct buffer *out, const struct map *marks)
{
    wire_add_number(out, marks->count);
    MAP_FOREACH (const struct high_water_mark, mark, marks) {
        wire_add_number(out, mark->owner);
        wire_add_number(out, mark->value);
    }
}

void deduplicator_save(struct buffer *out, const struct deduplicator *deduplicator)
{
    save_marks(out, &deduplicator->sources);
    save_marks(out, &deduplicator->writers);
}

static void restore_marks(struct wire_reader *reader, struct deduplicator *deduplicator, struct map *marks)
{
    for (uint64_t count = wire_read_number(reader); count > 0 && !reader->has_failed; count--) {
        struct high_water_mark *mark = get_or_create_mark(deduplicator, marks, wire_read_number(reader));
        mark->value = wire_read_number(reader);
    }
}

void deduplicator_restore(struct wire_reader *reader, struct deduplicator *deduplicator, uint64_t format_version)
{
    restore_marks(reader, deduplicator, &deduplicator->sources);
    if (format_version > 1)
        restore_marks(reader, deduplicator, &deduplicator->writers);
}
