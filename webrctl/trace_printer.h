/* trace_printer.h: prints an event's trace: deliveries, attempts, unmatched subscriptions and why, and hints. */
#pragma once

#include "webrctl/command.h"

/* With --subscriber, prints only that subscriber's subscriptions. With --json, prints the API's object. */
[[nodiscard]] bool trace_printer_print_event(const struct invocation *invocation, const char *id, bool is_verbose,
                                             struct error *error);
