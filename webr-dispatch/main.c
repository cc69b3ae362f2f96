/* webr-dispatch: routes each event to the subscriptions that match it, and serves the admin API. */

#include "common/core/daemon/command_line.h"
#include "common/core/script/pool.h"
#include "webr-dispatch/service.h"

int main(int argc, char **argv)
{
    script_child_main(argc, argv);
    struct command_line command_line = {
        .program = "webr-dispatch",
        .usage = "Usage: webr-dispatch -c FILE\n\n"
                 "Matches each event against the subscriptions and queues its deliveries.\n"
                 "Serves the admin API, the console and the metrics.",
    };
    command_line_parse(&command_line, argc, argv);
    return daemon_run(&dispatch_service, command_line.config, nullptr);
}
