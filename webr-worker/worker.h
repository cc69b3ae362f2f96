/* worker.h: webr-worker as a service: deliveries, SYNC responses, and a listener for health and metrics. */
#pragma once

#include "common/core/daemon/daemon.h"
#include "webr-worker/consumer/consumer_set.h"

/* The service's `arguments` point to a struct shard. */
extern const struct service worker_service;

/* Parses I/N. Shards may be counted from 0 or from 1: N/N is 0/N. */
bool worker_parse_shard(const char *text, struct shard *shard);
