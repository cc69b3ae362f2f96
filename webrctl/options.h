/* options.h: the commands' options. An option that was not given is NULL, and a flag that was given is "". */
#pragma once

#include "common/core/daemon/command_line.h"
#include "common/lib/base/arena.h"

struct webrctl_options {
    const char *publisher;
    const char **headers;
    size_t header_count;
    const char *subscriber, *subscription, *event, *filter, *state;
    const char *since, *until; /* normalised to ISO 8601 */
    const char *limit;
    const char *all, *dry_run, *check, *acknowledge, *json;
};

/* Parses the command line into `options` and `line`. Exits 2 for a bad time or number. */
void options_parse(struct webrctl_options *options, struct command_line *line, int argc, char **argv,
                   struct arena *arena);
/* Returns --limit, where 0 means no limit, or `default_limit` if it was not given. */
size_t options_get_limit(const struct webrctl_options *options, size_t default_limit);
