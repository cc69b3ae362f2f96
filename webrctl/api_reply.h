/* api_reply.h: reads the members of the admin API's JSON for printing. A `path` is dotted, as in json_get_path. */
#pragma once

#include "common/lib/base/arena.h"
#include "common/lib/json/json.h"

/* Whether the member exists and is not null, false or an empty string. */
bool api_reply_has(struct span object, const char *path);
bool api_reply_is(struct span object, const char *path, const char *text);
/* Returns 0 unless the member is a non-negative integer. */
uintmax_t api_reply_get_count(struct span object, const char *path);
struct json_cursor api_reply_get_items(struct span object, const char *path);
/* Declares the span `item` and sets it to each element of the array at `path`. The outer loop runs once. */
#define API_REPLY_FOREACH(item, object, path)                                                                          \
    for (struct json_cursor item##_cursor = api_reply_get_items(object, path), *item##_once = &item##_cursor;          \
         item##_once; item##_once = nullptr)                                                                           \
        for (struct span item; json_next(&item##_cursor, nullptr, &(item));)

/* Each appends nothing for a member that is absent or null. */
void api_reply_add_text(struct buffer *out, struct span object, const char *path);
/* Appends a timestamp, relative to now. */
void api_reply_add_time(struct buffer *out, struct span object, const char *path);
/* Appends the `status` of an attempt or an incident, and its `detail`. */
void api_reply_add_outcome(struct buffer *out, struct span object, const char *path);

/* Return what api_reply_add_text and api_reply_add_time would append, allocated in `arena`. */
const char *api_reply_get_text(struct arena *arena, struct span object, const char *path);
const char *api_reply_get_time(struct arena *arena, struct span object, const char *path);
