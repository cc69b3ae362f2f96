#include "gerouter/gerrit/seen_events.h"

#include <sys/param.h>

#include "common/lib/base/memory.h"
#include "common/lib/base/wire.h"

/* Stored on disk: do not renumber. */
enum seen_change { CHANGE_LINE = 0, CHANGE_ROW = 1, CHANGE_LINE_OF_ROW = 2 };

struct seen_count {
    uint32_t accepted;
    uint32_t unstreamed; /* accepted from the log, and not yet seen on the stream */
    uint32_t on_page;
    uint64_t page;
};

void seen_events_free(struct seen_events *seen)
{
    map_free(&seen->counts, free);
    buffer_free(&seen->changes);
}

static struct seen_count *get_or_create_count(struct seen_events *seen, struct gerrit_event_key key)
{
    return map_get_or_create(&seen->counts, MAP_KEY(key), sizeof(struct seen_count));
}

static void apply_change(struct seen_count *count, uint64_t change)
{
    if (change == CHANGE_LINE_OF_ROW) {
        count->unstreamed -= count->unstreamed > 0;
    } else {
        count->accepted++;
        count->unstreamed += change == CHANGE_ROW;
    }
}

void seen_events_restore(struct seen_events *seen, struct span changes)
{
    for (struct wire_reader reader = {.rest = changes}; reader.rest.size > 0 && !reader.has_failed;) {
        struct gerrit_event_key key = {.created_s = wire_read_time(&reader)};
        key.fingerprint = wire_read_number(&reader);
        uint64_t change = wire_read_number(&reader);
        if (!reader.has_failed && key.created_s > seen->horizon_s)
            apply_change(get_or_create_count(seen, key), change);
    }
}

static void record_change(struct seen_events *seen, struct seen_count *count, struct gerrit_event *event,
                          enum seen_change change)
{
    apply_change(count, change);
    event->number = count->accepted;
    if (seen->changes.size == 0 || event->key.created_s > seen->latest_change_s)
        seen->latest_change_s = event->key.created_s;
    wire_add_number(&seen->changes, (uint64_t)event->key.created_s);
    wire_add_number(&seen->changes, event->key.fingerprint);
    wire_add_number(&seen->changes, change);
}

bool seen_events_add_line(struct seen_events *seen, struct gerrit_event *line)
{
    line->number = GERRIT_EVENT_UNNUMBERED;
    if (line->key.created_s <= seen->horizon_s)
        return true;
    struct seen_count *count = get_or_create_count(seen, line->key);
    bool is_new = count->unstreamed == 0;
    record_change(seen, count, line, is_new ? CHANGE_LINE : CHANGE_LINE_OF_ROW);
    return is_new;
}

bool seen_events_add_row(struct seen_events *seen, struct gerrit_event *row)
{
    if (row->key.created_s <= seen->horizon_s)
        return false;
    struct seen_count *count = get_or_create_count(seen, row->key);
    count->on_page = count->page == seen->page ? count->on_page + 1 : 1;
    count->page = seen->page;
    if (count->on_page <= count->accepted)
        return false;
    record_change(seen, count, row, CHANGE_ROW);
    return true;
}

void seen_events_start_page(struct seen_events *seen)
{
    seen->page++;
}

static int64_t get_created_second(const struct map_cursor *cursor)
{
    struct gerrit_event_key key;
    memcpy(&key, cursor->key.data, sizeof key);
    return key.created_s;
}

static int compare_seconds(const void *a, const void *b)
{
    int64_t first = *(const int64_t *)a, second = *(const int64_t *)b;
    return (first > second) - (first < second);
}

static int64_t get_median_second(const struct seen_events *seen)
{
    AUTO_FREE int64_t *seconds = memory_new(seen->counts.count * sizeof *seconds);
    size_t count = 0;
    for (struct map_cursor cursor = {}; map_next(&seen->counts, &cursor);)
        seconds[count++] = get_created_second(&cursor);
    qsort(seconds, count, sizeof *seconds, compare_seconds);
    return seconds[count / 2];
}

void seen_events_trim(struct seen_events *seen, int64_t needed_s)
{
    if (seen->counts.count <= SEEN_EVENTS_CAPACITY + seen->excess)
        return;
    int64_t median_s = get_median_second(seen);
    seen->horizon_s = MAX(seen->horizon_s, MIN(median_s, needed_s - 1));
    for (struct map_cursor cursor = {}; map_next(&seen->counts, &cursor);)
        if (get_created_second(&cursor) <= seen->horizon_s)
            free(map_remove(&seen->counts, cursor.key));
    seen->excess = seen->counts.count > SEEN_EVENTS_CAPACITY / 2 ? seen->counts.count - SEEN_EVENTS_CAPACITY / 2 : 0;
}
