#include "common/core/daemon/command_line.h"
#include "common/lib/base/memory.h"
#include "webr-worker/worker.h"

int main(int argc, char **argv)
{
    script_child_main(argc, argv);
    const char *shard_text = "0/1";
    const struct command_option options[] = {
        {"shard", 0, "I/N", "serve the Ith of N shares of the subscribers", &shard_text, nullptr},
    };
    struct command_line line = {.program = "webr-worker",
                                .usage = "Usage: webr-worker -c FILE [--shard I/N]\n\n"
                                         "Runs scripts and delivers webhooks, in order and with retries.",
                                .options = options,
                                .option_count = COUNT_OF(options)};
    command_line_parse(&line, argc, argv);
    struct shard shard;
    if (!worker_parse_shard(shard_text, &shard))
        command_line_fail(&line, "--shard takes I/N, with I from 0 to N - 1 or from 1 to N, such as 1/2");

    /* Each shard has its own directory, so that the shards on one machine can share a state_dir. */
    struct service service = worker_service;
    AUTO_FREE char *directory_name = memory_format("%s-%ju", service.directory_name, (uintmax_t)shard.index);
    service.directory_name = shard.index > 0 ? directory_name : service.directory_name;
    return daemon_run(&service, line.config, &shard);
}
