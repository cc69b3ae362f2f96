/* status_advice.h: prints hints for the operator, as commands that can be pasted into a shell. */
#pragma once

#include "webrctl/command.h"

/* Prints `purpose`, then a webrctl command with the current -c and the words, quoted as needed. Silent with --json. */
#define PRINT_HINT(invocation, indent, purpose, ...)                                                                   \
    status_advice_print_command(invocation, indent, purpose, (const char *const[]){__VA_ARGS__, nullptr})
void status_advice_print_command(const struct invocation *invocation, int indent, const char *purpose,
                                 const char *const *words);

/* Prints why `subscriber`, an item of /status, gets no deliveries, and the remedy. False if there is no problem. */
bool status_advice_print_subscriber(const struct invocation *invocation, int indent, struct span subscriber);
