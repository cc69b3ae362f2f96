/* puller.h: A consumer of a pull subscription, which alternately receives 100 events and acknowledges them. */
#pragma once

#include <uv.h>

#include "tests/bench/tool/load_stats.h"
#include "tests/bench/tool/options.h"

struct puller;

/* Starts at once. The options' `path` is the subscription's, without an action. */
struct puller *puller_new(uv_loop_t *loop, const struct load_options *options, struct load_stats *stats);
void puller_free(struct puller *puller);
