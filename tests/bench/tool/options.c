#include "tests/bench/tool/options.h"

#include <stdio.h>

#include "common/lib/base/memory.h"
#include "common/lib/base/span.h"

struct option_row {
    const char *name, *help;
    size_t *number;
    const char **text;
};

[[noreturn]] static void exit_with_usage(const struct option_row *rows, size_t count)
{
    fputs("usage: webr-load MODE [NAME=VALUE...]\n\n"
          "  http        publish over HTTP and receive the webhooks\n"
          "  pull        receive and acknowledge from the pull subscription at the path\n"
          "  print       write the events to standard output, one a line\n"
          "  confirm     publish straight to a quorum queue, with confirms\n"
          "  mirror      the same, with copies of the queue's messages, by the way that those came\n"
          "  drain       consume a full quorum queue\n"
          "  two-hops    pass events through two quorum queues, one at a time\n"
          "  round-trip  send AMQP requests to a responder, one at a time\n\n",
          stderr);
    for (size_t i = 0; i < count; i++)
        fprintf(stderr, "  %-18s%s\n", rows[i].name, rows[i].help);
    exit(2);
}

static bool assign_option(const struct option_row *rows, size_t count, const char *argument)
{
    struct span value = span_of(argument), name = span_split(&value, '=');
    for (const struct option_row *row = rows; value.data && row < rows + count; row++) {
        if (!span_equals(name, span_of(row->name)))
            continue;
        uint64_t number = 0;
        if (row->text)
            *row->text = value.data;
        else if (span_to_unsigned(value, &number))
            *row->number = number;
        else
            return false;
        return true;
    }
    return false;
}

struct load_options load_options_parse(int argc, char **argv)
{
    struct load_options options = {.mode = argc > 1 ? argv[1] : "",
                                   .uri = "amqp://127.0.0.1",
                                   .path = "/",
                                   .queue = "",
                                   .header = "Accept: */*",
                                   .events = 1000,
                                   .size = 1200,
                                   .spread = 1,
                                   .publishers = 1,
                                   .subscribers = 1,
                                   .copies = 1,
                                   .stall_timeout_ms = 60000};
    const struct option_row rows[] = {
        {"events", "how many", &options.events, nullptr},
        {"size", "their mean size in bytes", &options.size, nullptr},
        {"file", "take them from here instead, in turn: one JSON object a line", nullptr, &options.file},
        {"spread", "event N has the project pM, where M is N modulo this", &options.spread, nullptr},
        {"publishers", "how many; each waits for its answer", &options.publishers, nullptr},
        {"pause_ms", "how long each then pauses", &options.pause_ms, nullptr},
        {"array", "send Event Grid arrays of this many events", &options.array, nullptr},
        {"uri", "the broker", nullptr, &options.uri},
        {"queue", "the queue to mirror", nullptr, &options.queue},
        {"port", "the loopback port to publish to; without it, only receive", &options.port, nullptr},
        {"tls", "1 to publish over TLS", &options.tls, nullptr},
        {"path", "the path to publish to", nullptr, &options.path},
        {"header", "a header line to publish with", nullptr, &options.header},
        {"sink_port", "the loopback port to receive on; subscriber N has the path /N", &options.sink_port, nullptr},
        {"cert", "receive over TLS, with this certificate", nullptr, &options.cert},
        {"key", "and this key", nullptr, &options.key},
        {"subscribers", "how many", &options.subscribers, nullptr},
        {"copies", "how many of them get each event: all, 1 or 0", &options.copies, nullptr},
        {"delay_ms", "how long they take to answer", &options.delay_ms, nullptr},
        {"stall_timeout_ms", "how long to wait for progress before the rest counts as lost", &options.stall_timeout_ms,
         nullptr},
    };
    for (int i = 2; i < argc; i++)
        if (!assign_option(rows, COUNT_OF(rows), argv[i]))
            exit_with_usage(rows, COUNT_OF(rows));
    if (argc < 2 || argv[1][0] == '-' || !options.events || !options.spread || !options.publishers)
        exit_with_usage(rows, COUNT_OF(rows));
    return options;
}
