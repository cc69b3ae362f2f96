/* deferred_filter.h: Evaluates deferred filters on libuv's thread pool, so they never delay cheaper deliveries. */
#pragma once

#include "common/core/event/pack.h"
#include "common/core/filter/filter.h"
#include "common/core/request/pipeline.h"

struct deferred_filter;

/* `failure` is borrowed, and gives the cause of FILTER_FAILED. The deferred_filter must not be used afterwards. */
typedef void deferred_filter_callback(void *context, enum filter_result result, const char *failure);

/* Copies `delivery`. */
struct deferred_filter *deferred_filter_start(const struct pipeline *pipeline, const struct model *model,
                                              const struct delivery *delivery, deferred_filter_callback *done,
                                              void *context);
/* Accepts NULL. Does not call `done`. */
void deferred_filter_cancel(struct deferred_filter *filter);
