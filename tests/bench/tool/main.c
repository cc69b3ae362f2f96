/* webr-load: the benchmark's load tool. Its last line of output is the result, as JSON. */

#include <err.h>
#include <signal.h>
#include <stdio.h>

#include "common/lib/base/memory.h"
#include "tests/bench/tool/baseline.h"
#include "tests/bench/tool/traffic.h"

static void print_events(const struct load_options *options, const struct payloads *payloads)
{
    AUTO_BUFFER line = {};
    for (size_t number = 0; number < options->events; number++) {
        line.size = 0;
        payloads_add_event(payloads, &line, number, 0);
        puts(buffer_text(&line));
    }
}

static const struct load_mode {
    const char *name;
    void (*run)(const struct load_options *options, const struct payloads *payloads, struct load_stats *stats);
    bool has_deliveries;
} modes[] = {
    {"http", traffic_run, true},
    {"pull", traffic_pull, true},
    {"confirm", baseline_run_confirm, false},
    {"mirror", baseline_run_mirror, false},
    {"drain", baseline_run_drain, false},
    {"two-hops", baseline_run_two_hops, false},
    {"round-trip", baseline_run_round_trip, false},
};

static void run_measurement(struct load_options options, const struct payloads *payloads)
{
    const struct load_mode *mode = modes;
    while (strcmp(mode->name, options.mode) != 0)
        if (++mode == modes + COUNT_OF(modes))
            errx(2, "there is no mode %s; see --help", options.mode);
    if (!mode->has_deliveries)
        options.copies = 0;
    struct load_stats *stats = load_stats_new(&options);
    mode->run(&options, payloads, stats);
    load_stats_print(stats);
    load_stats_free(stats);
}

int main(int argc, char **argv)
{
    struct load_options options = load_options_parse(argc, argv);
    struct payloads *payloads = payloads_new(&options);
    signal(SIGPIPE, SIG_IGN);
    if (strcmp(options.mode, "print") == 0)
        print_events(&options, payloads);
    else
        run_measurement(options, payloads);
    payloads_free(payloads);
    return 0;
}
