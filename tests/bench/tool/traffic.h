/* traffic.h: HTTP publishers and the webhook receivers for their events, on one event loop. */
#pragma once

#include "tests/bench/tool/load_stats.h"
#include "tests/bench/tool/payloads.h"

/* Prints the line "listening", and returns once `stats` is complete or progress has stalled for `stall_timeout_ms`. */
void traffic_run(const struct load_options *options, const struct payloads *payloads, struct load_stats *stats);
/* Like traffic_run, for events that were published earlier and wait in a pull subscription. */
void traffic_pull(const struct load_options *options, const struct payloads *payloads, struct load_stats *stats);
