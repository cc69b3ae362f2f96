/* baseline.h: Baselines: the broker's performance with a plain rabbitmq-c client and no product in between. Each counts
 * an event as accepted once it completes its last hop. */
#pragma once

#include "tests/bench/tool/load_stats.h"
#include "tests/bench/tool/payloads.h"

/* Publishes one persistent message per event to a quorum queue, with as many unconfirmed as the publishers would
 * have. */
void baseline_run_confirm(const struct load_options *options, const struct payloads *payloads,
                          struct load_stats *stats);
/* Samples messages from `queue`, and republishes them repeatedly, exactly as they were first published. */
void baseline_run_mirror(const struct load_options *options, const struct payloads *payloads, struct load_stats *stats);
/* Consumes a quorum queue that was filled beforehand. */
void baseline_run_drain(const struct load_options *options, const struct payloads *payloads, struct load_stats *stats);
/* Relays each event through two quorum queues, one event at a time. */
void baseline_run_two_hops(const struct load_options *options, const struct payloads *payloads,
                           struct load_stats *stats);
/* Sends each event as a transient request, which a second connection answers through direct reply-to. */
void baseline_run_round_trip(const struct load_options *options, const struct payloads *payloads,
                             struct load_stats *stats);
