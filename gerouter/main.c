/* gerouter: accepts events from Gerrit servers and HTTP publishers, and puts them on the broker. */
#include "common/core/daemon/command_line.h"
#include "common/lib/base/memory.h"
#include "gerouter/gerouter_service.h"
#include "gerouter/names.h"

int main(int argc, char **argv)
{
    const char *name = nullptr, *app_id = nullptr, *all = nullptr, *http = nullptr, *drain = nullptr;
    const struct command_option options[] = {
        {"name", 'n', "NAME", "bridge this one Gerrit, with no listener", &name, nullptr},
        {"appid", 'i', "APPID", "the app_id of Gerrit's events on the exchange", &app_id, nullptr},
        {"all", 0, nullptr, "bridge every Gerrit, and run the HTTP listener", &all, nullptr},
        {"http", 0, nullptr, "run the HTTP listener alone", &http, nullptr},
        {"drain", 0, nullptr, "send what the outboxes hold (with -n, that Gerrit's), then exit", &drain, nullptr},
    };
    struct command_line line = {
        .program = "gerouter",
        .usage = "Usage: gerouter [-c FILE] [-n NAME | --all | --http | --drain] [-i APPID]\n"
                 "Accepts events from Gerrit and over HTTP. With none of those four, it lists the names in the file.",
        .options = options,
        .option_count = COUNT_OF(options),
        .config = "gerouter.conf",
    };
    command_line_parse(&line, argc, argv);
    int mode_count = (name || drain) + (all != nullptr) + (http != nullptr);
    if (mode_count > 1)
        command_line_fail(&line, "choose one of -n, --all, --http and --drain");
    if (mode_count == 0)
        return names_print(line.config);
    enum gerouter_mode mode = name ? MODE_GERRIT : all ? MODE_ALL : MODE_HTTP;
    return gerouter_service_run(line.config, &(struct gerouter_options){drain ? MODE_DRAIN : mode, name, app_id});
}
