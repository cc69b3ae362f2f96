/* eraser.h: removes one event's body and headers from this dispatcher's files. */
#pragma once

#include "webr-dispatch/dead/dead_index.h"
#include "webr-dispatch/history/history.h"

struct erase_request {
    struct history *history;
    struct dead_index *dead_index;
    const char *directory;
    struct span event_id; /* copied */
    int64_t accepted_ms;
    /* May be NULL. `failure` is NULL on success. `deleted_file_count` counts quarantined files. */
    void (*done)(void *context, const char *failure, size_t deleted_file_count);
    void *context;
};

/* Calls `done` asynchronously, and logs the result. */
void eraser_start(const struct erase_request *request);
