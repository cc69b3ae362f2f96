/* model_internal.h: The memory and indexes behind a struct model; private to this directory. */
#pragma once

#include "common/core/config/config_file.h"

struct model_storage {
    struct model model; /* must be first: pointers are cast in both directions */
    size_t reference_count;
    struct config_file *file;
    struct arena arena;
    compile_cache_references cache_references; /* into file->compile_cache */
    /* By name: events in lower case, publishers also by id, and subscriptions by label. */
    struct map event_types, publishers, subscribers, subscriptions, destinations, endpoints;
};

/* Returns empty storage with one reference, which model_release drops. */
struct model_storage *model_storage_create(const struct config_file *file);
void model_storage_index_event_type(struct model_storage *storage, struct event_type *event_type);
[[gnu::format(printf, 2, 3)]] const char *model_storage_format(struct model_storage *storage, const char *format, ...);
