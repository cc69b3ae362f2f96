/* command_export.c: prints the configuration file's entries and the registered entries as YAML. */
#include <stdio.h>

#include "webrctl/command.h"

static bool run_export(const struct invocation *invocation, struct error *error)
{
    AUTO_BUFFER yaml = {};
    bool is_ok = remote_call(invocation->remote, (struct http_outgoing){"GET", .url = "/api/v1/export"}, &yaml, error);
    if (is_ok)
        fputs(buffer_text(&yaml), stdout);
    return is_ok;
}

const struct command command_export = {"export", "", "print all registrations as YAML, without their secrets",
                                       .needs = NEEDS_ADMIN, .run = run_export};
