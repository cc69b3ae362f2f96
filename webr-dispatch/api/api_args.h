/* api_args.h: reads a call's query or JSON arguments. Keeps the first error for one final api_args_validate. */
#pragma once

#include "common/lib/base/error.h"
#include "webr-dispatch/admin/admin_call.h"
#include "webr-dispatch/history/skip_index.h"

/* To read the query string, set only `call`. */
struct api_args {
    struct admin_call *call;
    json_object *body; /* NULL for a query */
    struct error error;
};

/* An empty body counts as {}. A member not in the comma-separated `allowed_names` is an error, so that a misspelled
 * dry_run cannot cause a real run. Returns false after responding to the call. */
bool api_args_from_body(struct api_args *args, struct admin_call *call, const char *allowed_names);

/* Returns SPAN_ABSENT if the argument is missing or empty. The result lives as long as the call. */
struct span api_args_get_text(struct api_args *args, const char *name);
int64_t api_args_get_number(struct api_args *args, const char *name, int64_t default_value, struct extent allowed);
bool api_args_get_bool(struct api_args *args, const char *name);
/* Each bound is an ISO 8601 time, a date, or milliseconds since 1970. */
struct extent api_args_get_times(struct api_args *args, const char *since_name, const char *until_name);
/* Returns the page size. */
size_t api_args_get_limit(struct api_args *args);

[[gnu::format(printf, 2, 3)]] void api_args_reject(struct api_args *args, const char *format, ...);
/* If an error was recorded, responds with 400 and returns false. */
bool api_args_validate(struct api_args *args);
