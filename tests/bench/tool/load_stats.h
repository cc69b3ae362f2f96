/* load_stats.h: Per-event results of a run: timings, and whether the event was lost, duplicated or reordered. */
#pragma once

#include "tests/bench/tool/options.h"

struct load_stats;

/* Borrows the options. */
struct load_stats *load_stats_new(const struct load_options *options);
void load_stats_free(struct load_stats *stats);

/* Within a lane, events are sent in the order of their numbers. */
void load_stats_record_sent(struct load_stats *stats, size_t number, size_t lane);
/* Prints the line "accepted" after the last event. */
void load_stats_record_accepted(struct load_stats *stats, size_t number);
/* Counts every event in `text`. */
void load_stats_record_delivered(struct load_stats *stats, const char *text, size_t subscriber);

/* Grows with every acceptance and first delivery. */
size_t load_stats_get_progress(const struct load_stats *stats);
bool load_stats_is_complete(const struct load_stats *stats);
/* Prints one line of JSON. Latency runs from sending to delivery, or to acceptance if `copies` is 0. */
void load_stats_print(struct load_stats *stats);
