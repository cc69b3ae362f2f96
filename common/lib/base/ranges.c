#include "common/lib/base/ranges.h"

#include <assert.h>
#include <sys/param.h>

#include "common/lib/base/memory.h"
#include "common/lib/base/wire.h"

void ranges_free(struct ranges *ranges)
{
    free(ranges->items);
    *ranges = (struct ranges){};
}

static size_t find_first_reaching(const struct ranges *ranges, uint64_t number)
{
    size_t low = 0, high = ranges->count;
    while (low < high) {
        size_t middle = low + (high - low) / 2;
        if (ranges->items[middle].through < number)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

static void reserve_item(struct ranges *ranges)
{
    if (ranges->count < ranges->capacity)
        return;
    ranges->capacity = ranges->capacity * 2 + 2;
    ranges->items = memory_resize(ranges->items, ranges->capacity * sizeof *ranges->items);
}

void ranges_add(struct ranges *ranges, struct range range)
{
    if (range.after >= range.through)
        return;
    reserve_item(ranges);
    size_t first = find_first_reaching(ranges, range.after), end = first;
    for (; end < ranges->count && ranges->items[end].after <= range.through; end++) {
        range.after = MIN(ranges->items[end].after, range.after);
        range.through = MAX(ranges->items[end].through, range.through);
    }
    memmove(ranges->items + first + 1, ranges->items + end, (ranges->count - end) * sizeof range);
    ranges->items[first] = range;
    ranges->count = ranges->count + 1 - (end - first);
    assert(first == 0 || ranges->items[first - 1].through < range.after);
    assert(first + 1 == ranges->count || range.through < ranges->items[first + 1].after);
}

bool ranges_contain(const struct ranges *ranges, uint64_t number)
{
    size_t index = find_first_reaching(ranges, number);
    return index < ranges->count && ranges->items[index].after < number;
}

void ranges_encode(const struct ranges *ranges, struct buffer *out)
{
    for (size_t i = 0; i < ranges->count; i++) {
        wire_add_number(out, ranges->items[i].after);
        wire_add_number(out, ranges->items[i].through);
    }
}

void ranges_write_field(const struct ranges *ranges, struct buffer *out)
{
    AUTO_BUFFER encoded = {};
    ranges_encode(ranges, &encoded);
    wire_add_bytes(out, buffer_span(&encoded));
}

void ranges_decode(struct ranges *ranges, struct span bytes)
{
    for (struct wire_reader reader = {bytes, false}; reader.rest.size > 0;) {
        uint64_t after = wire_read_number(&reader);
        ranges_add(ranges, (struct range){after, wire_read_number(&reader)});
    }
}

void ranges_add_all(struct ranges *ranges, const struct ranges *added)
{
    for (size_t i = 0; i < added->count; i++)
        ranges_add(ranges, added->items[i]);
}

void ranges_remove(struct ranges *ranges, struct range range)
{
    if (range.after >= range.through)
        return;
    size_t first = find_first_reaching(ranges, range.after + 1), end = first;
    while (end < ranges->count && ranges->items[end].after < range.through)
        end++;
    if (end == first)
        return;
    reserve_item(ranges);
    struct range below = {ranges->items[first].after, range.after};
    struct range above = {range.through, ranges->items[end - 1].through};
    bool has_below = below.after < below.through, has_above = above.after < above.through;
    size_t tail = first + has_below + has_above;
    if (tail != end)
        memmove(ranges->items + tail, ranges->items + end, (ranges->count - end) * sizeof range);
    assert(ranges->count + tail - end <= ranges->capacity);
    ranges->count = ranges->count + tail - end;
    if (has_below)
        ranges->items[first] = below;
    if (has_above)
        ranges->items[tail - 1] = above;
}

void ranges_remove_all(struct ranges *ranges, const struct ranges *removed)
{
    /* Iterate from the end, so that few items have to move. */
    for (size_t i = removed->count; i > 0; i--)
        ranges_remove(ranges, removed->items[i - 1]);
}

void ranges_intersect(struct ranges *ranges, const struct ranges *other)
{
    uint64_t through = UINT64_MAX;
    for (size_t i = other->count; i > 0; i--) {
        ranges_remove(ranges, (struct range){other->items[i - 1].through, through});
        through = other->items[i - 1].after;
    }
    ranges_remove(ranges, (struct range){0, through});
}

uint64_t ranges_count_within(const struct ranges *ranges, struct range range)
{
    uint64_t count = 0;
    if (range.after >= range.through)
        return 0;
    for (size_t i = find_first_reaching(ranges, range.after + 1); i < ranges->count; i++) {
        if (ranges->items[i].after >= range.through)
            break;
        count += MIN(ranges->items[i].through, range.through) - MAX(ranges->items[i].after, range.after);
    }
    return count;
}

uint64_t ranges_count_numbers(const struct ranges *ranges)
{
    return ranges_count_within(ranges, (struct range){0, UINT64_MAX});
}

uint64_t ranges_get_last(const struct ranges *ranges)
{
    return ranges->count > 0 ? ranges->items[ranges->count - 1].through : 0;
}
