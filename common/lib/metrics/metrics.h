/* metrics.h: Writes the Prometheus text format. Each module keeps its own counters and appends them on request. */
#pragma once

#include "common/lib/base/buffer.h"

#define METRICS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Starts a family; its samples follow. A name that ends in _total is a counter, and any other a gauge. */
void metrics_describe(struct buffer *out, const char *name, const char *help);
/* `labels` is NULL, or a NULL-terminated array of alternating names and values. */
void metrics_add_sample(struct buffer *out, const char *name, const char *const *labels, double value);
/* A family with one sample and no labels. */
void metrics_add(struct buffer *out, const char *name, const char *help, double value);

#define METRICS_LABELS(...) ((const char *const[]){__VA_ARGS__, nullptr})
