/* options.h: The load tool's command-line options. */
#pragma once

#include <stddef.h>

struct load_options {
    const char *mode;
    const char *uri, *path, *header, *queue, *file;
    const char *cert, *key;
    size_t port, sink_port, tls;
    size_t events, size, array, spread;
    size_t publishers, pause_ms;
    size_t subscribers, copies, delay_ms;
    size_t stall_timeout_ms;
};

/* Prints the usage and exits if the arguments are invalid. */
struct load_options load_options_parse(int argc, char **argv);
