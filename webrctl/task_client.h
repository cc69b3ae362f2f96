/* task_client.h: starts an API task and polls it until it finishes, printing progress on standard error. */
#pragma once

#include "webrctl/api_client.h"
#include "webrctl/command.h"

/* Posts `call` with --since, --until and --dry-run. Prints the task's member `count_path`, followed by `noun` and
 * `result_text`; or, with --json, the task. On return, call->reply is the finished task. */
[[nodiscard]] bool task_client_run(const struct invocation *invocation, struct api_client_call *call,
                                   const char *count_path, const char *noun, const char *result_text,
                                   struct error *error);
void task_client_set_scope(struct api_client_call *call, const struct webrctl_options *options);
