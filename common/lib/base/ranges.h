/* ranges.h: a set of sequence numbers, as sorted ranges that merge when they touch. No I/O. A zeroed set is empty. */
#pragma once

#include "common/lib/base/buffer.h"

/* The numbers greater than `after`, up to and including `through`. */
struct range {
    uint64_t after, through;
};

struct ranges {
    struct range *items;
    size_t count, capacity;
};

void ranges_free(struct ranges *ranges);
void ranges_add(struct ranges *ranges, struct range range);
bool ranges_contain(const struct ranges *ranges, uint64_t number);

void ranges_encode(const struct ranges *ranges, struct buffer *out);
/* As ranges_encode, with a size prefix for wire_read_bytes. */
void ranges_write_field(const struct ranges *ranges, struct buffer *out);
/* Adds the ranges that ranges_encode wrote. */
void ranges_decode(struct ranges *ranges, struct span bytes);

void ranges_add_all(struct ranges *ranges, const struct ranges *added);
void ranges_remove(struct ranges *ranges, struct range range);
void ranges_remove_all(struct ranges *ranges, const struct ranges *removed);
/* Removes the numbers that `other` lacks. */
void ranges_intersect(struct ranges *ranges, const struct ranges *other);
uint64_t ranges_count_numbers(const struct ranges *ranges);
/* How many numbers of `range` are in the set. */
uint64_t ranges_count_within(const struct ranges *ranges, struct range range);
/* Returns the highest number, or 0 for an empty set. */
uint64_t ranges_get_last(const struct ranges *ranges);

static inline struct range range_of_number(uint64_t number)
{
    return (struct range){number - 1, number};
}
