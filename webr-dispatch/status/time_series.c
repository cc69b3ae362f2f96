#include "webr-dispatch/status/time_series.h"

#include "common/lib/base/clock.h"

enum { SAVED_MINUTES_OF_SECONDS = 5, SECONDS_PER_MINUTE = 60 };

/* Returns NULL if the slot for `number` has been reused for a later time. */
static struct time_series_slot *get_slot(struct time_series_slot *ring, int64_t size, int64_t number)
{
    struct time_series_slot *slot = &ring[number % size];
    if (slot->number < number)
        *slot = (struct time_series_slot){.number = (uint32_t)number};
    return slot->number == number ? slot : nullptr;
}

void time_series_increment(struct time_series *series, enum time_series_counter counter, int64_t at_ms)
{
    struct time_series_slot *slots[] = {get_slot(series->seconds, TIME_SERIES_SECONDS, at_ms / SECOND_MS),
                                        get_slot(series->minutes, TIME_SERIES_MINUTES, at_ms / MINUTE_MS)};
    for (int i = 0; i < 2; i++)
        if (slots[i])
            slots[i]->counts[counter]++;
}

static void record_backlog(struct time_series_slot *slot, uint32_t before)
{
    if (!slot)
        return;
    if (!slot->has_backlog)
        slot->backlog_before = before;
    slot->has_backlog = true;
}

void time_series_set_backlog(struct time_series *series, uint64_t backlog, int64_t now_ms)
{
    uint32_t before = series->backlog;
    series->backlog = backlog < UINT32_MAX ? (uint32_t)backlog : UINT32_MAX;
    record_backlog(get_slot(series->seconds, TIME_SERIES_SECONDS, now_ms / SECOND_MS), before);
    record_backlog(get_slot(series->minutes, TIME_SERIES_MINUTES, now_ms / MINUTE_MS), before);
}

static int64_t divide_rounding_up(int64_t a, int64_t b)
{
    return (a + b - 1) / b;
}

void time_series_build_chart(const struct time_series *series, int64_t window_s, int64_t now_ms,
                             struct time_series_chart *chart)
{
    bool uses_seconds = window_s <= TIME_SERIES_SECONDS;
    const struct time_series_slot *ring = uses_seconds ? series->seconds : series->minutes;
    int64_t size = uses_seconds ? TIME_SERIES_SECONDS : TIME_SERIES_MINUTES, slot_s = uses_seconds ? 1 : 60;
    int64_t slot_count = window_s / slot_s < size ? divide_rounding_up(window_s, slot_s) : size;
    int64_t slots_per_point = divide_rounding_up(slot_count, TIME_SERIES_MAX_POINTS);
    int64_t number = now_ms / SECOND_MS / slot_s;
    uint64_t backlog = series->backlog;
    chart->step_s = slots_per_point * slot_s;
    chart->count = (int)divide_rounding_up(slot_count, slots_per_point);
    for (int i = chart->count - 1; i >= 0; i--) {
        int64_t first = number - number % slots_per_point;
        struct time_series_point *point = &chart->points[i];
        *point = (struct time_series_point){.start_ms = first * slot_s * SECOND_MS, .backlog = backlog};
        for (; number >= first; number--) {
            const struct time_series_slot *slot = &ring[number % size];
            for (int counter = 0; counter < TIME_SERIES_COUNTER_COUNT && slot->number == number; counter++)
                point->counts[counter] += slot->counts[counter];
            if (slot->number == number && slot->has_backlog)
                backlog = slot->backlog_before;
        }
    }
}

static int64_t get_first_saved_second(int64_t minute)
{
    return (minute - SAVED_MINUTES_OF_SECONDS) * SECONDS_PER_MINUTE;
}

/* Each slot is preceded by its distance from the previous slot. A distance of 0 ends the list. */
static void save_slots(struct buffer *out, const struct time_series_slot *ring, int64_t size, int64_t first,
                       int64_t last)
{
    int64_t previous = 0;
    for (int64_t number = first > 0 ? first : 1; number <= last; number++) {
        const struct time_series_slot *slot = &ring[number % size];
        if (slot->number != number)
            continue;
        wire_add_number(out, (uint64_t)(number - previous));
        for (int counter = 0; counter < TIME_SERIES_COUNTER_COUNT; counter++)
            wire_add_number(out, slot->counts[counter]);
        wire_add_number(out, slot->has_backlog ? (uint64_t)slot->backlog_before + 1 : 0);
        previous = number;
    }
    wire_add_number(out, 0);
}

void time_series_save(struct buffer *out, const struct time_series *series, int64_t now_ms)
{
    int64_t minute = now_ms / MINUTE_MS;
    wire_add_number(out, (uint64_t)now_ms);
    save_slots(out, series->minutes, TIME_SERIES_MINUTES, minute - TIME_SERIES_MINUTES + 1, minute);
    save_slots(out, series->seconds, TIME_SERIES_SECONDS, get_first_saved_second(minute), now_ms / SECOND_MS);
}

static void restore_slots(struct wire_reader *reader, struct time_series_slot *ring, uint32_t size)
{
    for (uint32_t number = 0, distance; (distance = (uint32_t)wire_read_number(reader)) != 0;) {
        number += distance;
        struct time_series_slot *slot = &ring[number % size];
        slot->number = number;
        for (int counter = 0; counter < TIME_SERIES_COUNTER_COUNT; counter++)
            slot->counts[counter] = (uint32_t)wire_read_number(reader);
        uint64_t backlog = wire_read_number(reader);
        slot->has_backlog = backlog > 0;
        slot->backlog_before = slot->has_backlog ? (uint32_t)(backlog - 1) : 0;
    }
}

static void spread_minute(struct time_series *series, const struct time_series_slot *minute)
{
    for (uint32_t second = 0; second < SECONDS_PER_MINUTE; second++) {
        uint32_t number = minute->number * SECONDS_PER_MINUTE + second;
        struct time_series_slot *slot = &series->seconds[number % TIME_SERIES_SECONDS];
        *slot = (struct time_series_slot){number, .backlog_before = minute->backlog_before,
                                          .has_backlog = minute->has_backlog && second == 0};
        for (int counter = 0; counter < TIME_SERIES_COUNTER_COUNT; counter++)
            slot->counts[counter] = (uint32_t)(((uint64_t)minute->counts[counter] + second) / SECONDS_PER_MINUTE);
    }
}

void time_series_restore(struct wire_reader *reader, struct time_series *series)
{
    memset(series->seconds, 0, sizeof series->seconds);
    memset(series->minutes, 0, sizeof series->minutes);
    int64_t saved_minute = wire_read_time(reader) / MINUTE_MS;
    restore_slots(reader, series->minutes, TIME_SERIES_MINUTES);
    for (int64_t age = TIME_SERIES_SECONDS / SECONDS_PER_MINUTE; age > SAVED_MINUTES_OF_SECONDS; age--) {
        int64_t minute = saved_minute - age;
        if (minute > 0 && series->minutes[minute % TIME_SERIES_MINUTES].number == minute)
            spread_minute(series, &series->minutes[minute % TIME_SERIES_MINUTES]);
    }
    restore_slots(reader, series->seconds, TIME_SERIES_SECONDS);
}
